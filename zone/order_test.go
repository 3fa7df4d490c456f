package zone

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/wire"
)

// Replicas and agents get the same objects in different orders.
func TestTheOrderOfRecordsDoesNotDependOnThatOfEvents(t *testing.T) {
	own, outside := netip.MustParseAddr("10.1.0.1"), &External{Zones: []wire.Name{wire.MustName("out.test"), wire.MustName("in-addr.arpa")}, Apex: "dns"}
	answers := func(order ...byte) (all []string) {
		a := newAuthority()
		a.Own = []netip.Addr{own}
		addHeadless(a.Zone, "shop", "db")
		for _, n := range order {
			name, port := fmt.Sprint("s", n), []Port{{"dns", "UDP", 53}}
			a.Zone.SetService(must(NewService(ServiceSpec{
				Namespace: "shop", Name: name, Selects: true, Ports: port,
				ClusterIPs: []netip.Addr{netip.AddrFrom4([4]byte{10, 96, 0, n})}, ExternalAddrs: addrs("192.0.2.1"),
			})))
			a.Zone.SetSlice(must(NewSlice(SliceSpec{
				Namespace: "shop", Name: name, Service: name, Managed: true, Groups: []Group{{Endpoints: []EndpointSpec{{Addr: own}}}},
			})))
			group := Group{Ports: []Port{{Number: uint16(n)}}, Endpoints: []EndpointSpec{{Addr: addrPool[1]}}}
			a.Zone.SetSlice(must(NewSlice(SliceSpec{Namespace: "shop", Name: "db-" + name, Service: "db", Groups: []Group{group}})))
		}
		nameServer, _ := ask(a, "ns.dns.cluster.local.", dns.TypeA, wire.MaxMessage)
		db := a.Zone.service("\x02db\x04shop") // an SRV answer begins at random, and is cut in this order
		for _, r := range db.byLabel() {
			all = append(all, string(db.endpoint(r).ports()))
		}
		var reply wire.Reply
		var shared dns.Msg
		q := query("1.2.0.192.in-addr.arpa.", dns.TypePTR)
		reply.Reset(nil, q, wire.MaxMessage)
		a.AnswerExternal(outside, nil, &reply, q.Name(), wire.Asked, q.Type)
		if err := shared.Unpack(reply.Finish()); err != nil {
			t.Fatal(err)
		}
		for _, rr := range slices.Concat(nameServer.Answer, shared.Answer) {
			all = append(all, rr.String())
		}
		return all
	}
	if want, got := answers(1, 2, 3), answers(3, 1, 2); len(want) != 9 || !slices.Equal(got, want) {
		t.Errorf("one order gives\n%q\nand another\n%q", want, got)
	}
}

// So many keys share the part of their hashes that is sorted.
func TestSlicesAreGroupedByTheirKeysAndNotTheirHashes(t *testing.T) {
	const keys = 300_000
	all := make([]*Slice, 2*keys)
	for i := range all {
		all[i] = &Slice{unready: uint32(i)}
	}
	groups := 0
	for group := range groupBy(all, func(s *Slice) uint32 { return s.unready % keys }) {
		if groups++; len(group) != 2 || group[0].unready+keys != group[1].unready {
			t.Fatalf("a group has %d slices, of which the first is %d", len(group), group[0].unready)
		}
	}
	if groups != keys {
		t.Errorf("there are %d groups", groups)
	}
}
