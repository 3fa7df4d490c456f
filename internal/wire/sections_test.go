package wire

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/miekg/dns"
)

func sectionsOf(t testing.TB, answer []dns.RR) Sections {
	t.Helper()
	sections, err := SectionsOf(answer, nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	return sections
}

// The library is the oracle: it must read the same records from the reply, and must not pack them any smaller.
func TestSectionsGoInAndComeOutAsTheyWere(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	names := []string{"a.test.", "b.a.test.", "c.b.a.test.", "other.", ".", `x\.y.other.`}
	forms := []string{
		"CNAME %s", "NS %s", "PTR %s", "DNAME %s", "MX 1 %s", "SRV 1 2 3 %s", "SOA %s admin.other. 1 2 3 4 5", `NAPTR 1 2 "a" "b" "" %s`,
		"TXT %s", "A 192.0.2.1 ; %s", "AAAA ::1 ; %s",
	}
	pick := func(from []string) string { return from[random.IntN(len(from))] }
	for range 500 {
		var rrs [3][]dns.RR
		for s := range rrs {
			for range random.IntN(5) {
				rrs[s] = append(rrs[s], parseRRs(t, pick(names)+" 60 "+fmt.Sprintf(pick(forms), pick(names)))...)
			}
		}
		sections, err := SectionsOf(rrs[0], rrs[1], rrs[2])
		if err != nil {
			t.Fatal(err)
		}
		r := startReply("a.test.", MaxMessage)
		if err := r.AddSections(&sections, MustName("a.test"), Asked, false); err != nil {
			t.Fatal(err)
		}
		m := unpack(t, r)
		m.Compress = true
		if got, want := texts(m.Answer, m.Ns, m.Extra), texts(rrs[:]...); !slices.Equal(got, want) || len(r.Finish()) > m.Len() {
			t.Fatalf("got %q in %d bytes, want %q in %d", got, len(r.Finish()), want, m.Len())
		}
		again, err := r.Sections()
		for s := range again {
			if err != nil || !slices.Equal(again[s], sections[s]) {
				t.Fatalf("got %v and %v, want %v", again, err, sections)
			}
		}
	}
}

func TestManyNamesAreCompressedAndEachSetGetsItsLeastTTL(t *testing.T) {
	for _, sets := range []int{2, 50} {
		var given, want []dns.RR
		for i := range 2 * sets {
			line := fmt.Sprintf("n%d.a.test. %%d TXT x", i%sets)
			given, want = append(given, parseRRs(t, fmt.Sprintf(line, 500-i))...), append(want, parseRRs(t, fmt.Sprintf(line, 500-sets-i%sets))...)
		}
		sections, r := sectionsOf(t, given), startReply("a.test.", MaxMessage)
		if err := r.AddSections(&sections, MustName("a.test"), Asked, false); err != nil {
			t.Fatal(err)
		}
		m := unpack(t, r)
		if m.Compress = true; !slices.Equal(texts(m.Answer), texts(want)) || len(r.Finish()) > m.Len() {
			t.Errorf("got %q in %d bytes, want %q in %d", texts(m.Answer), len(r.Finish()), texts(want), m.Len())
		}
	}
}

func TestATargetIsReplacedWhereverItsTypeHasIt(t *testing.T) {
	for _, form := range []string{"CNAME %s", "MX 1 %s", "SRV 1 2 3 %s", "SOA %s admin.test. 1 2 3 4 5", `NAPTR 1 2 "a" "bc" "" %s`, "TXT old.test.%.0s"} {
		record := func(target string) []Record {
			return sectionsOf(t, parseRRs(t, "a.test. 60 "+fmt.Sprintf(form, target)))[Answer]
		}
		got := record("old.test.")
		got[0].SetTarget(new(Arena), MustName("a.longer.test"))
		if want := record("a.longer.test."); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %v, want %v", form, got, want)
		}
	}
}

func TestARecordWithoutItsNameIsAnError(t *testing.T) {
	for _, data := range []string{"", "\x00", "\x00\x01", "\x00\x01\x03ab", "\x00\x01\xc0\x0c"} {
		sections := Sections{Answer: {{Owner: Root, Type: dns.TypeMX, Class: dns.ClassINET, Data: data}}}
		if err := startReply("a.test.", MinUDP).AddSections(&sections, Root, Asked, false); err == nil {
			t.Errorf("%q was added", data)
		}
	}
}
