package file

import (
	"crypto/ed25519"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/test/testdns"
	"musterdns.io/muster/internal/test/testmuster"
	"musterdns.io/muster/internal/wire"
)

func TestSharedGlueIsNotKeptForEachName(t *testing.T) {
	const names, addresses = 200, 200
	r := mustOpen(t, newStore(1<<20), zoneFor(t, soaLine+testmuster.Numbered(addresses, "mail 60 A %[2]s\n")+testmuster.Numbered(names, "n%[1]d 60 MX 1 mail\n")))
	for i := range names {
		if m := ask(t, r, fmt.Sprintf("n%d.test", i), dns.TypeMX); len(m.Extra) != addresses {
			t.Fatalf("n%d has %d addresses as glue", i, len(m.Extra))
		}
	}
	kept, z := 0, r.Current()
	for i := range z.packed {
		if packed := z.packed[i].Load(); packed != nil {
			kept += packed.Size()
		}
	}
	if kept > names*(maxKeptExtra+100) {
		t.Errorf("%d bytes are kept", kept)
	}
}

func TestANameExistsIfItCoversOneWithRecords(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	labels := []string{"a", "ab", `\001a`, `a\000`, `a\000a`, `\001\001`, `\000`}
	name := func() (text string) {
		for range 1 + random.IntN(3) {
			text += labels[random.IntN(len(labels))] + "."
		}
		return text + "test."
	}
	for range 50 {
		names, text := []string{}, soaLine
		for range random.IntN(20) {
			names = append(names, name())
			text += names[len(names)-1] + " 60 A 192.0.2.1\n"
		}
		r := mustOpen(t, newStore(1<<20), zoneFor(t, text))
		for range 50 {
			asked := name()
			top := wire.MustName(asked)
			exists := slices.ContainsFunc(names, func(below string) bool { return top.Covers([]byte(wire.MustName(below))) })
			if m := ask(t, r, asked, dns.TypeA); (m.Rcode == dns.RcodeSuccess) != exists || (len(m.Answer) == 1) != slices.Contains(names, asked) {
				t.Fatalf("%s gives %v, in:\n%s", asked, m, text)
			}
			if back := nameOfKey(appendKey(nil, []byte(top))); back != top {
				t.Fatalf("the key of %s is that of %s", top, back)
			}
		}
	}
}

// RFC 4035 section 3.1.
func TestSignedZonesAreServedWithSignaturesAndProofs(t *testing.T) {
	key := &dns.DNSKEY{Hdr: dns.RR_Header{Name: "test.", Rrtype: dns.TypeDNSKEY, Class: dns.ClassINET}, Flags: 257, Protocol: 3, Algorithm: dns.ED25519}
	private := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	key.PublicKey = base64.StdEncoding.EncodeToString(private[ed25519.SeedSize:])
	text := "child 60 NS ns.child\nns.child 60 A 192.0.2.3\n"
	for _, rr := range testdns.RRs(
		"test. 60 SOA ns.test. admin.test. 1 1 1 1 30", "test. 60 NS www.test.", "test. 30 NSEC alias.test. NS SOA RRSIG NSEC",
		"alias.test. 60 CNAME www.test.", "alias.test. 30 NSEC child.test. CNAME RRSIG NSEC",
		"child.test. 30 NSEC *.wild.test. NS RRSIG NSEC",
		"*.wild.test. 60 A 192.0.2.2", "*.wild.test. 30 NSEC www.test. A RRSIG NSEC",
		"www.test. 60 A 192.0.2.1", "www.test. 30 NSEC test. A RRSIG NSEC",
	) {
		sig := &dns.RRSIG{Hdr: dns.RR_Header{Ttl: rr.Header().Ttl}, Algorithm: key.Algorithm, KeyTag: key.KeyTag(), SignerName: "test."}
		if err := sig.Sign(private, []dns.RR{rr}); err != nil {
			t.Fatal(err)
		}
		text += rr.String() + "\n" + sig.String() + "\n"
	}
	r := mustOpen(t, newStore(1<<20), zoneFor(t, text))
	// A + follows each record whose signature is there and holds.
	for question, want := range map[string]string{
		"www.test A":        "www.test. A+ test. NS+",
		"test NS":           "test. NS+ www.test. A+",
		"alias.test A":      "alias.test. CNAME+",
		"www.test TXT":      "test. SOA+ www.test. NSEC+",
		"no.test A":         "test. SOA+ child.test. NSEC+ test. NSEC+",
		"x.wild.test A":     "x.wild.test. A+ test. NS+ *.wild.test. NSEC+",
		"x.wild.test TXT":   "test. SOA+ *.wild.test. NSEC+",
		"wild.test A":       "test. SOA+ child.test. NSEC+",
		"deep.child.test A": "child.test. NS child.test. NSEC+ ns.child.test. A",
	} {
		name, qtype, _ := strings.Cut(question, " ")
		m, got := ask(t, r, name, dns.StringToType[qtype]), ""
		records := slices.Concat(m.Answer, m.Ns, m.Extra)
		for i, rr := range records {
			if sig, ok := rr.(*dns.RRSIG); !ok {
				got += fmt.Sprint(" ", rr.Header().Name, " ", dns.Type(rr.Header().Rrtype))
			} else if err := sig.Verify(key, records[i-1:i]); err != nil {
				got += err.Error()
			} else {
				got += "+"
			}
		}
		if got != " "+want {
			t.Errorf("%s gives%s, want %s", question, got, want)
		}
	}
}
