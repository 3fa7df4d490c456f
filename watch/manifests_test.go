package watch

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"musterdns.io/muster/internal/test/testmuster"
)

func fromText(t *testing.T, text string) Source {
	return Source{Manifests: testmuster.WriteFile(t, filepath.Join(t.TempDir(), "cluster.yaml"), text), Pods: true}
}

func TestInvalidObjectsAreSkippedAndCounted(t *testing.T) {
	f := start(t, fromText(t, `apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}, spec: {clusterIP: 10.96.1.10}}
- {apiVersion: v1, kind: Service, metadata: {name: bad}, spec: {clusterIP: 10.96.1.x}}
- {apiVersion: v1, kind: Service, metadata: {name: literal}, spec: {type: ExternalName, externalName: 192.0.2.1}}
- {apiVersion: v1, kind: Service, metadata: {name: h}, spec: {clusterIP: none}}
- {apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: h-1, labels: {kubernetes.io/service-name: h}}, endpoints: [{addresses: [nonsense, 10.1.0.1]}]}
- {apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: h-2, labels: {kubernetes.io/service-name: h}}, addressType: FQDN, endpoints: [{addresses: [no..name]}]}
- {apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: other-api}, endpoints: [{addresses: [10.1.0.3]}]}`))
	f.Check(`
		web.shop.svc.cluster.local A => NOERROR | A 10.96.1.10
		bad.default.svc.cluster.local A => NXDOMAIN
		literal.default.svc.cluster.local A => NXDOMAIN
		h.default.svc.cluster.local A => NOERROR | A 10.1.0.1`)
	for _, resource := range []string{"services", "endpointslices"} {
		if n := testutil.ToFloat64(f.metrics.skipped.WithLabelValues(resource)); n != 2 {
			t.Errorf("%v %s are counted", n, resource)
		}
	}
	f.AwaitLog("cluster.yaml:5: clusterIP")
}

func TestPoliciesInManifests(t *testing.T) {
	text := fmt.Sprintf(pod, "default", "ruled", "Running", "10.9.0.1", 91) + fmt.Sprintf(ownPolicy, "default", "{blocked: [a.test]}") +
		"---\n{apiVersion: musterdns.io/v1alpha1, kind: ClusterDNSPolicy, metadata: {name: all, namespace: stray}, spec: {blocked: [c.test]}}\n" +
		"---\n{apiVersion: kuadrant.io/v1, kind: DNSPolicy, metadata: {name: foreign}, spec: {}}\n" +
		fmt.Sprintf(ownPolicy, "odd", "{records: 7}")
	source := fromText(t, text)
	source.Pods, source.Tenants = false, true
	f := start(t, source)
	f.awaitPolicies(clusterBlock, ownBlock, `odd/default {"records":7}`)
	f.Check("10-9-0-1.default.pod.cluster.local A => NOERROR | A 10.9.0.1\ndefault.svc.cluster.local A => NOERROR")
	testmuster.WriteFile(t, source.Manifests, "# nothing\n")
	f.awaitPolicies()
}
