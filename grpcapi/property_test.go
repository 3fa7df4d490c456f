package grpcapi_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/ptr"
	"musterdns.io/muster/zone"
)

// history writes random changes to a zone, and keeps a naive copy that knows what Watch should say.
type history struct {
	*rig
	rand     *rand.Rand
	services map[string]zone.ServiceSpec
	slices   map[string]historySlice
}

type historySlice struct {
	service string
	zone.Group
}

var historyPorts = [][]zone.Port{nil, {{Number: 80}}, {{Name: "sql", Number: 5432}}, {{Name: "sql", Number: 1}, {Name: "web", Number: 2}}}

func (h *history) change() {
	pick := func(from ...string) string { return from[h.rand.IntN(len(from))] }
	service, name, ports := pick("a", "b", "c"), pick("s1", "s2", "s3", "s4", "s5"), historyPorts[h.rand.IntN(len(historyPorts))]
	spec, slice := zone.ServiceSpec{Name: service}, h.slices[name]
	switch op := h.rand.IntN(40); {
	case op == 0:
		delete(h.services, service)
		h.zone.DeleteService("shop", service)
		return
	case op == 1:
		delete(h.slices, name)
		h.zone.DeleteSlice("shop", name)
		return
	case op == 2:
		spec.ExternalName = pick("x.example", "y.example")
	case op == 3:
		spec.ClusterIPs, spec.Ports = []netip.Addr{netip.MustParseAddr(pick("10.96.0.1", "fd00::1"))}, ports
	case op < 10:
		spec.Headless = true
	default:
		if op < 13 || slice.service == "" {
			slice.service, slice.Ports = service, ports
		}
		slice.Endpoints = slices.DeleteFunc(slice.Endpoints, func(zone.EndpointSpec) bool { return h.rand.IntN(10) == 0 })
		for range h.rand.IntN(4) {
			addr := netip.MustParseAddr(fmt.Sprint(pick("10.0.0.", "fd01::"), 1+h.rand.IntN(9)))
			slice.Endpoints = append(slice.Endpoints, zone.EndpointSpec{Addr: addr, Hostname: pick("", "", "m0", "m1"), Zone: pick("", "east", "west")})
		}
		h.slices[name] = slice
		h.slice(slice.service, name, slice.Ports, slice.Endpoints...)
		return
	}
	h.services[service] = spec
	h.service(spec)
}

// want returns the stateText of a Service, or of a name below it.
func (h *history) want(service, below string) string {
	spec, exists := h.services[service]
	if !exists || spec.ExternalName != "" && below != "" {
		return "MISSING"
	} else if spec.ExternalName != "" {
		return "ALIAS " + spec.ExternalName + "."
	}
	kind, groups, isPort := "HEADLESS", []zone.Group(nil), strings.HasPrefix(below, "_")
	for _, s := range h.slices {
		if s.service == service {
			groups = append(groups, s.Group)
		}
	}
	if !spec.Headless && (below == "" || isPort) {
		kind, groups = "CLUSTER_IP", []zone.Group{{Ports: spec.Ports, Endpoints: []zone.EndpointSpec{{Addr: spec.ClusterIPs[0]}}}}
	}
	zones, ports := map[string]string{}, map[string][]string{}
	for _, g := range groups {
		var offered []string
		for _, p := range g.Ports {
			if !isPort || below == "_"+p.Name+"._tcp." {
				offered = append(offered, fmt.Sprint(p.Name, ":", p.Number))
			}
		}
		for _, m := range g.Endpoints {
			named := below == m.Hostname+"." || m.Hostname == "" && below == string(ptr.AppendDashed(nil, m.Addr))+"."
			if id := m.Addr.String() + "/" + m.Hostname; below == "" || named || isPort && len(offered) > 0 {
				zones[id], ports[id] = max(zones[id], m.Zone), append(ports[id], offered...)
			}
		}
	}
	if len(zones) == 0 {
		return "MISSING"
	}
	var words []string
	for id := range zones {
		slices.Sort(ports[id])
		words = append(words, id+"/"+zones[id]+"/"+strings.Join(slices.Compact(ports[id]), ","))
	}
	slices.Sort(words)
	return kind + " " + strings.Join(words, " ")
}

// wants returns what each name should be known as, having checked that DNS has the same addresses.
func (h *history) wants() map[string]string {
	wants := map[string]string{}
	for _, service := range []string{"a", "b", "c"} {
		for _, below := range []string{"", "m0.", "10-0-0-1.", "_sql._tcp."} {
			name := below + service + ".shop.svc.cluster.local"
			wants[name] = h.want(service, below)
			cluster, _ := h.dns.Locate(wire.MustName(name), netip.IPv6Loopback())
			inDNS, _ := cluster.Addrs(wire.MustName(name))
			var inModel []netip.Addr
			for word := range strings.FieldsSeq(wants[name]) {
				if addr, _, ok := strings.Cut(word, "/"); ok {
					inModel = append(inModel, netip.MustParseAddr(addr))
				}
			}
			slices.SortFunc(inDNS, netip.Addr.Compare)
			if slices.SortFunc(inModel, netip.Addr.Compare); !slices.Equal(inDNS, slices.Compact(inModel)) {
				h.t.Fatalf("%s has %v in DNS, and is %q in the model", name, inDNS, wants[name])
			}
		}
	}
	return wants
}

func TestReadersEndOnTheZonesState(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			h := &history{newRig(t, nil), rand.New(rand.NewPCG(seed, 6)), map[string]zone.ServiceSpec{}, map[string]historySlice{}}
			h.scale("ballast", 0, 6000)
			h.zone.MarkSynced()
			names := slices.Collect(maps.Keys(h.wants()))
			quick, slow := h.watch(h.dial(), names...), h.watch(h.dial(smallWindow), names...)
			catchUp := func(w *watchReader) {
				for wants := h.wants(); slices.ContainsFunc(names, func(name string) bool { return w.known[name] != wants[name] }); {
					w.next()
				}
			}
			for range 8 {
				slow.subscribe("ballast.shop") // which fills its window, so that the server's sends wait
				for range 1 + h.rand.IntN(30) {
					for range 1 + h.rand.IntN(3) {
						h.change()
					}
					if h.rand.IntN(30) == 0 {
						h.configure()
					}
					catchUp(quick)
				}
				catchUp(slow)
			}
		})
	}
}
