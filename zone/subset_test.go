package zone

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/test/cases"
	"musterdns.io/muster/internal/wire"
)

const bigName = "big.a.svc.cluster.local"

func askAs(a *Authority, client int, qtype uint16, limit int) *dns.Msg {
	var reply wire.Reply
	q := query(bigName, qtype)
	q.Client = netip.AddrFrom4([4]byte{10, 9, byte(client >> 8), byte(client)})
	reply.Reset(nil, q, limit)
	a.Answer(&reply, q.Name(), wire.Asked, qtype)
	m := new(dns.Msg)
	if err := m.Unpack(reply.Finish()); err != nil {
		panic(err)
	}
	return m
}

func recordsOf(m *dns.Msg) []string { return append(cases.Data(m.Answer), cases.Data(m.Extra)...) }

// inSlices serves endpoints as the Service big, in slices of a size.
func inSlices(endpoints []string, size int) *Authority {
	a := newAuthority()
	addHeadless(a.Zone, "a", "big")
	for some := range slices.Chunk(endpoints, size) {
		a.Zone.SetSlice(slice("a", fmt.Sprint("big-", a.Zone.Stats().Slices), "big", some...))
	}
	return a
}

func TestAClientKeepsItsSubset(t *testing.T) {
	for _, c := range []struct {
		name, endpoint, added string
		endpoints             int
		qtype                 uint16
		limit                 int
	}{
		{"A", "10.1.1.%d", "10.1.2.1", 40, dns.TypeA, 512},
		{"AAAA", "fd00::%d", "fd00::1:1", 40, dns.TypeAAAA, 512},
		{"SRV", "10.1.1.%d", "10.1.2.100", 40, dns.TypeSRV, 512},
		{"SRV of IPv6", "fd00::%d", "fd00::99", 40, dns.TypeSRV, 512},
		{"SRV with hostnames", "10.1.1.%[1]d=w-%[1]d", "10.1.2.1=w-999", 40, dns.TypeSRV, 512},
		{"SRV and a first hostname", "10.1.1.%d", "10.1.2.1=w", 40, dns.TypeSRV, 512},
		{"SRV and a second family", "10.1.1.%d", "fd00::1", 40, dns.TypeSRV, 512},
		{"glue", "10.1.1.%[1]d=w-%[1]d", "10.1.2.1=w-999", 20, dns.TypeSRV, 1232},
	} {
		t.Run(c.name, func(t *testing.T) {
			var endpoints []string
			for i := range c.endpoints {
				endpoints = append(endpoints, fmt.Sprintf(c.endpoint, 100+i))
			}
			one, grown := inSlices(endpoints, 100), inSlices(append(slices.Clone(endpoints), c.added), 100)
			slices.Reverse(endpoints)
			other := inSlices(endpoints, 7)

			covered := map[string]bool{}
			for client := range 200 {
				reply, firsts := askAs(one, client, c.qtype, c.limit), map[string]bool{}
				want := recordsOf(reply)
				for range 20 {
					again := askAs(other, client, c.qtype, c.limit)
					if got := recordsOf(again); !reply.Truncated || !slices.Equal(got, want) {
						t.Fatalf("client %d got %q, and then %q", client, want, got)
					}
					firsts[again.Answer[0].String()] = true
				}
				if len(firsts) < 2 {
					t.Errorf("client %d always gets %v first", client, firsts)
				}
				// An SRV takes the room of up to four glue records.
				after, most := recordsOf(askAs(grown, client, c.qtype, c.limit)), 1+4*min(len(reply.Extra), 1)
				if lost := slices.DeleteFunc(want, func(r string) bool { return slices.Contains(after, r) }); len(lost) > most {
					t.Errorf("one more endpoint costs client %d %q", client, lost)
				}
				for _, record := range cases.Data(reply.Answer) {
					covered[record] = true
				}
			}
			if len(covered) != c.endpoints {
				t.Errorf("all clients together see %d of %d endpoints", len(covered), c.endpoints)
			}
		})
	}
}

func TestSubsetsShareTheEndpoints(t *testing.T) {
	a := newAuthority()
	addBig(a.Zone, 100)
	shown := map[string]int{}
	for client := range 2000 {
		for _, record := range recordsOf(askAs(a, client, dns.TypeA, 512)) {
			shown[record]++
		}
	}
	for record, n := range shown { // 580 on average; the gaps on the ring give a deviation of 90
		if len(shown) != 100 || n < 580/2 || n > 580*2 {
			t.Fatalf("%d clients see %s, and %d addresses are seen", n, record, len(shown))
		}
	}
}

func TestACutAllocatesNothing(t *testing.T) {
	a := newAuthority()
	addBig(a.Zone, 1000)
	var reply wire.Reply
	buf := make([]byte, wire.MaxMessage)
	for _, qtype := range []uint16{dns.TypeA, dns.TypeSRV} {
		for _, limit := range []int{512, wire.MaxMessage} {
			q := query(bigName, qtype)
			if allocs := testing.AllocsPerRun(10, func() {
				reply.Reset(buf, q, limit)
				a.Answer(&reply, q.Name(), wire.Asked, qtype)
			}); allocs > 0 {
				t.Errorf("%s in %d bytes allocates %v times", dns.Type(qtype), limit, allocs)
			}
		}
	}
}

func TestLabelsThatShareAHashKeepTheirOwnAddresses(t *testing.T) {
	check(t, inSlices([]string{"10.1.0.1=fd00--1", "10.1.0.2=fd00--01", "10.1.0.3=fd00--01", "10.1.0.4=fd00--001"}, 100), `
		fd00--1.big.a.svc.cluster.local A => NOERROR | A 10.1.0.1
		fd00--01.big.a.svc.cluster.local A => NOERROR | A 10.1.0.2 | A 10.1.0.3
		fd00--0001.big.a.svc.cluster.local A => NXDOMAIN`)
}
