package mirror

import (
	"bytes"
	"flag"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"
	"pgregory.net/rapid"

	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/ptr"
	"musterdns.io/muster/zone"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line stands above these
	_ = flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}

// The pools are small, so that objects collide in every way.
var (
	namespacePool = []string{"a", "b"}
	addrPool      = addrs("10.1.0.1", "10.1.0.2", "10.96.0.1", "192.0.2.1", "fd00::1", "fd00::")
	portPool      = []zone.Port{{Name: "http", Number: 80}, {Name: "DNS", Protocol: "UDP", Number: 53}, {Protocol: "SCTP", Number: 9}}
	rangePool     = []netip.Prefix{netip.MustParsePrefix("10.1.0.0/16"), netip.MustParsePrefix("10.96.0.0/12"), netip.MustParsePrefix("192.0.2.0/26")}
	outside       = &zone.External{Zones: []wire.Name{wire.MustName("out.test"), wire.MustName("in-addr.arpa")}, Apex: "dns", TTL: 5, Headless: true}
)

type dice struct{ *rapid.T }

func pick[T any](t dice, pool ...T) T { return rapid.SampledFrom(pool).Draw(t.T, "one") }

func some[T any](t dice, most int, pool []T) []T {
	return rapid.SliceOfN(rapid.SampledFrom(pool), 0, most).Draw(t.T, "some")
}

func (t dice) coin() bool        { return pick(t, false, true) }
func (t dice) imported() bool    { return pick(t, false, false, true) }
func (t dice) namespace() string { return pick(t, namespacePool...) }
func (t dice) name() string      { return pick(t, "p", "q") }

func (t dice) pair() []netip.Addr {
	v4, v6 := pick(t, addrPool[:4]...), pick(t, addrPool[4:]...)
	return pick(t, []netip.Addr{v4}, []netip.Addr{v6}, []netip.Addr{v6, v4})
}

func (t dice) settings() Settings {
	return settingsWith(func(a *zone.Authority) {
		a.TTL, a.HideEmpty, a.AddressAliases, a.DeclaredOnly = pick[uint32](t, 5, 30), t.coin(), t.coin(), pick(t, false, false, false, true)
		a.SetDomains(pick(t, a.Domains, a.Domains, a.Domains, nil), []wire.Name{wire.MustName("clusterset.local")})
		a.Zonal = t.coin()
		a.Pods, a.Guard.Mode, a.Tenancy = pick(t, podModes...), pick(t, ptr.Standard, ptr.Verified, ptr.Off), pick(t, tenancyModes...)
		a.Guard.Allow, a.ServiceRanges, a.PodRanges, a.Trusted = some(t, 1, rangePool), some(t, 1, rangePool[1:]), some(t, 1, rangePool), some(t, 1, rangePool[1:])
	})
}

func (t dice) service() *zone.Service {
	s := zone.ServiceSpec{
		Namespace: t.namespace(), Name: t.name(), Ports: some(t, 2, portPool), Selects: t.coin(), TolerateUnready: t.coin(), Shared: t.coin(),
		ExternalName: pick(t, "", "", "", "", "Example.test", `odd\.one\255.test`, "192.0.2.1", "192.0.2.1."), Headless: t.coin(), ClusterIPs: t.pair(),
		ExternalAddrs: some(t, 2, addrPool), ExternalHost: pick(t, "", wire.MustName("lb.test")),
	}
	if t.imported() {
		s = zone.ServiceSpec{Namespace: s.Namespace, Name: s.Name, Imported: true, Ports: s.Ports, Shared: s.Shared, Headless: s.Headless, ClusterIPs: pick(t, s.ClusterIPs, nil)}
	}
	service, _ := zone.NewService(s) // an alias to an address comes with an error
	return service
}

func (t dice) slice() *zone.Slice {
	s := zone.SliceSpec{Namespace: t.namespace(), Name: pick(t, "x", "y", "z"), Service: t.name(), Managed: t.coin()}
	if s.Imported = t.imported(); s.Imported {
		s.Cluster = pick(t, "east", "west.example", "")
	}
	for range pick(t, 1, 1, 2) {
		group := zone.Group{Ports: some(t, 2, portPool), Unready: pick(t, false, false, true), Distrusted: pick(t, false, false, true)}
		for _, addr := range some(t, 3, addrPool) {
			group.Endpoints = append(group.Endpoints, zone.EndpointSpec{Addr: addr, Hostname: pick(t, "", "w"), Zone: pick(t, "", "east")})
		}
		s.Groups = append(s.Groups, group)
	}
	if t.coin() {
		s.Hosts = []zone.Host{{Hostname: pick(t, "", "w"), Target: wire.MustName(pick(t, "a.test", "b.test"))}}
	}
	return must(zone.NewSlice(s))
}

func (t dice) pod() zone.Pod {
	return must(zone.NewPod(zone.PodSpec{
		Namespace: t.namespace(), Name: t.name(), Addrs: t.pair(), HostNetwork: pick(t, false, false, true), Node: pick(t, "n1", "n1", "n2"),
		Terminating: t.coin(),
	}))
}

// change makes one change to a zone.
func (t dice) change(z *zone.Zone) {
	service, slice, pod := func() { z.SetService(t.service()) }, func() { z.SetSlice(t.slice()) }, func() { z.SetPod(t.pod()) }
	namespace := func() {
		z.SetNamespace(zone.Namespace{Name: t.namespace(), Tenant: pick(t, "red", "blue", ""), Shared: pick(t, false, false, true)})
	}
	changes := []func(){
		service, slice, pod, namespace, service, slice, pod,
		func() { z.DeleteService(t.namespace(), t.name()) },
		func() { z.DeleteSlice(t.namespace(), pick(t, "x", "y", "z")) },
		func() { z.DeletePod(t.namespace(), t.name()) },
		func() {
			z.SetDropped(some(t, 2, []zone.Dropped{{Namespace: namespacePool[0]}, {Namespace: namespacePool[1], Sharing: true}, {Namespace: namespacePool[0], Imports: true}}))
		},
		func() { z.DeleteNamespace(t.namespace()) },
		func() { z.ReplaceSlices(nil); z.SetSlice(t.slice()) },
		func() { z.DeleteImport(t.namespace(), t.name()) },
		func() { z.DeleteImportedSlice(t.namespace(), pick(t, "x", "y", "z")) },
		func() { z.SetImportsRead(t.coin()) },
		func() {
			var hosts zone.IngressHosts
			for _, parent := range []zone.Parent{zone.ClassParent("c"), zone.GatewayParent("a", "g")} {
				hosts.Change(parent, some(t, 2, []wire.Name{wire.MustName("a.test"), wire.MustName("*.a.test")}), nil)
			}
			z.SetIngressHosts(hosts)
		},
		func() { z.SetServiceRange(zone.ServiceRange{Name: t.name(), Prefixes: some(t, 1, rangePool)}) },
		func() {
			z.SetPolicy(zone.Policy{Namespace: pick(t, "", "a"), Name: t.name(), Spec: pick(t, "{}", "{ }", `{"ingresses":[]}`)})
		},
		func() { z.DeletePolicy(pick(t, "", "a"), t.name()) },
	}
	changes[rapid.IntRange(0, len(changes)-1).Draw(t.T, "change")]()
}

func TestAnAgentGivesTheReplicasAnswers(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		t := dice{rt}
		b := newBench(t.settings())
		b.sameNode, b.version = pick(t, false, true), pick(t, spoken.newest, spoken.newest, spoken.oldest)
		if b.restart(); b.sameNode {
			b.mirrored.IdentifyByAddress()
		}
		for range 5 {
			for range pick(t, 8, 1, 3, 16) {
				t.change(b.zone)
				switch pick(t, "", "", "", "log", "break", "replica", "reload") {
				case "log":
					b.broadcast.advance()
				case "break":
					sent := b.due()
					if err := b.deliver(sent[:rapid.IntRange(0, len(sent)).Draw(rt, "cut")]); err != nil {
						t.Fatal(err)
					}
					b.stream.podsChanged.Store(true) // as on each connection
				case "replica":
					b.restart()
				case "reload":
					if b.settings = t.settings(); b.settings.needsEveryPod() != b.broadcast.everyPod {
						b.restart()
					}
					b.broadcast.setSettings(b.settings)
				}
			}
			if err := b.deliver(b.due()); err != nil {
				t.Fatal(err)
			}
			b.compare(t)
		}
		b.compareSnapshots(t)
	})
}

func (b *bench) compare(t dice) {
	replica, agent := b.settings.on(b.zone), b.applied.on(b.mirrored)
	if !slices.Equal(b.zone.Policies(), b.mirrored.Policies()) {
		t.Fatalf("the agent's policies are %v, and the replica's %v", b.mirrored.Policies(), b.zone.Policies())
	}
	if want, got := b.zone.IngressHosts().ByParent, b.mirrored.IngressHosts().ByParent; !maps.EqualFunc(want, got, maps.Equal) {
		t.Fatalf("the agent's hosts are %q, and the replica's %q", got, want)
	}
	own, clients := b.broadcast.cursor.PodsOn("n1"), addrs("10.1.9.9")
	for _, addr := range addrPool {
		namespace, name := b.zone.PodAt(addr)
		if name != "" && !slices.ContainsFunc(own, func(p zone.PodSpec) bool { return p.Namespace == namespace && p.Name == name }) {
			name = ""
			if !b.sameNode {
				namespace = ""
			}
		}
		if want, _ := b.zone.PodAt(addr); want == namespace {
			clients = append(clients, addr)
		}
		if gotNamespace, got := b.mirrored.PodAt(addr); gotNamespace != namespace || got != name {
			t.Fatalf("on the agent, %s is %s/%s, want %s/%s", addr, gotNamespace, got, namespace, name)
		}
	}
	compareAnswers(t, replica, agent, &zone.Client{Addr: pick(t, clients...), Waited: true})
}

// compareSnapshots checks that a file holds what the zone did, whichever side wrote it.
func (b *bench) compareSnapshots(t dice) {
	var file bytes.Buffer
	if err := encodeFile(&file, State{Zone: pick(t, b.zone, b.mirrored), Settings: b.settings}, time.Now()); err != nil {
		t.Fatal(err)
	}
	s, err := decodeBytes(file.Bytes(), time.Now())
	if err != nil {
		t.Fatal(err)
	}
	for _, addr := range addrPool {
		if namespace, _ := s.Zone.PodAt(addr); namespace != "" {
			t.Fatalf("the snapshot gives %s an identity", addr)
		}
	}
	compareAnswers(t, b.settings.on(b.zone), s.Settings.on(s.Zone), nil)
}

func compareAnswers(t dice, replica, agent *zone.Authority, client *zone.Client) {
	var questions []string
	for _, q := range slices.Concat(replica.Questions(), agent.Questions()) {
		questions = append(questions, q.Name.String()+" "+dns.TypeToString[q.Type])
		if selector, ok := replica.Select(q.Name); ok {
			if want, got := replica.State(selector, nil), agent.State(selector, nil); fmt.Sprint(want.Kind, want.Endpoints) != fmt.Sprint(got.Kind, got.Endpoints) {
				t.Fatalf("%s is %v on the agent, and %v at the replica", q.Name, got, want)
			}
		}
	}
	for _, namespace := range namespacePool {
		questions = append(questions, "p."+namespace+".out.test A", "p."+namespace+".out.test SRV", "q."+namespace+".out.test AAAA")
		questions = append(questions, "east.pin._zone.p."+namespace+".svc.cluster.local A", "nope."+namespace+".svc.clusterset.local A")
		for _, addr := range addrPool {
			questions = append(questions, addr.String()+" PTR", string(ptr.AppendDashed(nil, addr))+"."+namespace+".pod.cluster.local A")
		}
	}
	for _, question := range slices.Compact(slices.Sorted(slices.Values(questions))) {
		if want, got := describe(replica, client, question, agent.Zone.Restored()), describe(agent, client, question, agent.Zone.Restored()); got != want {
			t.Fatalf("%s from %v:\nthe copy:   %s\nthe replica: %s", question, client, got, want)
		}
	}
}

// describe returns both kinds of answer, without what differs between any two replicas: serials, and the order of records.
func describe(a *zone.Authority, client *zone.Client, question string, skipDenialTTL bool) (text string) {
	for _, external := range []bool{false, true} {
		var own *zone.Client
		if client != nil {
			own = new(*client)
		}
		var outcome zone.Outcome
		m := answer(question, func(reply *wire.Reply, name []byte, qtype uint16) {
			if external {
				outcome, _ = a.AnswerExternal(outside, own, reply, name, wire.Asked, qtype)
			} else {
				outcome, _ = a.AnswerClient(own, reply, name, wire.Asked, qtype)
			}
		})
		var records []string
		for _, rr := range slices.Concat(m.Answer, m.Ns, m.Extra) {
			if soa, ok := rr.(*dns.SOA); ok {
				if soa.Serial = 0; skipDenialTTL {
					soa.Hdr.Ttl, soa.Minttl = 0, 0
				}
			}
			records = append(records, rr.String())
		}
		slices.Sort(records)
		text += fmt.Sprintln(outcome, dns.RcodeToString[m.Rcode], strings.Join(records, " | "))
	}
	return text
}
