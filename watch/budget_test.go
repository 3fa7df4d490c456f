package watch

import (
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"musterdns.io/muster/internal/limit"
	"musterdns.io/muster/internal/test/testcluster"
	"musterdns.io/muster/zone"
)

func TestTheHeaviestNamespaceAloneIsDropped(t *testing.T) {
	bothKinds(t, func(t *testing.T, c *testcluster.Cluster) {
		// Each slice has 100 endpoints of 100 addresses, and three of them do not fit.
		heavySlice := func(n int) string {
			var endpoints []string
			for e := range 100 {
				var addrs []string
				for a := range 100 {
					addrs = append(addrs, fmt.Sprintf("10.%d.%d.%d", 100+n, e, a+1))
				}
				endpoints = append(endpoints, fmt.Sprintf("{hostname: e%d-%d, addresses: [%s]}", n, e, strings.Join(addrs, ", ")))
			}
			return fmt.Sprintf("---\n{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: s%d, namespace: heavy, labels: {kubernetes.io/service-name: h}},"+
				" addressType: IPv4, endpoints: [%s]}\n", n, strings.Join(endpoints, ", "))
		}
		apply(t, c, namespace+service, "light", "h", "None")
		apply(t, c, slice, "light", "h", "", "w", "10.99.0.1")
		apply(t, c, namespace+service, "heavy", "h", "None")
		apply(t, c, service, "heavy", "web", "10.96.17.1")
		apply(t, c, "%s", heavySlice(0)+heavySlice(1))
		defer remove(t, c, namespace, "heavy")

		const (
			light = `
				w.h.light.svc.cluster.local A => NOERROR | A 10.99.0.1
				nope.light.svc.cluster.local A => NXDOMAIN`
			served = light + `
				web.heavy.svc.cluster.local A => NOERROR | A 10.96.17.1
				nope.heavy.svc.cluster.local A => NXDOMAIN`
			dropped = light + `
				web.heavy.svc.cluster.local A => SERVFAIL
				e0-0.h.heavy.svc.cluster.local A => SERVFAIL
				nope.heavy.svc.cluster.local A => SERVFAIL
				10.96.17.1 PTR => SERVFAIL`
		)
		periods := quickTiming
		periods.zoneBudget = 2 << 20
		running := startTimed(t, Source{Kubeconfig: c.Kubeconfig}, periods)
		running.Await(served)

		apply(t, c, "%s", heavySlice(2))
		late := startTimed(t, Source{Kubeconfig: c.Kubeconfig}, periods)
		for _, f := range []*fixture{running, late} {
			f.Until("synced", f.zone.Synced)
			f.Await(dropped)
			f.AwaitLog("namespace=heavy services=")
			if got := f.metrics.dropped(); len(got) != 1 || !got["heavy"] || testutil.CollectAndCount(f.metrics, "muster_zone_namespace_dropped") != 1 {
				t.Errorf("the gauge names %v", got)
			}
			f.Until("its endpoints have gone", func() bool { return f.zone.Stats().Endpoints < 10000 })
		}

		remove(t, c, "%s", heavySlice(0))
		for _, f := range []*fixture{running, late} {
			f.Await(served + "\ne0-0.h.heavy.svc.cluster.local A => NXDOMAIN")
			if got := strings.Count(f.Answer("e2-99.h.heavy.svc.cluster.local A"), "A 10.102.99."); got != 100 || len(f.metrics.dropped()) > 0 {
				t.Errorf("an endpoint has %d addresses, and the gauge names %v", got, f.metrics.dropped())
			}
		}
	})
}

func TestTheGaugeNamesNoHiddenNamespace(t *testing.T) {
	f := &Feed{source: Source{Tenants: true}, zone: zone.New()}
	f.zone.ReplaceNamespaces([]zone.Namespace{{Name: "open"}, {Name: "secret", Tenant: "red"}})
	f.zone.SetDropped([]zone.Dropped{{Namespace: "open"}, {Namespace: "secret"}})
	m := NewMetrics()
	defer m.track(f)()
	if got := slices.Sorted(maps.Keys(m.dropped())); !slices.Equal(got, []string{"(hidden)", "open"}) {
		t.Errorf("the gauge names %v", got)
	}
}

func sliceOf(t *testing.T, namespace, name string, addr netip.Addr, endpoints int) *zone.Slice {
	group := zone.Group{Ports: []zone.Port{{Name: "http", Number: 80}, {Name: "metrics", Number: 9090}}}
	for i := range endpoints {
		addr = addr.Next()
		group.Endpoints = append(group.Endpoints, zone.EndpointSpec{Addr: addr, Hostname: fmt.Sprint("database-", i)})
	}
	s, err := zone.NewSlice(zone.SliceSpec{Namespace: namespace, Name: name, Service: name, Groups: []zone.Group{group}})
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func serviceOf(t *testing.T, namespace, name string, ports int) *zone.Service {
	s, err := zone.NewService(zone.ServiceSpec{
		Namespace: namespace, Name: name, ClusterIPs: []netip.Addr{netip.MustParseAddr("10.96.0.1")},
		Ports: slices.Repeat([]zone.Port{{Name: "metrics", Number: 80}}, ports),
	})
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestTheLargestClusterFitsIn128Mi(t *testing.T) {
	var weight int
	for _, first := range []string{"10.0.0.0", "fd00::"} {
		weight += 15000 * sliceOf(t, "a-team-with-a-long-name", "a-service-with-a-long-name", netip.MustParseAddr(first), 10).Weight()
	}
	weight += 16000 * serviceOf(t, "a-team-with-a-long-name", "a-service-with-a-long-name", 2).Weight()
	if int64(weight) > budgetFor(128<<20) || budgetFor(0) != limit.LeastSpare {
		t.Errorf("16,000 Services and 150,000 named dual-stack endpoints weigh %d MiB", weight>>20)
	}
}

// history makes random changes to one kind of object, and lists them.
type history[V weighable] struct {
	store[V]
	objects map[string]V
}

func (h history[V]) change(random *rand.Rand, v V) {
	key, watched := v.Namespace()+"/"+v.Name(), random.IntN(5) > 0
	if random.IntN(3) > 0 {
		if h.objects[key] = v; watched {
			h.set(v)
		}
	} else if delete(h.objects, key); watched {
		h.remove(v.Namespace(), v.Name())
	}
	if !watched {
		h.list(random)
	}
}

func (h history[V]) list(random *rand.Rand) {
	keys := slices.Sorted(maps.Keys(h.objects))
	var all []V
	h.begin()
	for _, i := range random.Perm(len(keys)) {
		all = h.collect(all, h.objects[keys[i]])
	}
	h.replace(all)
}

func (h history[V]) listIfWanted(random *rand.Rand) {
	for len(h.wanted) > 0 {
		h.list(random)
	}
}

// held returns how many objects are outside the namespaces, and adds the weights of all.
func (h history[V]) held(dropped []zone.Dropped, weights map[string]int64) (n int) {
	for _, v := range h.objects {
		weights[v.Namespace()] += int64(v.Weight())
		if !slices.Contains(dropped, zone.Dropped{Namespace: v.Namespace()}) {
			n++
		}
	}
	return n
}

func TestWhatIsDroppedDependsOnTheStateAlone(t *testing.T) {
	const bytes = 12000
	random, z := rand.New(rand.NewPCG(1, 2)), zone.New()
	b := newBudget(z, slog.New(slog.DiscardHandler), bytes)
	services, endpoints := history[*zone.Service]{b.services(), map[string]*zone.Service{}}, history[*zone.Slice]{b.slices(), map[string]*zone.Slice{}}
	outcomes := map[int]bool{}
	for step := range 3000 {
		namespace, name := fmt.Sprint("n", random.IntN(4)), fmt.Sprint("o", random.IntN(2))
		if random.IntN(2) == 0 {
			services.change(random, serviceOf(t, namespace, name, 50*random.IntN(2)))
		} else {
			endpoints.change(random, sliceOf(t, namespace, name, netip.MustParseAddr("10.0.0.0"), 15*random.IntN(3)))
		}
		if random.IntN(3) > 0 {
			continue
		}
		services.listIfWanted(random)
		endpoints.listIfWanted(random)

		weights := map[string]int64{}
		wantServices, wantSlices := services.held(z.Dropped(), weights), endpoints.held(z.Dropped(), weights)
		var total int64
		for _, weight := range weights {
			total += weight
		}
		var want []zone.Dropped
		for total > bytes {
			heaviest := ""
			for _, namespace := range slices.Sorted(maps.Keys(weights)) {
				if weights[namespace] >= weights[heaviest] {
					heaviest = namespace
				}
			}
			total, want = total-weights[heaviest], append(want, zone.Dropped{Namespace: heaviest})
			delete(weights, heaviest)
		}
		slices.SortFunc(want, func(a, b zone.Dropped) int { return strings.Compare(a.Namespace, b.Namespace) })
		if got := z.Stats(); !slices.Equal(z.Dropped(), want) || got.Services != wantServices || got.Slices != wantSlices {
			t.Fatalf("step %d: %v are dropped, want %v; the zone has %+v, want %d Services and %d slices", step, z.Dropped(), want, got, wantServices, wantSlices)
		}
		outcomes[len(want)] = true
	}
	if !outcomes[0] || !outcomes[1] || !outcomes[2] {
		t.Errorf("the history dropped only these numbers of namespaces: %v", outcomes)
	}
}

func TestImportsGetOnlyTheRoomThatIsLeft(t *testing.T) {
	const bytes = 12000
	random, z, without := rand.New(rand.NewPCG(3, 4)), zone.New(), zone.New()
	b := newBudget(z, slog.New(slog.DiscardHandler), bytes)
	own, imported := history[*zone.Slice]{b.slices(), map[string]*zone.Slice{}}, history[*zone.Slice]{b.importedSlices(), map[string]*zone.Slice{}}
	alone := history[*zone.Slice]{newBudget(without, slog.New(slog.DiscardHandler), bytes).slices(), own.objects}
	outcomes := map[[2]bool]bool{}
	for step := range 2000 {
		namespace, name := fmt.Sprint("n", random.IntN(4)), fmt.Sprint("o", random.IntN(2))
		if random.IntN(2) == 0 {
			own.change(random, sliceOf(t, namespace, name, netip.MustParseAddr("10.0.0.0"), 20*random.IntN(3)))
		} else {
			group := zone.Group{Endpoints: slices.Repeat([]zone.EndpointSpec{{Addr: netip.MustParseAddr("10.0.0.1")}}, 10*random.IntN(3))}
			s, err := zone.NewSlice(zone.SliceSpec{Namespace: namespace, Name: name, Service: name, Imported: true, Groups: []zone.Group{group}})
			if err != nil {
				t.Fatal(err)
			}
			imported.change(random, s)
		}
		own.listIfWanted(random)
		imported.listIfWanted(random)
		alone.list(random)
		alone.listIfWanted(random)

		want, weights, room := slices.Clone(without.Dropped()), map[string]int64{}, int64(bytes)
		wantSlices := own.held(want, weights)
		for namespace, weight := range weights {
			if !slices.Contains(want, zone.Dropped{Namespace: namespace}) {
				room -= weight
			}
		}
		clear(weights)
		imported.held(nil, weights)
		var tooHeavy []zone.Dropped
		for _, namespace := range slices.SortedStableFunc(slices.Values(slices.Sorted(maps.Keys(weights))), func(a, b string) int { return int(weights[a] - weights[b]) }) {
			if room -= weights[namespace]; room < 0 {
				tooHeavy = append(tooHeavy, zone.Dropped{Namespace: namespace})
			}
		}
		wantSlices += imported.held(tooHeavy, weights)
		slices.SortFunc(tooHeavy, func(a, b zone.Dropped) int { return strings.Compare(a.Namespace, b.Namespace) })
		for _, d := range tooHeavy {
			want = append(want, zone.Dropped{Namespace: d.Namespace, Imports: true})
		}
		if got := z.Stats().Slices; !slices.Equal(z.Dropped(), want) || got != wantSlices {
			t.Fatalf("step %d: %v are dropped, want %v; the zone has %d slices, want %d", step, z.Dropped(), want, got, wantSlices)
		}
		outcomes[[2]bool{len(without.Dropped()) > 0, len(tooHeavy) > 0}] = true
	}
	if len(outcomes) < 4 {
		t.Errorf("the history had only these outcomes: %v", outcomes)
	}
}
