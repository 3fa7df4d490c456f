//go:build e2e

package scale

import (
	"errors"
	"fmt"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"musterdns.io/muster/internal/test/testcluster"
)

const inSystem = "/api/v1/namespaces/kube-system"

// cluster is a control plane whose Nodes and Pods are only objects.
type cluster struct {
	t      *testing.T
	client *rest.RESTClient
}

// pod is the agent of one revision, "old" or "new", on a node.
type pod struct {
	node     int
	revision string
}

// The names are as long as a DaemonSet's pods have, and as a cloud gives its nodes, since each endpoint holds them.
func (p pod) name() string     { return fmt.Sprintf("muster-node-%c%04x", p.revision[0], p.node) }
func nodeName(node int) string { return fmt.Sprintf("worker-%05d.region-1.compute.example.test", node) }

func startCluster(t *testing.T) *cluster {
	t.Helper()
	started, err := testcluster.Start(t.Context(), testcluster.Options{ControllerManager: true, ServiceCIDRs: "10.96.0.0/12"})
	must(t, err)
	t.Cleanup(started.Stop)
	config := dynamic.ConfigFor(started.Config)
	config.WarningHandler = rest.NoWarnings{}
	client, err := rest.UnversionedRESTClientFor(config)
	must(t, err)
	return &cluster{t, client}
}

// each writes for several nodes at a time.
func (c *cluster) each(nodes []int, write func(node int) error) {
	c.t.Helper()
	var errs [8]error
	var writing sync.WaitGroup
	for worker := range errs {
		writing.Go(func() {
			for i := worker; i < len(nodes) && errs[worker] == nil; i += len(errs) {
				errs[worker] = write(nodes[i])
			}
		})
	}
	writing.Wait()
	must(c.t, errors.Join(errs[:]...))
}

func (c *cluster) create(path, object string) error {
	return c.client.Post().AbsPath(path).SetHeader("Content-Type", "application/json").Body([]byte(object)).Do(c.t.Context()).Error()
}

func (c *cluster) createService() {
	c.t.Helper()
	must(c.t, c.create(inSystem+"/services", `{"metadata": {"name": "kube-dns", "labels": {"app.kubernetes.io/name": "muster", "k8s-app": "kube-dns"}},
		"spec": {"selector": {"k8s-app": "kube-dns"}, "trafficDistribution": "PreferSameNode",
		"ports": [{"name": "dns", "port": 53, "protocol": "UDP"}, {"name": "dns-tcp", "port": 53}, {"name": "metrics", "port": 9153}]}}`))
}

func (c *cluster) createNode(node int) error {
	return c.create("/api/v1/nodes", fmt.Sprintf(`{"metadata": {"name": %q, "labels": {"topology.kubernetes.io/zone": "region-1%c"}}}`, nodeName(node), 'a'+node%3))
}

func (c *cluster) createPod(p pod) error {
	return c.create(inSystem+"/pods", fmt.Sprintf(`{"metadata": {"name": %q, "labels": {"k8s-app": "kube-dns"}},
		"spec": {"nodeName": %q, "containers": [{"name": "muster", "image": "none"}]}}`, p.name(), nodeName(p.node)))
}

func (c *cluster) startPod(p pod) error {
	if err := c.createPod(p); err != nil {
		return err
	}
	return c.setReady(p, false)
}

func (c *cluster) setReady(p pod, ready bool) error {
	address := fmt.Sprintf("10.%d.%d.%d", 128+p.node/256, p.node%256, p.revision[0])
	status := fmt.Sprintf(`{"status": {"phase": "Running", "podIP": %[1]q, "podIPs": [{"ip": %[1]q}], "conditions": [{"type": "Ready", "status": %q}]}}`,
		address, map[bool]string{true: "True", false: "False"}[ready])
	return c.client.Patch(types.MergePatchType).AbsPath(inSystem, "pods", p.name(), "status").Body([]byte(status)).Do(c.t.Context()).Error()
}

func (c *cluster) deletePod(p pod, graceSeconds int) error {
	return c.client.Delete().AbsPath(inSystem, "pods", p.name()).Param("gracePeriodSeconds", fmt.Sprint(graceSeconds)).Do(c.t.Context()).Error()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
