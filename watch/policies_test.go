package watch

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	rbacv1 "k8s.io/api/rbac/v1"

	"musterdns.io/muster/internal/kube"
	"musterdns.io/muster/internal/policy"
	"musterdns.io/muster/internal/test/testcluster"
	"musterdns.io/muster/zone"
)

const (
	ownPolicy     = "---\n{apiVersion: musterdns.io/v1alpha1, kind: DNSPolicy, metadata: {name: default, namespace: %s}, spec: %s}\n"
	clusterPolicy = "---\n{apiVersion: musterdns.io/v1alpha1, kind: ClusterDNSPolicy, metadata: {name: all}, spec: %s}\n"
	podsPath      = "/api/v1/pods"

	ownBlock     = `default/default {"blocked":["a.test"]}`
	clusterBlock = `/all {"blocked":["c.test"]}`
)

// installPolicies installs the CRDs until the test ends, or uninstall is called.
func installPolicies(t *testing.T, c *testcluster.Cluster) (uninstall func()) {
	t.Helper()
	var crds []byte
	for _, plural := range []string{"dnspolicies", "clusterdnspolicies"} {
		text, err := os.ReadFile("../deploy/crds/musterdns.io_" + plural + ".yaml")
		if err != nil {
			t.Fatal(err)
		}
		crds = append(crds, text...)
	}
	apply(t, c, "%s", crds)
	uninstall = func() {
		if err := c.Delete(context.Background(), crds); err != nil {
			t.Fatal(err)
		}
	}
	t.Cleanup(uninstall)
	return uninstall
}

func (f *fixture) policies() (all []string) {
	for _, p := range f.zone.Policies() {
		all = append(all, p.Namespace+"/"+p.Name+" "+p.Spec)
	}
	return all
}

func (f *fixture) awaitPolicies(want ...string) {
	f.T.Helper()
	f.Until(fmt.Sprint("the policies are ", want), func() bool { return slices.Equal(f.policies(), want) })
}

func (f *fixture) awaitUnread(want zone.Unread) {
	f.T.Helper()
	f.Until(fmt.Sprintf("%03b is unread", want), func() bool { return f.zone.Unread() == want })
}

func roleFor(t *testing.T, c *testcluster.Cluster, more ...string) Source {
	t.Helper()
	kubeconfig, err := c.KubeconfigFor(t.Context(), "policy-reader", rbacv1.PolicyRule{
		APIGroups: []string{"*"}, Verbs: []string{"list", "watch"}, Resources: append(more, "services", "namespaces", "endpointslices"),
	})
	if err != nil {
		t.Fatal(err)
	}
	return Source{Kubeconfig: kubeconfig}
}

// failing returns a proxy that answers every request for one resource with an error.
func failing(t *testing.T, c *testcluster.Cluster, resource string) *proxy {
	t.Helper()
	p := newProxy(t, c)
	p.fail(func(w http.ResponseWriter, r *http.Request) bool {
		fails := strings.HasSuffix(r.URL.Path, "/"+resource)
		if fails {
			w.WriteHeader(http.StatusInternalServerError)
		}
		return fails
	})
	return p
}

func TestASlowProbeForPoliciesCutsNoOtherWatch(t *testing.T) {
	silent := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	defer silent.Close()
	f, err := open(t, Source{Server: silent.URL})
	if err != nil {
		t.Fatal(err)
	}
	c, err := newClient(f.source, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer c.closeConnections()
	c.closeConnections = func() { t.Error("the connection that all watches share was closed") }
	a := &apiFeed{Feed: f.Feed, client: c, timing: timing{grace: time.Millisecond}, authorized: make(chan struct{})}
	requests := a.newRequester(kube.PolicyVersion.WithKind("DNSPolicy"), "dnspolicies", "")
	requests.optional, requests.forPolicies = true, true
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	running.Go(func() { requests.follow(ctx, nil, fallback{}) })
	f.AwaitLog("resource=dnspolicies")
}

func TestPoliciesComeAndGoWithTheirCRDs(t *testing.T) {
	c := paging(t) // the next test has lists streamed
	p := newProxy(t, c)
	f := start(t, Source{Server: p.URL})
	f.Until("synced", f.zone.Synced)
	if log := f.Logged(); strings.Contains(log, "polic") {
		t.Errorf("missing CRDs were logged: %s", log)
	}

	// An authorization webhook that is down hides that there is no CRD.
	hidden := start(t, Source{Server: failing(t, c, "dnspolicies").URL})
	hidden.Until("synced", hidden.zone.Synced)
	hidden.awaitUnread(0)

	uninstall := installPolicies(t, c)
	apply(t, c, clusterPolicy+ownPolicy, "{blocked: [c.test]}", "default", "{client: {mode: Append}}")
	f.awaitPolicies(clusterBlock, `default/default {"client":{"mode":"Append"}}`)
	if p.count(podsPath, "limit") > 0 {
		t.Error("Pods were read with no rule that needs them")
	}

	apply(t, c, pod, "default", "ruled", "Running", "10.9.0.1", 91)
	defer remove(t, c, pod, "default", "ruled", "Running", "10.9.0.1", 91)
	apply(t, c, ownPolicy, "default", "{blocked: [a.test]}")
	f.awaitPolicies(clusterBlock, ownBlock)
	f.Await("10-9-0-1.default.pod.cluster.local A => NOERROR | A 10.9.0.1")

	uninstall()
	f.awaitPolicies()
	f.Until("their age is no longer reported", func() bool { _, ok := f.metrics.ages()["dnspolicies"]; return !ok })
	gone := time.Now()
	f.Until("the feed is current without them", func() bool { return f.Contact().After(gone) })
}

func TestPoliciesAndWhatTheyNeed(t *testing.T) {
	c := streaming(t)
	installPolicies(t, c)
	apply(t, c, clusterPolicy+ownPolicy, "{blocked: [c.test]}", "default", "{blocked: [a.test]}")
	apply(t, c, pod, "default", "ruled", "Running", "10.9.0.1", 91)
	defer remove(t, c, pod, "default", "ruled", "Running", "10.9.0.1", 91)
	const known = "10-9-0-1.default.pod.cluster.local A => NOERROR | A 10.9.0.1"

	for resource, unread := range map[string]zone.Unread{
		"clusterdnspolicies": zone.UnreadCluster, "dnspolicies": zone.UnreadNamespaces | zone.UnreadPods, "pods": zone.UnreadPods,
	} {
		t.Run("the first sync waits for "+resource, func(t *testing.T) {
			p := failing(t, c, resource)
			f := start(t, Source{Server: p.URL})
			f.Until("only they are missing", func() bool { w := f.Waiting(); return len(w) == 1 && strings.HasPrefix(w[0], resource+": ") })
			p.fault.Store(nil)
			f.Until("synced", f.zone.Synced)
			if f.Check(known); len(f.policies()) != 2 {
				t.Errorf("the first sync has %q", f.policies())
			}
		})
		// An authorization webhook that is down turns a refusal into such an error, also where nobody uses policies.
		t.Run("but not for ever for "+resource, func(t *testing.T) {
			p, periods := failing(t, c, resource), quickTiming
			periods.policyTimeout = time.Millisecond
			f := startTimed(t, Source{Server: p.URL}, periods)
			f.Until("synced", f.zone.Synced)
			f.AwaitLog(`or SERVFAIL" resource=` + resource)
			f.awaitUnread(unread)
			opened := f.Contact()
			p.fault.Store(nil)
			f.awaitPolicies(clusterBlock, ownBlock)
			f.Await(known)
			f.awaitUnread(0)
			f.Until("the feed is current", func() bool { return f.Contact().After(opened) })
		})
	}

	t.Run("a role without Pods", func(t *testing.T) {
		start(t, roleFor(t, c, "dnspolicies")).AwaitLog("msg=synced")
	})

	t.Run("a role that grows", func(t *testing.T) {
		f := start(t, roleFor(t, c))
		f.Until("synced", f.zone.Synced)
		if log := f.Logged(); strings.Count(log, "may not read") != 2 || strings.Contains(log, "WARN") || strings.Contains(log, "ERROR") {
			t.Errorf("a stock role gives the log %s", log)
		}
		f.awaitUnread(0)
		roleFor(t, c, "dnspolicies", "clusterdnspolicies")
		f.awaitPolicies(clusterBlock, ownBlock)
		f.AwaitLog("unknown clients get SERVFAIL")
		f.awaitUnread(zone.UnreadPods)
		if got := testutil.ToFloat64(podsForbidden); got != 1 {
			t.Errorf("the gauge is %v", got)
		}

		roleFor(t, c, "dnspolicies", "clusterdnspolicies", "pods")
		f.Await(known)
		f.Until("the gauge is 0", func() bool { return testutil.ToFloat64(podsForbidden) == 0 })
		f.awaitUnread(0)

		roleFor(t, c)
		f.Until("both kinds are reported", func() bool { return strings.Count(f.Logged(), "the last ones stay in force") == 2 })
		f.awaitUnread(zone.UnreadPods)
		f.awaitPolicies(clusterBlock, ownBlock)
	})

	t.Run("identities alone", func(t *testing.T) {
		source := roleFor(t, c)
		source.Identities = true
		f := start(t, source)
		f.Until("synced", f.zone.Synced)
		f.AwaitLog("no client is known by name")
		roleFor(t, c, "pods")
		f.Await(known)
	})
}

func TestOnlyTheOldestPoliciesOfANamespaceAreHeld(t *testing.T) {
	c := streaming(t)
	installPolicies(t, c)
	const numbered = "{apiVersion: musterdns.io/v1alpha1, kind: DNSPolicy, metadata: {name: p%02d, namespace: crowd}, spec: {}}"
	holding := func(from, to int) (want []string) {
		for i := from; i < to; i++ {
			want = append(want, fmt.Sprintf("crowd/p%02d {}", i))
		}
		return append(want, ownBlock)
	}
	early := start(t, Source{Kubeconfig: c.Kubeconfig})
	apply(t, c, namespace, "crowd")
	for i := range 18 {
		apply(t, c, numbered, i)
	}
	apply(t, c, ownPolicy, "default", "{blocked: [a.test]}")
	late := start(t, Source{Kubeconfig: c.Kubeconfig})
	for _, f := range []*fixture{early, late} {
		f.awaitPolicies(holding(0, 16)...)
		f.AwaitLog(`object=crowd/p17 reason="only the 16 oldest DNSPolicies of a namespace count`)
	}

	// One that has rules leaves a trace, so that its names do not leak.
	ruled := strings.Replace(numbered, "spec: {}", "spec: {blocked: [a.test]}", 1)
	apply(t, c, ruled, 17)
	early.awaitPolicies(slices.Insert(holding(0, 16), 16, "crowd/p17 (too many)")...)
	apply(t, c, ruled, 18)
	early.awaitPolicies(slices.Insert(holding(0, 16), 0, "crowd/(several) (too many)")...)
	remove(t, c, ruled, 17)
	remove(t, c, ruled, 18)
	early.awaitPolicies(holding(0, 16)...)

	remove(t, c, numbered, 0)
	for _, f := range []*fixture{early, late} {
		f.awaitPolicies(holding(1, 17)...)
	}
}

// An API server takes long over so many bytes, and the test above shows that a new list follows when one is asked for.
func TestPoliciesPastTheBudgetHaveNoText(t *testing.T) {
	f, err := open(t, Source{Server: "http://127.0.0.1:1"})
	if err != nil {
		t.Fatal(err)
	}
	relists := 0
	s := (&policyStore{Feed: f.Feed, resource: "dnspolicies", publish: f.zone.ReplaceNamespacePolicies, relist: func() { relists++ }}).store()
	heavy := policy.NewDated(zone.Policy{Namespace: "n", Name: "p", Spec: strings.Repeat("x", 256<<10)}, 0)
	check := func(when string, all []zone.Policy, texts, lists int) {
		t.Helper()
		if whole := slices.DeleteFunc(slices.Clone(all), func(p zone.Policy) bool { return p.Spec != heavy.Spec }); len(whole) != texts || relists != lists {
			t.Errorf("%s, %d have their text and %d lists were asked for", when, len(whole), relists)
		}
	}
	list := func(from int) (all []policy.Dated) {
		for i := range 4 * collectStep {
			heavy.Namespace = fmt.Sprintf("n%03d", from+i)
			all = s.collect(all, heavy)
		}
		return all
	}
	const fitting = 31
	all := list(0)
	check("within a list", policy.Undated(all), fitting, 0)
	s.replace(all)
	s.set(policy.NewDated(zone.Policy{Namespace: "default", Name: "default", Spec: `{"blocked":["a.test"]}`}, 1))
	if check("after it", f.zone.Policies(), fitting, 0); f.policies()[0] != ownBlock {
		t.Errorf("the youngest, which is small, is held as %.100s", f.policies()[0])
	}
	s.remove("n000", "p")
	check("after a deletion", f.zone.Policies(), fitting-1, 1)
	s.replace(list(1))
	check("after the next list", f.zone.Policies(), fitting, 1)
}

func TestAListOfPoliciesHoldsFewOfThoseThatItRefuses(t *testing.T) {
	f, err := open(t, Source{Server: "http://127.0.0.1:1"})
	if err != nil {
		t.Fatal(err)
	}
	collect := (&policyStore{Feed: f.Feed, resource: "dnspolicies"}).store().collect
	var all []policy.Dated
	for i := range 10_000 {
		if all = collect(all, policy.Dated{Policy: zone.Policy{Namespace: "crowd", Name: fmt.Sprint(i)}}); len(all) > 17+collectStep {
			t.Fatalf("%d are held", len(all))
		}
	}
}
