package operator

import (
	"context"
	"fmt"

	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"musterdns.io/muster/internal/netpol"
)

// applyBudget leaves Muster's PodDisruptionBudget out while that of the previous server covers the replicas.
// A pod under two cannot be evicted, and a provider such as AKS puts its own back if it is deleted.
func (p *pass) applyBudget(ctx context.Context, object *unstructured.Unstructured) error {
	if p.state.Previous == nil {
		return apply(ctx, p.client, object)
	}
	var budgets policyv1.PodDisruptionBudgetList
	if err := p.client.List(ctx, &budgets, client.InNamespace(namespace)); err != nil {
		return fmt.Errorf("looking for the budget of %s: %w", p.state.Previous.Workload, err)
	}
	labels := p.plan.podLabels("Deployment", serverName)
	if p.hold != nil && p.hold.joined {
		labels = merged(labels, p.hold.selector)
	}
	for _, budget := range budgets.Items {
		if budget.Name != serverName && netpol.Selects(budget.Spec.Selector, labels) {
			p.otherBudget, p.blocksDrains = budget.Name, p.stuckOnAgents(budget.Spec)
			return remove(ctx, p.client, object)
		}
	}
	return apply(ctx, p.client, object)
}

// stuckOnAgents reports whether a budget allows no eviction. Unless minAvailable is a number, Kubernetes asks
// each pod's owner for its scale, and a DaemonSet has none.
func (p *pass) stuckOnAgents(budget policyv1.PodDisruptionBudgetSpec) bool {
	needsScale := budget.MaxUnavailable != nil || budget.MinAvailable != nil && budget.MinAvailable.Type == intstr.String
	return needsScale && p.hold == nil && hasAgents(p.plan.spec) && netpol.Selects(budget.Selector, p.plan.podLabels("DaemonSet", agentName))
}
