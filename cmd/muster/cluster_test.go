package main_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"

	"musterdns.io/muster/internal/test/cases"
	"musterdns.io/muster/internal/test/testcluster"
	"musterdns.io/muster/internal/test/testmuster"
)

type cluster struct {
	*testcluster.Cluster
}

func startCluster(t *testing.T, options testcluster.Options) cluster {
	t.Helper()
	c, err := testcluster.Start(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Stop)
	return cluster{c}
}

func (c cluster) apply(t *testing.T, yaml string) {
	t.Helper()
	if err := c.Apply(t.Context(), []byte(yaml)); err != nil {
		t.Fatal(err)
	}
}

func (c cluster) remove(t *testing.T, yaml string) {
	t.Helper()
	if err := c.Delete(t.Context(), []byte(yaml)); err != nil {
		t.Fatal(err)
	}
}

// role returns a kubeconfig that may only list and watch these resources.
func (c cluster) role(t *testing.T, user string, resources ...string) string {
	t.Helper()
	kubeconfig, err := c.KubeconfigFor(t.Context(), user,
		rbacv1.PolicyRule{APIGroups: []string{"", "discovery.k8s.io"}, Resources: resources, Verbs: []string{"list", "watch"}})
	if err != nil {
		t.Fatal(err)
	}
	return kubeconfig
}

// bigService returns the manifests of a headless Service, default/big.
func bigService(endpoints int) string {
	var text strings.Builder
	text.WriteString("{apiVersion: v1, kind: Service, metadata: {name: big}, spec: {clusterIP: None}}\n---\n")
	text.WriteString("apiVersion: discovery.k8s.io/v1\nkind: EndpointSlice\nmetadata: {name: big, labels: {kubernetes.io/service-name: big}}\nendpoints:\n")
	for i := range endpoints {
		fmt.Fprintf(&text, "- {addresses: [10.1.%d.%d]}\n", i/250, i%250+1)
	}
	return text.String()
}

func TestARealAPIServer(t *testing.T) {
	c := startCluster(t, testcluster.Options{Streaming: true})
	c.apply(t, cases.Cluster)

	t.Run("the cases", func(t *testing.T) {
		upstream := reverseUpstream(t)
		m := testmuster.Start(t, "--kubeconfig", c.Kubeconfig, "--pods", "insecure", "--pod-cidr", "10.244.0.0/16", "--upstream", upstream.Addr.String())
		cases.Check(t, m.Addr, cases.Records+cases.Reverse)
		for _, q := range upstream.Queries() {
			if strings.HasSuffix(q.Name(), ".96.10.in-addr.arpa.") || strings.HasSuffix(q.Name(), ".244.10.in-addr.arpa.") {
				t.Errorf("%s leaked upstream", q.Name())
			}
		}

		// Each slice is logged once for each reason, however often the zone changes.
		m.AwaitLog(`slice=mallory/trap-a address=198.51.100.7 claims=2 reason="Kubernetes' controller does not keep the slice" allowed_by="--ptr-allow 198.51.100.7"`)
		c.apply(t, "{apiVersion: v1, kind: Namespace, metadata: {name: org}}")
		m.AwaitLog("a namespace can capture other names")
		for reason, want := range map[string]float64{"service_range": 2, "taken": 1, "unproven": 3} {
			if got := m.Metric("muster_ptr_refused_claims_total", `reason="`+reason+`"`); got != want {
				t.Errorf("%v claims are counted as %s, want %v", got, reason, want)
			}
		}
		if n := strings.Count(m.Log(), "slice=mallory/trap-a"); n != 3 {
			t.Errorf("the slice is logged %d times", n)
		}
	})

	t.Run("CoreDNS's role", func(t *testing.T) {
		m := testmuster.Start(t, "--kubeconfig", c.role(t, "coredns", "services", "endpoints", "endpointslices", "namespaces", "pods"), "--pods", "insecure")
		cases.Check(t, m.Addr, cases.Records+"10.96.9.9 PTR => REFUSED")
		if log := m.Log(); strings.Count(log, "ServiceCIDRs cannot be read") != 1 || strings.Contains(log, "ERROR") {
			t.Error("want one line about ServiceCIDRs, and no error")
		}
	})

	t.Run("verified without the permission", func(t *testing.T) {
		m := testmuster.Launch(t, "--kubeconfig", c.role(t, "podless", "services", "endpointslices"), "--ptr-guard", "verified")
		m.AwaitLog("the role needs list and watch on pods")
		if status, body := m.Get("/ready"); status != http.StatusServiceUnavailable || !strings.Contains(body, "list and watch on pods") {
			t.Errorf("/ready gives %d: %s", status, body)
		}
	})

	t.Run("a new name is answered as soon as it is known, and for good", func(t *testing.T) {
		m := testmuster.Start(t, "--kubeconfig", c.Kubeconfig)
		cases.Check(t, m.Addr, "fresh.shop.svc.cluster.local A => NXDOMAIN")
		services := m.Metric("muster_zone_objects", `kind="services"`)
		c.apply(t, "{apiVersion: v1, kind: Service, metadata: {name: fresh, namespace: shop}, spec: {clusterIP: 10.96.8.1, ports: [{port: 80}]}}")
		testmuster.Eventually(t, func() error {
			if m.Metric("muster_zone_objects", `kind="services"`) == services {
				return errors.New("the event has not come")
			}
			return nil
		})
		cases.Check(t, m.Addr, strings.Repeat("fresh.shop.svc.cluster.local A => NOERROR | A 10.96.8.1\n", 20))
	})

	t.Run("tenancy", func(t *testing.T) { testTenancy(t, c) })
	t.Run("a terminating Pod", func(t *testing.T) { testTerminating(t, c) })

	t.Run("an outage", func(t *testing.T) {
		before := testmuster.Start(t, "--kubeconfig", c.Kubeconfig)
		c.StopAPIServer()
		during := testmuster.Launch(t, "--kubeconfig", c.Kubeconfig, "--upstream", reverseUpstream(t).Addr.String())
		for _, m := range []*testmuster.Process{before, during} {
			m.AwaitLog("cannot read from the API server")
		}
		cases.Check(t, before.Addr, webLine+"\nnope.shop.svc.cluster.local A => NXDOMAIN")
		cases.Check(t, during.Addr, `
			web.shop.svc.cluster.local A => SERVFAIL
			nope.shop.svc.cluster.local A => SERVFAIL
			198.51.100.7 PTR => NOERROR | PTR real.example.net.`)
		for _, probe := range []struct {
			m      *testmuster.Process
			path   string
			status int
		}{{before, "/health", 200}, {before, "/ready", 200}, {during, "/health", 200}, {during, "/ready", 503}} {
			if status, body := probe.m.Get(probe.path); status != probe.status {
				t.Errorf("%s gives %d: %s", probe.path, status, body)
			}
		}

		if err := c.StartAPIServer(t.Context()); err != nil {
			t.Fatal(err)
		}
		c.remove(t, "{apiVersion: v1, kind: Service, metadata: {name: plain, namespace: shop}}")
		for _, m := range []*testmuster.Process{before, during} {
			await(t, m.Addr, webLine+"\nplain.shop.svc.cluster.local A => NXDOMAIN")
			m.AwaitStatus("/ready", http.StatusOK)
		}
	})
}
