package operator

import (
	"context"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// addAgentPod stands in for the DaemonSet controller. With no kubelet, the pod never finishes terminating, as on a node that is down.
func addAgentPod(t *testing.T, name string) *corev1.Pod {
	t.Helper()
	template := agent(t)
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: template.Labels}, Spec: template.Spec}
	pod.Spec.NodeName = "node"
	must(t, admin.Create(t.Context(), pod))
	t.Cleanup(func() { must(t, admin.Delete(context.Background(), pod, client.GracePeriodSeconds(0))) })
	return pod
}

func TestAgentsStopBeforeWhatTheyNeed(t *testing.T) {
	for name, test := range map[string]struct {
		variant  string
		handBack bool
	}{
		"SameNode, turned off":   {"SameNode", false},
		"SameNode, handed back":  {"SameNode", true},
		"Intercept, handed back": {"Intercept", true},
	} {
		t.Run(name, func(t *testing.T) {
			reset(t)
			create(t, coreDNS(stockCorefile, "53"))
			merge(t, &corev1.Service{}, serviceName, "{spec: {ports: [{name: dns, port: 53, protocol: UDP}]}}")
			setReady(t, "coredns", 2)
			o := start(t)
			spec := "nodeLocal: {variant: " + test.variant + "}"
			install(t, "{"+spec+"}")
			pod := addAgentPod(t, "agent")
			if test.handBack {
				setSpec(t, "{takeover: {handBack: true}, "+spec+"}")
				await(t, "Takeover", "CleaningUp")
			} else {
				install(t, "{}")
			}
			await(t, "NodeLocal", "CleaningUp", "being stopped")
			o.checkIdle()
			checkEndpoints(t, false, "")
			if fetch[corev1.Service](t, mirrorName) == nil || fetch[corev1.Secret](t, authoritySecret) == nil {
				t.Error("the mirror went before the agents")
			}
			if test.variant == "Intercept" {
				addAgentPod(t, "cleaner")
			} else if d := fetch[appsv1.DaemonSet](t, agentName); d == nil || !slices.Contains(d.Finalizers, metav1.FinalizerDeleteDependents) {
				t.Error("the DaemonSet is not being deleted in the foreground")
			}

			must(t, admin.Delete(t.Context(), pod))
			if test.handBack {
				await(t, "Takeover", "HandedBack")
			}
			if test.variant == "Intercept" {
				finishAgents(t)
			}
			eventually(t, "the mirror to go", func() bool { return fetch[corev1.Service](t, mirrorName) == nil })
		})
	}
}
