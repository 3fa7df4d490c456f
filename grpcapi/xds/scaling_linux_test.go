package xds_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"

	"musterdns.io/muster/internal/test/testcluster"
	"musterdns.io/muster/internal/test/testmuster"
)

const (
	pod0, pod1, pod2 = "10.244.0.10", "10.244.0.11", "10.244.0.12"
	pod0v6           = "fd00:10:244::10"
	webIP            = "10.96.1.10"
)

// headless returns a Service in shop with these endpoints, in two zones.
func headless(name string, hosts ...string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {name: %s, namespace: shop}, spec: {clusterIP: None, ports: [{name: sql, port: 5432}]}}\n---\n", name) +
		slice(name, "IPv4", hosts...)
}

func slice(service, family string, hosts ...string) string {
	var endpoints []string
	for i, host := range hosts {
		endpoints = append(endpoints, fmt.Sprintf("{addresses: [%q], hostname: pod-%d, zone: zone-%d}", host, i, i%2))
	}
	return fmt.Sprintf(`{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: %s, ports: [{name: sql, port: 5432}], endpoints: [%s],
  metadata: {name: %s-%s, namespace: shop, labels: {kubernetes.io/service-name: %[3]s}}}`, family, strings.Join(endpoints, ", "), service, strings.ToLower(family))
}

// TestScaling has real clients follow a real API server, with the settings that a pod would have.
func TestScaling(t *testing.T) {
	if !inPod(t, pod0, pod1, pod2, pod0v6, webIP) {
		return
	}
	cluster, err := testcluster.Start(t.Context(), testcluster.Options{})
	must(t, err)
	t.Cleanup(cluster.Stop)
	apply := func(t *testing.T, yaml string) (sent time.Time) {
		t.Helper()
		sent = time.Now()
		must(t, cluster.Apply(t.Context(), []byte(yaml)))
		return sent
	}
	apply(t, `{apiVersion: v1, kind: Namespace, metadata: {name: shop}}
---
{apiVersion: v1, kind: Service, metadata: {name: kube-dns, namespace: kube-system}, spec: {clusterIP: `+clusterDNS+`, ports: [{port: 53}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}, spec: {clusterIP: `+webIP+`, ports: [{name: rpc, port: 5432, targetPort: 80}]}}
---
`+headless("db", pod0))
	testmuster.Start(t, "--kubeconfig", cluster.Kubeconfig, "--listen", clusterDNS+":53", "--grpc", ":9155")
	var disconnects atomic.Int64
	for _, host := range []string{pod0, pod1, pod2, pod0v6, webIP} {
		startBackend(t, host, &disconnects)
	}

	t.Run("from one to three", func(t *testing.T) {
		const byDNS = "dns://" + clusterDNS + ":53/db.shop.svc.cluster.local.:5432"
		roundRobin := grpc.WithDefaultServiceConfig(`{"loadBalancingConfig": [{"round_robin": {}}]}`)
		pushed := []*caller{
			goCaller(t, "muster:///db.shop:sql"), goCaller(t, "xds:///db.shop:sql"),
			nodeCaller(t, "xds:///_sql._tcp.db.shop.svc"), // Node makes a URL of the target, where a port must be a number
		}
		unpushed := goCaller(t, byDNS, roundRobin)
		all := append([]*caller{unpushed}, pushed...)
		for _, c := range all {
			c.settle(t, time.Time{}, pod0)
		}

		scaled := apply(t, slice("db", "IPv4", pod0, pod1, pod2))
		for _, c := range pushed {
			t.Logf("%s called both new backends %v after the write was sent", c.name, c.await(t, scaled, pod1, pod2))
			c.settle(t, scaled, pod0, pod1, pod2)
		}
		// DNS has the new endpoints, as a new client shows, but the old one never asks.
		goCaller(t, byDNS, roundRobin).settle(t, scaled, pod0, pod1, pod2)
		unpushed.settle(t, time.Now(), pod0)
		for _, c := range all {
			for _, call := range c.since(time.Time{}) {
				if call.outcome == failed || c == unpushed && call.outcome != pod0 {
					t.Fatalf("%s had the call %v", c.name, call)
				}
			}
		}
		if n := disconnects.Load(); n > 0 {
			t.Errorf("%d connections to backends ended", n)
		}
	})

	t.Run("a Service's life", func(t *testing.T) {
		callers := []*caller{goCaller(t, "xds:///late.shop.svc.cluster.local:sql"), nodeCaller(t, "xds:///late.shop:5432")}
		step := func(what string, start time.Time, outcomes ...string) {
			t.Helper()
			for _, c := range callers {
				t.Logf("%s: %s followed after %v", what, c.name, c.await(t, start, outcomes...))
				c.settle(t, start, outcomes...)
			}
		}
		step("not there yet", time.Now(), failed)
		for _, c := range callers {
			// A client that had to wait for its timer says that the resource does not exist.
			if first := c.since(time.Time{})[0]; strings.Contains(first.detail, "exist") {
				t.Errorf("%s was not answered: %s", c.name, first.detail)
			}
		}
		step("created", apply(t, headless("late", pod0, pod1)), pod0, pod1)
		step("scaled to zero", apply(t, slice("late", "IPv4")), failed)
		// The first pod is one endpoint, reached in the client's own family.
		step("back, in both families", apply(t, slice("late", "IPv4", pod0, pod2)+"\n---\n"+slice("late", "IPv6", pod0v6)), pod0, pod2)
		deleted := time.Now()
		must(t, cluster.Delete(t.Context(), []byte(headless("late"))))
		step("deleted", deleted, failed)
	})

	t.Run("other names", func(t *testing.T) {
		apply(t, headless("six")+"\n---\n"+slice("six", "IPv6", pod0v6))
		for target, want := range map[string]string{
			"web.shop:rpc": webIP, "pod-1.db.shop.svc:5432": pod1, "DB.Shop.svc:sql": pod2, "six.shop:sql": pod0v6, "db.shop:nope": failed, "db..shop:sql": failed,
		} {
			goCaller(t, "xds:///"+target).await(t, time.Time{}, want)
		}
	})
}
