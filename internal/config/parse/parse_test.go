package parse_test

import (
	"net/netip"
	"testing"

	"musterdns.io/muster/internal/config/machine"
	"musterdns.io/muster/internal/config/parse"
)

func TestUpstreamsAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string]string{
		"192.0.2.1":                           "192.0.2.1:53",
		"DNS://192.0.2.1:5353":                "192.0.2.1:5353",
		"2001:db8::1":                         "[2001:db8::1]:53",
		"[2001:db8::1]":                       "[2001:db8::1]:53",
		"[fe80::1%eth0]:54":                   "[fe80::1%eth0]:54",
		"tls://192.0.2.1":                     "192.0.2.1:853 TLS ",
		"tls://192.0.2.1%dns.test:8853":       "192.0.2.1:8853 TLS dns.test",
		"tls://192.0.2.1:8853#dns.test":       "192.0.2.1:8853 TLS dns.test",
		"tls://[2001:db8::1%dns.test]:8853":   "[2001:db8::1]:8853 TLS dns.test",
		"tls://[2001:db8::1]:8853%dns.test":   "[2001:db8::1]:8853 TLS dns.test",
		"HTTPS://192.0.2.1":                   "192.0.2.1:443 TLS  HTTPS",
		"https://[2001:db8::1]:8443%dns.test": "[2001:db8::1]:8443 TLS dns.test HTTPS",
		"https://192.0.2.1/dns-query":         "error",
		"192.0.2.1:0":                         "error",
		"fe80::1%eth0]:54":                    "error",
		"192.0.2":                             "error",
		"tls://":                              "error",
		"/nowhere/resolv.conf":                "error",
	} {
		got := "error"
		if u, err := parse.Upstream(new(machine.Host), text, true); err == nil {
			if got = netip.AddrPortFrom(u.Addr, u.Port).String(); u.TLS {
				got += " TLS " + u.ServerName
			}
			if u.HTTPS {
				got += " HTTPS"
			}
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func TestSizes(t *testing.T) {
	for text, want := range map[string]int64{"32Mi": 32 << 20, "32MiB": 32 << 20, "32m": 32e6, "1Gi": 1 << 30, "100000": 100000, "12": 0, "1Ti": 0, "-1Mi": 0} {
		if got, _ := parse.Bytes(text); got != want {
			t.Errorf("%s: got %d", text, got)
		}
	}
}
