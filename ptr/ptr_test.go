package ptr

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/wire"
)

// reverse parses a name, or the reverse name of an address.
func reverse(t *testing.T, text string) Name {
	t.Helper()
	if name, err := dns.ReverseAddr(text); err == nil {
		text = name
	}
	name, ok := Parse([]byte(wire.MustName(text)))
	if !ok {
		t.Fatalf("%s is not a reverse name", text)
	}
	return name
}

func TestParse(t *testing.T) {
	for _, c := range []struct {
		name, prefix string
		exact        bool
	}{
		{"10.96.0.1", "10.96.0.1/32", true},
		{"fd00:10::a1", "fd00:10::a1/128", true},
		{"in-addr.arpa", "0.0.0.0/0", true},
		{"96.10.in-addr.arpa", "10.96.0.0/16", true},
		{"0.d.f.ip6.arpa", "fd00::/12", true},
		{"5.1.0.96.10.in-addr.arpa", "10.96.0.1/32", false},
		{"1.00.96.10.in-addr.arpa", "10.96.0.0/16", false},
		{"256.0.96.10.in-addr.arpa", "10.96.0.0/24", false},
		{"1.0/26.0.96.10.in-addr.arpa", "10.96.0.0/24", false},
		{"00.d.f.ip6.arpa", "fd00::/8", false},
	} {
		if got := reverse(t, c.name); got.Prefix.String() != c.prefix || got.Exact != c.exact {
			t.Errorf("%s: got %s, exact %v", c.name, got.Prefix, got.Exact)
		}
	}
	for _, text := range []string{".", "arpa", "home.arpa", "1.in-addr.arpa.example", `x\007in-addr.arpa`} {
		if _, ok := Parse([]byte(wire.MustName(text))); ok {
			t.Errorf("%s is taken for a reverse name", text)
		}
	}
}

func TestClasslessZones(t *testing.T) {
	const v6 = "0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.6.9.0.0.0.1.0.0.0.0.d.f.ip6.arpa."
	for _, c := range []struct{ within, name, zone string }{
		{"10.96.0.0/12", "10.96.0.0", "96.10.in-addr.arpa."},
		{"10.96.0.0/12", "10.111.255.255", "111.10.in-addr.arpa."},
		{"10.96.0.0/12", "100.10.in-addr.arpa", "100.10.in-addr.arpa."},
		{"10.96.0.0/12", "x.3.100.10.in-addr.arpa", "100.10.in-addr.arpa."},
		{"10.96.0.0/12", "10.112.0.0", ""},
		{"10.96.0.0/12", "10.95.255.255", ""},
		{"10.96.0.0/12", "10.in-addr.arpa", ""},
		{"10.0.4.0/22", "10.0.7.9", "7.0.10.in-addr.arpa."},
		{"10.0.4.0/22", "10.0.8.0", ""},
		{"10.0.4.0/22", "0.10.in-addr.arpa", ""},
		{"10.0.0.64/26", "10.0.0.127", "0.0.10.in-addr.arpa."},
		{"10.0.0.64/26", "0.0.10.in-addr.arpa", "0.0.10.in-addr.arpa."},
		{"10.0.0.64/26", "10.0.0.63", ""},
		{"10.0.0.64/26", "10.0.0.128", ""},
		{"10.0.0.64/26", "x.0.0.10.in-addr.arpa", ""},
		{"10.0.0.7/32", "10.0.0.7", "0.0.10.in-addr.arpa."},
		{"fd00:10:96::/108", "fd00:10:96::f:ffff", v6},
		{"fd00:10:96::/108", "fd00:10:96::10:0", ""},
		{"fd00:10:96::/110", "fd00:10:96::3:1", "3." + v6},
		{"fd00:10:96::/110", "fd00:10:96::4:1", ""},
		{"0.0.0.0/0", "fd00::1", ""},
	} {
		name, got := reverse(t, c.name), ""
		if bits := (Ranges{netip.MustParsePrefix(c.within)}).Zone(name); bits >= 0 {
			got = wire.Name(name.Zone(bits)).String()
		}
		if got != c.zone {
			t.Errorf("%s with range %s: got zone %q, want %q", c.name, c.within, got, c.zone)
		}
	}
}

func TestDashed(t *testing.T) {
	for addr, want := range map[string]string{"10.1.2.3": "10-1-2-3", "5678:abcd::1": "5678-abcd--1", "fd00::": "fd00--0", "::1": "--1"} {
		if got := string(AppendDashed(nil, netip.MustParseAddr(addr))); got != want {
			t.Errorf("%s: got %s, want %s", addr, got, want)
		}
	}
}

// FuzzParseDashed holds the parser to netip's.
func FuzzParseDashed(f *testing.F) {
	for _, seed := range []string{"10-1-2-3", "010-1-2-3", "1-2-3", "1-2-3-256", "fd00--1", "a--b-c", "--", "---", "1-2-3-4-5-6-7-8", "1-2-3-4--5-6-7-8", "1--2--3", "--ffff-a00-1", "-1", "1-", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, label string) {
		label = strings.ToLower(label)
		var want netip.Addr
		if !strings.ContainsAny(label, ".:%") {
			for _, separator := range []string{".", ":"} {
				if addr, err := netip.ParseAddr(strings.ReplaceAll(label, "-", separator)); err == nil {
					want = addr.Unmap()
				}
			}
		}
		if got, ok := ParseDashed([]byte(label)); got != want || ok != want.IsValid() {
			t.Errorf("%q: got %v, want %v", label, got, want)
		}
	})
}

// FuzzParse checks that a name that is taken for an address is that address's only spelling.
func FuzzParse(f *testing.F) {
	f.Add("1.0.96.10.in-addr.arpa")
	f.Add(strings.Repeat("a.", 32) + "ip6.arpa")
	f.Fuzz(func(t *testing.T, text string) {
		name, err := wire.ParseName(text)
		if err != nil {
			return
		}
		parsed, ok := Parse([]byte(name))
		if addr, whole := parsed.Addr(); ok && whole && !addr.Is4In6() {
			if want, _ := dns.ReverseAddr(addr.String()); name.String() != want {
				t.Errorf("%s is taken for %s", name, addr)
			}
		}
	})
}
