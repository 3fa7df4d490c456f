package zone

import (
	"flag"
	"maps"
	"net/netip"
	"slices"
	"testing"

	"github.com/miekg/dns"
	"pgregory.net/rapid"

	"musterdns.io/muster/internal/test/cases"
	"musterdns.io/muster/ptr"
)

// The pools are small, so that objects collide in every way.
var (
	namespacePool = []string{"a", "ab"}
	servicePool   = []string{"s", "db"}
	hostnamePool  = []string{"", "", "w", "x", "10-1-0-1"}
	addrPool      = addrs("10.1.0.1", "10.1.0.2", "10.1.0.3", "10.96.0.1", "192.0.2.1", "fd00::1", "fd00::")
	portPool      = []Port{{"http", "TCP", 80}, {"http", "TCP", 8080}, {"dns", "UDP", 53}, {"dns", "TCP", 53}, {"", "SCTP", 9}}
)

func pick[T any](t *rapid.T, label string, pool ...T) T {
	return rapid.SampledFrom(pool).Draw(t, label)
}

func some[T any](t *rapid.T, label string, most int, pool []T) []T {
	return rapid.SliceOfN(rapid.SampledFrom(pool), 0, most).Draw(t, label)
}

func drawPair(t *rapid.T) []netip.Addr {
	v4, v6 := pick(t, "v4", addrPool[:5]...), pick(t, "v6", addrPool[5:]...)
	return pick(t, "families", []netip.Addr{v4}, []netip.Addr{v6}, []netip.Addr{v6, v4})
}

func drawService(t *rapid.T) ServiceSpec {
	s := ServiceSpec{
		Namespace: pick(t, "namespace", namespacePool...), Name: pick(t, "service", servicePool...), Ports: some(t, "ports", 3, portPool),
		Selects: pick(t, "selects", true, false), TolerateUnready: pick(t, "tolerant", false, true),
	}
	switch pick(t, "kind", headless, headless, clusterIP, clusterIP, alias) {
	case headless:
		s.Headless = true
	case alias:
		s.ExternalName = "example.test"
	default:
		s.ClusterIPs = drawPair(t)
	}
	return s
}

func drawSlice(t *rapid.T) SliceSpec {
	s := SliceSpec{
		Namespace: pick(t, "namespace", namespacePool...), Name: pick(t, "slice", "p", "q", "r"),
		Service: pick(t, "service", servicePool...), Managed: pick(t, "managed", true, false),
	}
	for range pick(t, "groups", 1, 1, 2) {
		group := Group{Ports: some(t, "ports", 3, portPool), Unready: pick(t, "unready", false, false, true)}
		for _, addr := range some(t, "addresses", 4, addrPool) {
			group.Endpoints = append(group.Endpoints, EndpointSpec{Addr: addr, Hostname: pick(t, "hostname", hostnamePool...)})
		}
		s.Groups = append(s.Groups, group)
	}
	return s
}

func drawPod(t *rapid.T) PodSpec {
	return PodSpec{
		Namespace: pick(t, "namespace", namespacePool...), Name: pick(t, "pod", "p", "q"), Addrs: drawPair(t),
		HostNetwork: pick(t, "host network", false, false, true), Terminating: pick(t, "terminating", false, true),
	}
}

// changes returns the actions that set, delete and replace one kind of object, in both the model and the zone.
func changes[S, V any](kind string, held map[string]S, draw func(*rapid.T) S, name func(S) (string, string),
	pack func(S) V, set func(V), remove func(string, string), replace func([]V),
) map[string]func(*rapid.T) {
	key := func(s S) string { namespace, name := name(s); return namespace + "/" + name }
	put := func(t *rapid.T) { s := draw(t); held[key(s)] = s; set(pack(s)) }
	return map[string]func(*rapid.T){
		"set " + kind: put, "also set " + kind: put,
		"delete " + kind: func(t *rapid.T) { s := draw(t); delete(held, key(s)); remove(name(s)) },
		"replace " + kind: func(t *rapid.T) {
			delete(held, key(draw(t)))
			for range 2 {
				s := draw(t)
				held[key(s)] = s
			}
			var all []V
			for _, k := range slices.Sorted(maps.Keys(held)) {
				all = append(all, pack(held[k]))
			}
			replace(all)
		},
	}
}

func (m *model) actions(z *Zone) map[string]func(*rapid.T) {
	actions := changes("service", m.services, drawService, func(s ServiceSpec) (string, string) { return s.Namespace, s.Name },
		func(s ServiceSpec) *Service { return must(NewService(s)) }, z.SetService, z.DeleteService, z.ReplaceServices)
	maps.Copy(actions, changes("slice", m.slices, drawSlice, func(s SliceSpec) (string, string) { return s.Namespace, s.Name },
		func(s SliceSpec) *Slice { return must(NewSlice(s)) }, z.SetSlice, z.DeleteSlice, z.ReplaceSlices))
	maps.Copy(actions, changes("pod", m.pods, drawPod, func(s PodSpec) (string, string) { return s.Namespace, s.Name },
		func(s PodSpec) Pod { return must(NewPod(s)) }, z.SetPod, z.DeletePod, z.ReplacePods))
	actions["toggle namespace"] = func(t *rapid.T) {
		if name := pick(t, "namespace", namespacePool...); m.namespaces[name] {
			delete(m.namespaces, name)
			z.DeleteNamespace(name)
		} else {
			m.namespaces[name] = true
			z.SetNamespace(Namespace{Name: name})
		}
	}
	actions["toggle range"] = func(*rapid.T) {
		if len(m.ranges) > 0 {
			clear(m.ranges)
			z.DeleteServiceRange("r")
		} else {
			m.ranges["r"] = ServiceRange{"r", ranges("10.96.0.0/12")}
			z.SetServiceRange(m.ranges["r"])
		}
	}
	return actions
}

// everyName returns all names that the pools can make, and their neighbours.
func everyName() []string {
	names := []string{"cluster.local.", "svc.cluster.local.", "pod.cluster.local.", "dns.cluster.local.", "x.cluster.local.", "dns-version.cluster.local."}
	below := []string{"", "w.", "x.", "w.w.", "_tcp.", "_udp.", "_sctp.", "_http._tcp.", "_http._udp.", "_dns._udp.", "_dns._tcp.", "http.tcp.", "w._http._tcp.", "_._sctp."}
	for _, addr := range addrPool {
		reverse, _ := dns.ReverseAddr(addr.String())
		names, below = append(names, reverse), append(below, dashed(addr)+".")
	}
	for _, namespace := range namespacePool {
		names = append(names, namespace+".svc.cluster.local.", namespace+".pod.cluster.local.")
		for _, addr := range addrPool {
			names = append(names, dashed(addr)+"."+namespace+".pod.cluster.local.")
		}
		for _, service := range servicePool {
			for _, labels := range below {
				names = append(names, labels+service+"."+namespace+".svc.cluster.local.")
			}
		}
	}
	return names
}

func TestRandomHistoriesAnswerAsTheModelDoes(t *testing.T) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.nofailfile": "true", "rapid.steps": "20"} {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			t.Cleanup(func() { _ = f.Value.Set(f.DefValue) }) // it parsed once
			_ = f.Value.Set(value)                            // a constant of the right type
		}
	}
	names := everyName()
	rapid.Check(t, func(t *rapid.T) {
		m, a := newModel(), newAuthority()
		a.Fallthrough = nil
		a.Guard = ptr.Guard{Mode: pick(t, "guard", ptr.Standard, ptr.Verified, ptr.Off), Allow: pick(t, "allow", nil, ranges("10.0.0.0/8"))}
		a.Pods, a.HideEmpty = pick(t, "pods", PodsInsecure, PodsVerified), pick(t, "hide empty", false, false, true)
		a.Never = pick(t, "reserved", nil, nil, nil, []string{"ab"})

		compare := func(t *rapid.T) {
			rs := m.records(a)
			for _, name := range names {
				qtypes := []uint16{dns.TypeA, dns.TypeAAAA, dns.TypeSRV, dns.TypePTR}
				if rs[name] == nil {
					qtypes = qtypes[len(name)%4:][:1]
				}
				for _, qtype := range qtypes {
					reply, _ := ask(a, name, qtype, dns.MaxMsgSize)
					var glue []string
					for _, rr := range reply.Extra {
						glue = append(glue, rr.Header().Name+" "+cases.Data([]dns.RR{rr})[0])
					}
					slices.Sort(glue)
					want, wantGlue := rs.answer(name, qtype)
					if got := cases.Summary(reply); got != want || !slices.Equal(glue, wantGlue) || (len(reply.Answer) == 0) != (len(reply.Ns) == 1) {
						t.Fatalf("want %s with glue %v, got\n%v", want, wantGlue, reply)
					}
				}
			}
		}
		actions := m.actions(a.Zone)
		actions[""] = compare
		t.Repeat(actions)

		z := a.Zone
		for _, s := range m.services {
			z.DeleteService(s.Namespace, s.Name)
		}
		for _, s := range m.slices {
			z.DeleteSlice(s.Namespace, s.Name)
		}
		for _, p := range m.pods {
			z.DeletePod(p.Namespace, p.Name)
		}
		z.ReplaceNamespaces(nil)
		if left := z.Stats(); left != (Stats{}) || z.services.Size()+z.slices.Len() > 0 {
			t.Fatalf("after everything was deleted: %+v, %d entries, %d indexed slices", left, z.services.Size(), z.slices.Len())
		}
	})
}
