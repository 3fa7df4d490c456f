package watch

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"musterdns.io/muster/internal/kube"
	"musterdns.io/muster/internal/policy"
	"musterdns.io/muster/internal/test/testcluster"
	"musterdns.io/muster/internal/test/testmuster"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/watch/ingress"
	"musterdns.io/muster/zone"
)

const (
	ingressesPath = "/apis/networking.k8s.io/v1/ingresses"

	wantsIngresses = "ingresses: [{className: nginx, service: s, serviceNamespace: default, domains: [apps.test]}]"
	wantsGateways  = "gateways: [{name: g, namespace: default, service: s, serviceNamespace: default, domains: [apps.test]}]"

	anIngress    = "---\n{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: %s}, spec: {%s rules: [{host: %q}]}}\n"
	defaultClass = `---
{apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: nginx, annotations: {ingressclass.kubernetes.io/is-default-class: "true"}}, spec: {controller: a.test/b}}
`
	aGateway = `---
{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: g}, spec: {gatewayClassName: c, listeners: [
 {name: http, port: 80, protocol: HTTP, hostname: %q}, {name: tls, port: 443, protocol: TLS, tls: {mode: Passthrough}}]}}
`
	aRoute   = "---\n{apiVersion: gateway.networking.k8s.io/v1, kind: %s, metadata: {name: r}, spec: {parentRefs: [{name: g}], hostnames: [%q], rules: [{backendRefs: [{name: s, port: 1}]}]}, %s}\n"
	accepted = `status: {parents: [{parentRef: {name: g}, controllerName: a.test/b,
 conditions: [{type: Accepted, status: "True", reason: Accepted, message: "", lastTransitionTime: "2026-01-01T00:00:00Z"}]}]}`
)

func (f *fixture) hosts() string {
	var all []string
	for _, host := range f.zone.IngressHosts().All {
		all = append(all, host.String())
	}
	slices.Sort(all)
	return strings.Join(all, " ")
}

type failures = map[string]zone.ReadFailure

func (f *fixture) awaitHosts(want string, unread failures) {
	f.T.Helper()
	testmuster.Eventually(f.T, func() error {
		if got, lacking := f.hosts(), f.zone.IngressHosts().Unread; got != want || !maps.Equal(lacking, unread) {
			return fmt.Errorf("the hosts are %q, and %v are unread", got, lacking)
		}
		return nil
	})
}

func TestIngressesAreWatchedWhileAPolicyAsks(t *testing.T) {
	bothKinds(t, func(t *testing.T, c *testcluster.Cluster) {
		installPolicies(t, c)
		objects := fmt.Sprintf(anIngress, "a", "ingressClassName: nginx,", "a.apps.test") + fmt.Sprintf(anIngress, "classless", "", "*.b.apps.test") +
			fmt.Sprintf(anIngress, "outside", "ingressClassName: nginx,", "bank.test") + fmt.Sprintf(anIngress, "other", "ingressClassName: other,", "c.apps.test")
		apply(t, c, "%s", objects)
		defer remove(t, c, "%s", objects+defaultClass)
		apply(t, c, clusterPolicy, "{blocked: [c.test]}")
		p := newProxy(t, c)
		f := start(t, Source{Server: p.URL})
		f.Until("synced", f.zone.Synced)
		if f.awaitPolicies(clusterBlock); p.count(ingressesPath, "limit")+p.count(ingressesPath, "watch") > 0 {
			t.Error("Ingresses were read before a policy asked")
		}

		apply(t, c, clusterPolicy, "{"+wantsIngresses+"}")
		f.awaitHosts("a.apps.test.", nil)
		apply(t, c, defaultClass)
		f.awaitHosts("*.b.apps.test. a.apps.test.", nil)
		late := start(t, Source{Kubeconfig: c.Kubeconfig})
		if <-late.zone.WhenSynced(); late.hosts() != f.hosts() {
			t.Errorf("at the first sync the hosts are %q", late.hosts())
		}
		apply(t, c, anIngress, "a", "ingressClassName: nginx,", "new.apps.test")
		remove(t, c, anIngress, "classless", "", "*.b.apps.test")
		f.awaitHosts("new.apps.test.", nil)

		apply(t, c, clusterPolicy, "{blocked: [c.test]}")
		f.awaitPolicies(clusterBlock)
		f.awaitHosts("", nil)
		renewed := func() {
			before := p.count(servicesPath, "watch")
			f.Until("watches were renewed", func() bool { return p.count(servicesPath, "watch") > before })
		}
		renewed()
		watches := p.count(ingressesPath, "watch")
		renewed()
		if _, aged := f.metrics.ages()["ingresses"]; aged || p.count(ingressesPath, "watch") != watches {
			t.Error("Ingresses are still watched")
		}
	})
}

func TestRoutesThroughTheLifeOfTheirCRDsAndPermissions(t *testing.T) {
	c := streaming(t)
	installPolicies(t, c)
	apply(t, c, clusterPolicy, "{"+wantsGateways+"}")
	f := start(t, roleFor(t, c, "clusterdnspolicies"))
	f.Until("synced", f.zone.Synced)
	f.awaitHosts("", failures{"gateways": zone.NotInstalled, "httproutes": zone.NotInstalled, "grpcroutes": zone.NotInstalled, "tlsroutes": zone.NotInstalled})

	crds := map[string][]byte{}
	for _, resource := range []string{"gateways", "httproutes", "grpcroutes", "tlsroutes"} {
		crd, err := testcluster.GatewayCRD(t.Context(), resource)
		if crds[resource] = crd; err != nil {
			t.Fatal(err)
		}
		apply(t, c, "%s", crd)
		t.Cleanup(func() { _ = c.Delete(context.Background(), crd) }) // it may be gone
	}
	apply(t, c, aGateway, "*.apps.test")
	apply(t, c, aRoute+aRoute+aRoute, "HTTPRoute", "web.apps.test", accepted, "GRPCRoute", "rpc.apps.test", "", "TLSRoute", "db.apps.test", accepted)
	f.awaitHosts("", failures{"gateways": zone.Forbidden, "httproutes": zone.Forbidden, "grpcroutes": zone.Forbidden, "tlsroutes": zone.Forbidden})

	roleFor(t, c, "clusterdnspolicies", "gateways", "httproutes", "grpcroutes")
	f.awaitHosts("web.apps.test.", failures{"tlsroutes": zone.Forbidden})
	roleFor(t, c, "clusterdnspolicies", "gateways", "httproutes", "grpcroutes", "tlsroutes")
	apply(t, c, aRoute, "GRPCRoute", "rpc.apps.test", accepted)
	f.awaitHosts("db.apps.test. rpc.apps.test. web.apps.test.", nil)
	apply(t, c, aGateway, "web.apps.test")
	f.awaitHosts("db.apps.test. web.apps.test.", nil)

	roleFor(t, c, "clusterdnspolicies", "gateways", "grpcroutes", "tlsroutes")
	remove(t, c, "%s", crds["tlsroutes"])
	f.awaitHosts("web.apps.test.", failures{"httproutes": zone.Forbidden, "tlsroutes": zone.NotInstalled})
}

func TestASnapshotsHostsStandWhileIngressesFail(t *testing.T) {
	c := paging(t)
	installPolicies(t, c)
	apply(t, c, clusterPolicy, "{"+wantsIngresses+"}")
	p := failing(t, c, "ingresses")
	f, err := open(t, Source{Server: p.URL})
	if err != nil {
		t.Fatal(err)
	}
	var last zone.IngressHosts
	last.Change(zone.ClassParent("nginx"), []wire.Name{wire.MustName("old.apps.test")}, nil)
	f.zone.SetIngressHosts(last)
	f.zone.SetPolicy(zone.Policy{Name: "all", Spec: `{"ingresses":[{"className":"nginx","service":"s","serviceNamespace":"default","domains":["apps.test"]}]}`})
	f.Go(f.Run)
	f.Until("synced", f.zone.Synced)
	f.awaitHosts("old.apps.test.", failures{"ingresses": zone.Failing})
	p.fault.Store(nil)
	f.awaitHosts("", nil)
}

func TestHostsInManifests(t *testing.T) {
	objects := defaultClass + fmt.Sprintf(anIngress, "a", "", "a.apps.test") + fmt.Sprintf(aGateway, "*.apps.test") +
		fmt.Sprintf(aRoute+aRoute, "HTTPRoute", "new.apps.test", "", "GRPCRoute", "refused.apps.test", "status: {parents: []}")
	misspelt := fmt.Sprintf(anIngress, "b", "className: nginx,", "b.apps.test")
	source := fromText(t, objects+misspelt)
	f := start(t, source)
	f.awaitHosts("", nil)
	asking := fmt.Sprintf(clusterPolicy, "{"+wantsIngresses+", "+wantsGateways+"}")
	testmuster.WriteFile(t, source.Manifests, objects+misspelt+asking)
	f.AwaitLog("spec.className")
	testmuster.WriteFile(t, source.Manifests, objects+asking)
	f.awaitHosts("a.apps.test. new.apps.test.", nil)
}

func TestTenThousandHostsAreSmall(t *testing.T) {
	wanted := policy.HostsWantedBy([]zone.Policy{{Name: "p", Spec: `{"ingresses":[{"className":"nginx","service":"s","serviceNamespace":"n","domains":["example.com"]}]}`}})
	before := testmuster.LiveHeap()
	var all []ingress.Ingress
	weight := 0
	for i := range 10_000 {
		v, _, _ := ingress.FromIngress(&kube.Ingress{
			ObjectMeta: metav1.ObjectMeta{Namespace: fmt.Sprint("namespace-", i/10), Name: fmt.Sprint("application-", i)},
			Spec:       kube.IngressSpec{IngressClassName: "nginx", Rules: []kube.IngressRule{{Host: fmt.Sprintf("application-%d.apps.example.com", i)}}},
		})
		all, weight = append(all, v), weight+v.Weight()
	}
	all = ingress.Compact(all)
	var hosts zone.IngressHosts
	wanted.Collect(&hosts, ingress.Hosts(all, nil))
	if took := testmuster.LiveHeap() - before; took > 1500<<10 || took > int64(weight) || len(hosts.ByParent[zone.ClassParent("nginx")]) != len(all) {
		t.Errorf("%d Ingresses take %d bytes, and weigh %d", len(all), took, weight)
	}
}
