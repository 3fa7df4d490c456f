package conformance

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/version"
)

const (
	managedByLabel = "app.kubernetes.io/managed-by"
	suiteName      = "muster-conformance"
	// How long the slice controller has to show itself, where controllers do and do not seem to run.
	likelyController, unlikelyController = 20 * time.Second, time.Second
)

// cluster is what a run found out about the cluster.
type cluster struct {
	version    string
	families   []family   // those that Services get, the primary first
	apiAddress netip.Addr // the primary address of default/kubernetes
	managed    bool       // a controller manager has been at work
	controller bool       // the EndpointSlice controller runs
	kubelet    bool       // some node is ready for Pods
}

func (c cluster) describe() Cluster {
	described := Cluster{Version: c.version, SliceController: c.controller, Kubelet: c.kubelet}
	for _, f := range c.families {
		described.ServiceFamilies = append(described.ServiceFamilies, string(f))
	}
	return described
}

func (c cluster) primary() family { return c.families[0] }

// lacks returns why Services cannot have all the families, or nothing if they can.
func (c cluster) lacks(wanted ...family) string {
	for _, f := range wanted {
		if !slices.Contains(c.families, f) {
			return fmt.Sprintf("the cluster gives Services no %s address", f)
		}
	}
	return ""
}

func (c cluster) lacksController() string {
	if !c.controller {
		return "the cluster runs no EndpointSlice controller"
	}
	return ""
}

func (c cluster) lacksPods() string {
	if c.controller && !c.kubelet {
		return "the cluster has no ready node to run Pods"
	}
	return c.lacksController()
}

// discover makes the namespaces, and finds out what the cluster can do.
func (s *suite) discover(ctx context.Context) error {
	if err := s.readCluster(ctx); err != nil {
		return fmt.Errorf("reading the cluster: %w", err)
	}
	for _, name := range []string{s.home, s.other, s.idle} {
		if err := s.createNamespace(ctx, name); err != nil {
			return fmt.Errorf("creating the namespace %s: %w", name, err)
		}
	}
	s.say("Created the namespaces %s", strings.Join(s.made, ", "))
	if err := s.probeCluster(ctx); err != nil {
		return fmt.Errorf("probing the cluster with a Service: %w", err)
	}
	s.say("Cluster: %s", s.cluster.describe())
	return ctx.Err()
}

func (s *suite) readCluster(ctx context.Context) error {
	info, err := get[version.Info](ctx, s.api, "/version", "")
	if err != nil {
		return err
	}
	s.cluster.version = info.GitVersion
	service, err := get[corev1.Service](ctx, s.api, services.path("default", "kubernetes"), "")
	if err != nil {
		return err
	}
	if s.cluster.apiAddress, err = netip.ParseAddr(service.Spec.ClusterIP); err != nil {
		return fmt.Errorf("the Service default/kubernetes: %w", err)
	}
	// A cluster that hides these two from us is a real one, with controllers and nodes.
	_, err = get[corev1.ServiceAccount](ctx, s.api, serviceAccounts.path("default", "default"), "")
	s.cluster.managed = !apierrors.IsNotFound(err)
	list, err := get[corev1.NodeList](ctx, s.api, nodes.path("", ""), "")
	if apierrors.IsForbidden(err) {
		s.cluster.kubelet = s.cluster.managed
		return nil
	}
	s.cluster.kubelet = slices.ContainsFunc(list.Items, takesPods)
	return err
}

func takesPods(node corev1.Node) bool {
	return !node.Spec.Unschedulable && slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

func (s *suite) createNamespace(ctx context.Context, name string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	err := create(ctx, s.api, namespaces.path("", ""), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name:   name,
		Labels: map[string]string{managedByLabel: suiteName, "pod-security.kubernetes.io/enforce": "restricted"},
	}})
	// After any other error the request may yet have gone through.
	if !apierrors.IsAlreadyExists(err) && !apierrors.IsForbidden(err) {
		s.made = append(s.made, name)
	}
	return err
}

// probeCluster creates a Service that asks for every family and selects nothing. The slice
// controller gives even such a Service an empty slice.
func (s *suite) probeCluster(ctx context.Context) error {
	probe := s.service("probe", httpPort).selecting("nothing")
	probe.service.Spec.IPFamilyPolicy = new(corev1.IPFamilyPolicyPreferDualStack)
	if err := probe.create(ctx, s.api); err != nil {
		return err
	}
	for _, f := range probe.service.Spec.IPFamilies {
		s.cluster.families = append(s.cluster.families, family(f))
	}
	if len(s.cluster.families) == 0 {
		return errors.New("it was given no address family")
	}
	timeout := unlikelyController
	if s.cluster.managed {
		timeout = likelyController
	}
	var err error
	poll(ctx, timeout, func() bool {
		var list *discoveryv1.EndpointSliceList
		list, err = probe.storedSlices(ctx, s.api)
		s.cluster.controller = len(list.Items) > 0
		return s.cluster.controller || err != nil
	})
	return err
}
