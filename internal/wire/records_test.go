package wire

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"
)

func parseRRs(t testing.TB, lines ...string) (rrs []dns.RR) {
	t.Helper()
	for _, line := range lines {
		rr, err := dns.NewRR(line)
		if err != nil {
			t.Fatal(err)
		}
		rrs = append(rrs, rr)
	}
	return rrs
}

func startReply(name string, limit int) *Reply {
	q := &Query{Type: dns.TypeA, Class: dns.ClassINET}
	var spelled [MaxName]byte
	n, _ := dns.PackDomainName(name, spelled[:], 0, nil, false)
	q.SetName(spelled[:n])
	r := new(Reply)
	r.Reset(make([]byte, 0, limit), q, limit)
	return r
}

func unpack(t testing.TB, r *Reply) *dns.Msg {
	t.Helper()
	m := new(dns.Msg)
	if err := m.Unpack(r.Finish()); err != nil {
		t.Fatal(err)
	}
	return m
}

func texts(sections ...[]dns.RR) (lines []string) {
	for _, rr := range slices.Concat(sections...) {
		lines = append(lines, strings.Join(strings.Fields(rr.String()), " "))
	}
	return lines
}

func TestRecordsBehindACNAME(t *testing.T) {
	lines := []string{
		"www.example.test. 60 IN CNAME edge.cdn.test.",
		"edge.cdn.test. 20 IN MX 10 mail.cdn.test.",
		"cdn.test. 5 IN SOA ns.cdn.test. admin.example.test. 1 2 3 4 5",
		"mail.cdn.test. 9 IN A 192.0.2.1",
	}
	rrs := parseRRs(t, lines...)
	name := MustName("www.example.test")
	rs, err := Pack(name, rrs[:2], rrs[2:3], rrs[3:])
	if err != nil {
		t.Fatal(err)
	}
	r := startReply("Alias.shop.", MinUDP)
	owner, _ := r.AddTarget(Answer, Asked, dns.TypeCNAME, 30, []byte(name))
	r.AddRecords(&rs, owner, Render{})
	m := unpack(t, r)
	want := append([]string{"Alias.shop. 30 IN CNAME www.example.test."}, lines...)
	if got := texts(m.Answer, m.Ns, m.Extra); !slices.Equal(got, want) || len(m.Ns) != 1 || len(m.Extra) != 1 {
		t.Errorf("got %q\nwant %q", got, want)
	}
}

// RFC 2181 section 5.2.
func TestASetHasItsLeastTTL(t *testing.T) {
	const signature = " 13 2 60 20300101000000 20200101000000 1 test. AAAA"
	rrs := parseRRs(t, "a.test. 60 A 192.0.2.1", "a.test. 90 TXT x", "b.test. 70 A 192.0.2.1", "A.test. 20 A 192.0.2.2", "a.test. 30 A 192.0.2.3",
		"a.test. 20 RRSIG A"+signature, "a.test. 90 RRSIG TXT"+signature)
	rs, err := Pack(MustName("a.test"), rrs, nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	r := startReply("a.test.", MinUDP)
	r.AddRecords(&rs, Asked, Render{})
	var got []uint32
	for _, rr := range unpack(t, r).Answer {
		got = append(got, rr.Header().Ttl)
	}
	if want := []uint32{20, 90, 70, 20, 20, 20, 90}; !slices.Equal(got, want) || rrs[0].Header().Ttl != 60 {
		t.Errorf("got %v from %v, want %v", got, rrs, want)
	}
}

func TestRecordsFitEachClient(t *testing.T) {
	var lines []string
	for i := range 100 {
		lines = append(lines, fmt.Sprintf("BIG.test. 60 IN A 192.0.2.%d", i))
	}
	rs, err := Pack(MustName("big.test"), parseRRs(t, lines...), nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	seen := map[string]bool{}
	for client := range 200 {
		r := startReply("bIg.Test.", MinUDP)
		r.query.Client = netip.AddrFrom4([4]byte{10, 0, 0, byte(client)})
		r.AddRecords(&rs, Asked, Render{TTL: 7, SetTTL: true, Rotate: true})
		m := unpack(t, r)
		got := texts(m.Answer)
		slices.Sort(got)
		if !m.Truncated || len(slices.Compact(got)) != 30 || !strings.HasPrefix(got[0], "bIg.Test. 7 IN A") {
			t.Fatalf("got %v", m)
		}
		for _, line := range got {
			seen[line] = true
		}
	}
	if len(seen) != 100 {
		t.Errorf("truncated replies showed %d of 100 addresses", len(seen))
	}
}

// FuzzRecords takes any message as an upstream's: what is packed comes out as it went in, with one TTL for each set.
func FuzzRecords(f *testing.F) {
	seed := new(dns.Msg).SetQuestion("www.example.test.", dns.TypeA)
	seed.Compress = true
	seed.Answer = parseRRs(f, "www.example.test. CNAME a.test.", "a.test. A 192.0.2.1", "a.test. 5 A 192.0.2.2", "a.test. MX 1 b.test.")
	seed.Ns = parseRRs(f, "test. SOA ns.test. admin.test. 1 2 3 4 5", "test. NS ns.test.")
	msg, err := seed.Pack()
	if err != nil {
		f.Fatal(err)
	}
	f.Add(msg)
	f.Fuzz(func(t *testing.T, msg []byte) {
		var in dns.Msg
		if in.Unpack(msg) != nil {
			return
		}
		name := MustName("www.example.test")
		rs, err := Pack(name, in.Answer, in.Ns, nil)
		if err != nil {
			return
		}
		for _, section := range [][]dns.RR{in.Answer, in.Ns} {
			for _, a := range section {
				for _, b := range section {
					if a, b := a.Header(), b.Header(); a.Rrtype == b.Rrtype && a.Rrtype != dns.TypeRRSIG && a.Class == b.Class && strings.EqualFold(a.Name, b.Name) {
						a.Ttl = min(a.Ttl, b.Ttl)
					}
				}
			}
		}
		// The library cannot read back everything that it packs; it is the oracle where it can.
		plain := new(dns.Msg)
		for _, rr := range slices.Concat(in.Answer, in.Ns) {
			if t := rr.Header().Rrtype; t != dns.TypeOPT && t != dns.TypeTSIG {
				plain.Answer = append(plain.Answer, rr)
			}
		}
		r := startReply("alias.", MaxMessage)
		owner, _ := r.AddTarget(Answer, Asked, dns.TypeCNAME, 30, []byte(name))
		r.AddRecords(&rs, owner, Render{Rotate: true})
		if packed, err := plain.Pack(); err != nil || plain.Unpack(packed) != nil || r.Truncated() {
			return
		}
		out := unpack(t, r)
		got, want := texts(out.Answer[1:], out.Ns), texts(plain.Answer)
		for _, lines := range [][]string{got, want} {
			for i := range lines {
				lines[i] = strings.ToLower(lines[i])
			}
			slices.Sort(lines)
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %q\nwant %q", got, want)
		}
	})
}
