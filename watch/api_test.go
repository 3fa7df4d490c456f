package watch

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	rbacv1 "k8s.io/api/rbac/v1"

	"musterdns.io/muster/internal/test/testcluster"
	"musterdns.io/muster/watch/convert"
)

const (
	namespace = "---\n{apiVersion: v1, kind: Namespace, metadata: {name: %[1]s}}\n"
	service   = "---\n{apiVersion: v1, kind: Service, metadata: {name: %[2]s, namespace: %[1]s}, spec: {clusterIP: %[3]s, selector: {a: b}, ports: [{port: 80}]}}\n"
	slice     = `---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: %[2]s-%[4]s
  namespace: %[1]s
  labels: {kubernetes.io/service-name: %[2]s, endpointslice.kubernetes.io/managed-by: endpointslice-controller.k8s.io}
addressType: IPv4
endpoints: [{addresses: [%[5]s], hostname: %[4]s}]
`
	pod = `---
{apiVersion: v1, kind: Pod, metadata: {name: %[2]s, namespace: %[1]s}, spec: {containers: [{name: c, image: localhost/none}]},
 status: {phase: %[3]s, podIP: %[4]s, podIPs: [{ip: %[4]s}, {ip: "fd00::%[5]d"}]}}
`
	servicesPath = "/api/v1/services"
	slicesPath   = "/apis/discovery.k8s.io/v1/endpointslices"
)

func bothKinds(t *testing.T, test func(*testing.T, *testcluster.Cluster)) {
	t.Run("streaming", func(t *testing.T) { test(t, streaming(t)) })
	t.Run("paging", func(t *testing.T) { test(t, paging(t)) })
}

func TestListsArePlainOrStreamedProtobuf(t *testing.T) {
	bothKinds(t, func(t *testing.T, c *testcluster.Cluster) {
		apply(t, c, namespace+service, "many", "h", "None")
		for i := range 110 {
			apply(t, c, slice, "many", "h", "", fmt.Sprint("w", i), fmt.Sprint("10.1.0.", i+1))
		}
		p := newProxy(t, c)
		f := start(t, Source{Server: p.URL})
		f.Until("synced", f.zone.Synced)
		if got := strings.Count(f.Answer("h.many.svc.cluster.local A"), "A 10.1.0."); got != 110 {
			t.Errorf("at the first sync %d endpoints are there", got)
		}
		if plain, want := p.count(slicesPath, "limit") > 0, strings.HasSuffix(t.Name(), "paging"); plain != want {
			t.Errorf("the list was plain: %v", plain)
		}

		// Healthy watches are renewed, and never listed again.
		lists := p.count(servicesPath, "sendInitialEvents")
		f.Until("watches were renewed", func() bool { return p.count(servicesPath, "watch") >= lists+3 })
		if p.count(servicesPath, "sendInitialEvents") != lists || f.metrics.ages()["services"] > quickTiming.grace {
			t.Errorf("an idle watch was listed again, or its data aged: %v", f.metrics.ages())
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		if slices.ContainsFunc(p.types, func(s string) bool { return !strings.HasPrefix(s, "application/vnd.kubernetes.protobuf") }) {
			t.Errorf("got %q", p.types)
		}
	})
}

func TestChangesAreFollowed(t *testing.T) {
	bothKinds(t, func(t *testing.T, c *testcluster.Cluster) {
		f := start(t, Source{Kubeconfig: c.Kubeconfig, Pods: true})
		f.Await("w.h.live.svc.cluster.local A => NXDOMAIN\nlive.svc.cluster.local A => NXDOMAIN")
		apply(t, c, namespace+service+slice, "live", "h", "None", "w", "10.2.0.1")
		apply(t, c, pod, "live", "old", "Running", "10.2.0.1", 1)
		f.Await(`
			w.h.live.svc.cluster.local A => NOERROR | A 10.2.0.1
			10.2.0.1 PTR => NOERROR | PTR w.h.live.svc.cluster.local.
			10-2-0-1.live.pod.cluster.local A => NOERROR | A 10.2.0.1
			fd00--1.live.pod.cluster.local AAAA => NOERROR | AAAA fd00::1`)

		// The address is reused before the old Pod is known to have finished.
		apply(t, c, pod, "default", "new", "Running", "10.2.0.1", 2)
		apply(t, c, pod, "live", "old", "Succeeded", "10.2.0.1", 1)
		f.Await(`
			10-2-0-1.live.pod.cluster.local A => NXDOMAIN
			fd00--1.live.pod.cluster.local AAAA => NXDOMAIN
			10-2-0-1.default.pod.cluster.local A => NOERROR | A 10.2.0.1`)

		stamp := "metadata:\n  annotations: {endpoints.kubernetes.io/last-change-trigger-time: '" + time.Now().Format(time.RFC3339) + "'}"
		apply(t, c, strings.Replace(slice, "metadata:", stamp, 1), "live", "h", "", "w", "10.2.0.2")
		f.Await("w.h.live.svc.cluster.local A => NOERROR | A 10.2.0.2\n10.2.0.1 PTR => PASSED")
		f.Until("the programming latency is measured", func() bool { return testutil.CollectAndCount(f.metrics.programming) == 1 })

		// An update and a deletion, back to back.
		apply(t, c, pod, "default", "new", "Running", "10.2.0.1", 3)
		remove(t, c, pod, "default", "new", "Running", "10.2.0.1", 3)
		remove(t, c, namespace, "live")
		f.Await(`
			10-2-0-1.default.pod.cluster.local A => NXDOMAIN
			w.h.live.svc.cluster.local A => NXDOMAIN
			10.2.0.2 PTR => PASSED
			live.svc.cluster.local A => NXDOMAIN`)
	})
}

func TestServiceRangesAreFollowed(t *testing.T) {
	const extra = "{apiVersion: networking.k8s.io/v1, kind: ServiceCIDR, metadata: {name: extra}, spec: {cidrs: [10.200.0.0/22]}}"
	c := streaming(t)
	f := start(t, Source{Kubeconfig: c.Kubeconfig})
	f.Await("10.111.9.9 PTR => NXDOMAIN\nfd00:10:96::99 PTR => NXDOMAIN\n10.200.3.1 PTR => PASSED")
	apply(t, c, extra)
	f.Await("10.200.3.1 PTR => NXDOMAIN\n10.200.4.1 PTR => PASSED")
	remove(t, c, extra)
	f.Await("10.200.3.1 PTR => PASSED")
}

func TestSelectors(t *testing.T) {
	c := streaming(t)
	labelled := strings.NewReplacer("metadata: {", "metadata: {labels: {dns: shown}, ")
	apply(t, c, labelled.Replace(namespace+service), "chosen", "in", "10.96.2.1")
	apply(t, c, service, "chosen", "out", "10.96.2.2")
	apply(t, c, namespace+labelled.Replace(service), "unchosen", "in", "10.96.2.3")
	start(t, Source{Kubeconfig: c.Kubeconfig, Labels: "dns=shown", NamespaceLabels: "dns in (shown)"}).Await(`
		in.chosen.svc.cluster.local A => NOERROR | A 10.96.2.1
		out.chosen.svc.cluster.local A => NXDOMAIN
		in.unchosen.svc.cluster.local A => NXDOMAIN
		10.96.2.3 PTR => NXDOMAIN`)
}

func TestKubeDNSRole(t *testing.T) {
	c := streaming(t)
	grant := func(groups []string, resources ...string) string {
		kubeconfig, err := c.KubeconfigFor(t.Context(), "kube-dns", rbacv1.PolicyRule{APIGroups: groups, Resources: resources, Verbs: []string{"list", "watch"}})
		if err != nil {
			t.Fatal(err)
		}
		return kubeconfig
	}
	const endpoints = `---
apiVersion: v1
kind: Endpoints
metadata: {name: h, namespace: %[1]s}
subsets:
- {addresses: [{ip: 10.3.0.1, hostname: w}], notReadyAddresses: [{ip: 10.3.0.2}], ports: [{name: http, port: 80}]}
- {addresses: [{ip: 10.3.0.3}], ports: [{name: http, port: 81}]}
`
	apply(t, c, namespace, "bare")
	apply(t, c, namespace+service+endpoints+slice, "old", "h", "None", "s", "10.3.0.9")
	kubeconfig := grant([]string{""}, "services", "endpoints")
	f := start(t, Source{Kubeconfig: kubeconfig})
	const fromEndpoints = `
		h.old.svc.cluster.local A => NOERROR | A 10.3.0.1 | A 10.3.0.3
		_http._tcp.h.old.svc.cluster.local SRV => NOERROR | SRV 80 w.h.old.svc.cluster.local. | SRV 81 10-3-0-3.h.old.svc.cluster.local.
		10.3.0.1 PTR => NOERROR | PTR w.h.old.svc.cluster.local.
		old.svc.cluster.local A => NOERROR
		bare.svc.cluster.local A => NXDOMAIN`
	f.Until("synced", f.zone.Synced)
	f.Check(fromEndpoints)
	for _, line := range []string{"1,000 addresses", "Namespaces cannot be read", "ServiceCIDRs cannot be read"} {
		if f.AwaitLog(line); strings.Count(f.Logged(), line) != 1 || strings.Contains(f.Logged(), "ERROR") {
			t.Errorf("want %q once, and no error", line)
		}
	}

	tolerant := strings.Replace(service, "metadata: {", "metadata: {annotations: {"+convert.TolerateUnreadyAnnotation+": 'true'}, ", 1)
	apply(t, c, tolerant, "old", "h", "None")
	f.Await("h.old.svc.cluster.local A => NOERROR | A 10.3.0.1 | A 10.3.0.2 | A 10.3.0.3")
	apply(t, c, service, "old", "h", "None")

	verified := start(t, Source{Kubeconfig: kubeconfig, Pods: true})
	verified.Until("the permission is named", func() bool {
		waiting := verified.Waiting()
		return len(waiting) == 1 && strings.Contains(waiting[0], "the role needs list and watch on pods")
	})
	verified.Check("nope.old.svc.cluster.local A => SERVFAIL")
	verified.Await("h.old.svc.cluster.local A => NOERROR | A 10.3.0.1 | A 10.3.0.3")

	// A role that grows or shrinks is followed.
	grant([]string{"", "discovery.k8s.io"}, "services", "endpoints", "endpointslices", "namespaces", "pods")
	const fromSlices = "h.old.svc.cluster.local A => NOERROR | A 10.3.0.9\nbare.svc.cluster.local A => NOERROR"
	f.Await(fromSlices)
	verified.Await(fromSlices)
	grant([]string{""}, "services", "endpoints")
	f.Await(fromEndpoints)
	remove(t, c, endpoints, "old")
	f.Await("h.old.svc.cluster.local A => NXDOMAIN")
}

func TestSlicesThatAreNotServed(t *testing.T) {
	c := streaming(t)
	apply(t, c, namespace+service+"---\n{apiVersion: v1, kind: Endpoints, metadata: {name: h, namespace: %[1]s}, subsets: [{addresses: [{ip: 10.4.0.1}]}]}",
		"ancient", "h", "None")
	p := newProxy(t, c)
	p.fail(func(w http.ResponseWriter, r *http.Request) bool {
		if strings.HasPrefix(r.URL.Path, "/apis/") {
			http.NotFound(w, r)
		}
		return strings.HasPrefix(r.URL.Path, "/apis/")
	})
	start(t, Source{Server: p.URL}).Await("h.ancient.svc.cluster.local A => NOERROR | A 10.4.0.1")
}
