package resolver_test

import (
	"flag"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"
	"pgregory.net/rapid"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/test/cases"
	"musterdns.io/muster/internal/test/testdns"
	"musterdns.io/muster/internal/test/testserver"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/ptr"
	"musterdns.io/muster/server"
	"musterdns.io/muster/server/directive/autopath"
	"musterdns.io/muster/zone"
)

// The pools are small, so that names and addresses meet often.
var (
	worldNamespaces = []string{"home", "kube-system", "x", "y"}
	worldServices   = []string{"kube-dns", "web"}
	// One each in the service range, in the pod range, under --ptr-allow, and known upstream.
	worldAddrs = []string{"10.96.0.1", "10.244.0.1", "198.51.100.1", "192.0.2.1"}
	worldPorts = []zone.Port{{Name: "p", Number: 80}}
)

const worldCorefile = `.:0 {
	bind 127.0.0.1
	rewrite name suffix .short.test .svc.cluster.local answer auto
	autopath @kubernetes
	k8s_external out.test %s
	kubernetes cluster.local in-addr.arpa {
		pods verified
		fallthrough %s
	}
	forward . UPSTREAM
}`

// world is a cluster's objects.
type world struct {
	namespaces []zone.Namespace
	services   []zone.ServiceSpec
	slices     []zone.SliceSpec
	pods       []zone.PodSpec
	policies   []zone.Policy
}

func pick[T any](t *rapid.T, from ...T) T { return rapid.SampledFrom(from).Draw(t, "") }

// drawWorld returns a world in which the namespace home is of the tenant us.
func drawWorld(t *rapid.T) (w world) {
	addr := func() []netip.Addr { return []netip.Addr{netip.MustParseAddr(pick(t, worldAddrs...))} }
	target := func() string {
		return pick(t, worldServices...) + "." + pick(t, worldNamespaces...) + ".svc.cluster.local"
	}
	for _, namespace := range worldNamespaces {
		ns := zone.Namespace{Name: namespace, Tenant: pick(t, "them", "them", "others", "us", ""), Shared: pick(t, false, false, false, true)}
		if namespace == "home" {
			ns.Tenant = "us"
		}
		if namespace == "home" || pick(t, true, true, true, false) {
			w.namespaces = append(w.namespaces, ns)
		}
		w.pods = append(w.pods, zone.PodSpec{Namespace: namespace, Name: "pod", Addrs: addr(), HostNetwork: pick(t, false, false, true)})
		w.policies = append(w.policies, zone.Policy{Namespace: namespace, Name: "default", Spec: fmt.Sprintf(
			`{"blocked":["%s.example.test"],"aliases":[{"name":"alias.test","service":"web","serviceNamespace":%q}]}`, pick(t, "www", "new"), pick(t, worldNamespaces...))})
		for _, name := range worldServices {
			s := zone.ServiceSpec{Namespace: namespace, Name: name, Ports: worldPorts, Selects: pick(t, true, false), Shared: pick(t, false, false, false, true)}
			switch pick(t, "headless", "clusterIP", "exposed", "alias", "none") {
			case "none":
				continue
			case "headless":
				s.Headless = true
			case "exposed":
				s.ExternalAddrs = addr()
				fallthrough
			case "clusterIP":
				s.ClusterIPs = addr()
			case "alias":
				s.ExternalName = target()
			}
			w.services = append(w.services, s)
			w.slices = append(w.slices, zone.SliceSpec{Namespace: namespace, Name: name, Service: name, Managed: pick(t, true, false),
				Groups: []zone.Group{{Ports: worldPorts, Endpoints: []zone.EndpointSpec{{Addr: addr()[0], Hostname: pick(t, "m", "")}}}}})
		}
	}
	return w
}

// without returns the world that lacks all that a tenant, or with none an unknown client, may not see.
// A shared Service keeps its Namespace, its slices, and the Pods that they lead to.
func (w world) without(tenant string) (own world) {
	visible := func(namespace string) bool {
		return slices.ContainsFunc(w.namespaces, func(ns zone.Namespace) bool {
			return ns.Name == namespace && (ns.Shared || ns.Tenant == "" || ns.Tenant == tenant)
		})
	}
	needed := map[string]bool{}
	for i, s := range w.services {
		if s.Shared || visible(s.Namespace) {
			own.services, own.slices = append(own.services, s), append(own.slices, w.slices[i])
			needed[s.Namespace], needed[s.Namespace+w.slices[i].Groups[0].Endpoints[0].Addr.String()] = true, true
		}
	}
	own.namespaces = slices.DeleteFunc(slices.Clone(w.namespaces), func(ns zone.Namespace) bool { return !visible(ns.Name) && !needed[ns.Name] })
	own.pods = slices.DeleteFunc(slices.Clone(w.pods), func(p zone.PodSpec) bool { return !visible(p.Namespace) && !needed[p.Namespace+p.Addrs[0].String()] })
	own.policies = slices.DeleteFunc(slices.Clone(w.policies), func(p zone.Policy) bool { return !visible(p.Namespace) })
	return own
}

func (w world) zone(t *rapid.T) *zone.Zone {
	z := zone.New()
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	z.ReplaceNamespaces(w.namespaces)
	z.ReplaceNamespacePolicies(w.policies)
	for i := range w.services {
		service, err := zone.NewService(w.services[i])
		must(err)
		slice, err := zone.NewSlice(w.slices[i])
		must(err)
		z.SetService(service)
		z.SetSlice(slice)
	}
	for _, spec := range w.pods {
		pod, err := zone.NewPod(spec)
		must(err)
		z.SetPod(pod)
	}
	z.MarkSynced()
	return z
}

func worldQuestions() []string {
	all := []string{
		"cluster.local NS", "ns.dns.cluster.local A", "in-addr.arpa NS", "out.test NS", "ns1.dns.out.test A", "0.96.10.in-addr.arpa PTR",
		"alias.test A", "alias.test SRV", "www.example.test A",
	}
	for _, addr := range worldAddrs {
		reverse, _ := dns.ReverseAddr(addr)
		all = append(all, reverse+" PTR", reverse+" TXT")
	}
	for _, ns := range worldNamespaces {
		all = append(all, ns+".svc.cluster.local A", ns+".pod.cluster.local A", ns+".out.test A", "10-244-0-1."+ns+".pod.cluster.local A",
			"10-244-0-1."+ns+".pod.cluster.local TXT", ns+".home.svc.cluster.local A")
		for _, service := range worldServices {
			name := service + "." + ns
			for _, qtype := range []string{"A", "AAAA", "SRV", "CNAME", "ANY"} {
				all = append(all, name+".svc.cluster.local "+qtype)
			}
			all = append(all, "m."+name+".svc.cluster.local A", "_tcp."+name+".svc.cluster.local SRV", "_p._tcp."+name+".svc.cluster.local SRV",
				name+".home.svc.cluster.local A", name+".short.test A", name+".out.test A", "_p._tcp."+name+".out.test SRV")
		}
	}
	return all
}

// wholeReply returns all of a reply but the serial, and the order within a section.
func wholeReply(t *rapid.T, s *testserver.CorefileServer, question string, client netip.Addr) string {
	query := cases.Query(question).SetEdns0(1232, false)
	query.Id = 1
	msg, _ := query.Pack()
	msg, _ = s.Query(t.Context(), msg, netip.AddrPortFrom(client, 1))
	var reply dns.Msg
	if err := reply.Unpack(msg); err != nil {
		t.Fatal(err)
	}
	for _, section := range [][]dns.RR{reply.Answer, reply.Ns, reply.Extra} {
		for _, rr := range section {
			if soa, ok := rr.(*dns.SOA); ok {
				soa.Serial = 0
			}
		}
		slices.SortFunc(section, func(a, b dns.RR) int { return strings.Compare(a.String(), b.String()) })
	}
	return fmt.Sprint(reply.String(), len(msg), " bytes")
}

func TestAReplyIsTheSameWhetherOrNotOtherTenantsExist(t *testing.T) {
	for name, value := range map[string]string{"rapid.seed": "8", "rapid.nofailfile": "true"} {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			_ = f.Value.Set(value) // a constant of the right type
		}
	}
	questions := worldQuestions()
	var servers [2]*testserver.CorefileServer
	for i := range servers {
		servers[i] = testserver.NewCorefileServer(t, server.Options{})
		servers[i].Flags = []string{"--tenancy", "enforce", "--pod-cidr", "10.244.0.0/16", "--ptr-allow", "198.51.100.0/24", "--query-log", "--query-log-filter", "hidden=true", "--query-log-rate", "100"}
		servers[i].Upstream.Handle(testdns.Zone(append(testserver.Outside, "1.2.0.192.in-addr.arpa. 60 PTR real.example.test.")...))
	}
	rapid.Check(t, func(t *rapid.T) {
		whole, client := drawWorld(t), netip.MustParseAddr(pick(t, "10.244.9.1", "10.244.9.1", "10.244.9.2", "172.16.0.1"))
		tenant := ""
		if client.String() == "10.244.9.1" {
			tenant, whole.pods = "us", append(whole.pods, zone.PodSpec{Namespace: "home", Name: "client", Addrs: []netip.Addr{client}})
		}
		corefile := fmt.Sprintf(worldCorefile, pick(t, "", "in-addr.arpa {\nheadless\nfallthrough in-addr.arpa\n}"), pick(t, "in-addr.arpa", "", "nothing.test"))
		pods, guard := pick(t, zone.PodsVerified, zone.PodsInsecure, zone.PodsDisabled, zone.PodsUnchecked), pick(t, ptr.Standard, ptr.Verified, ptr.Off)
		declaredOnly := pick(t, false, true) && pods != zone.PodsUnchecked // kube-dns has no selector
		for i, w := range []world{whole, whole.without(tenant)} {
			c, err := servers[i].LoadCorefile(corefile)
			if err != nil {
				t.Fatal(err)
			}
			cluster := c.Clusters()[0]
			cluster.Authority.Pods, cluster.Authority.Guard.Mode, cluster.Authority.DeclaredOnly = pods, guard, declaredOnly
			settings, _ := config.Find[*autopath.Settings](c.Blocks[0])
			settings.Search = []wire.Name{}
			if err := servers[i].Apply(c, map[config.Source]*zone.Zone{cluster.Source: w.zone(t)}); err != nil {
				t.Fatal(err)
			}
		}
		for _, question := range questions {
			if with, without := wholeReply(t, servers[0], question, client), wholeReply(t, servers[1], question, client); with != without {
				t.Fatalf("%s from %s, in %+v:\nwith the others: %s\nwithout: %s", question, client, whole, with, without)
			}
		}
	})
	if with, without := strings.Count(servers[0].Log.String(), `"hidden":true`), strings.Count(servers[1].Log.String(), `"hidden":true`); with <= without {
		t.Errorf("%v names were hidden with the other tenants, and %v without: the worlds do not differ", with, without)
	}
	if with, without := counts(t, servers[0]), counts(t, servers[1]); with != without {
		t.Errorf("the metrics tell the worlds apart:\nwith the others:\n%s\nwithout:\n%s", with, without)
	}
}

// counts returns the counters that queries move, as text. Those of the cache and the upstreams follow the clock too.
func counts(t *testing.T, s *testserver.CorefileServer) string {
	families, err := s.Registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	var text strings.Builder
	for _, family := range families {
		if !regexp.MustCompile(`^(muster_(tenancy|identity|query_log)|coredns_(dns_requests|autopath|acl|template))`).MatchString(family.GetName()) {
			continue
		}
		for _, m := range family.GetMetric() {
			fmt.Fprintln(&text, family.GetName(), m.GetCounter().GetValue())
		}
	}
	return text.String()
}
