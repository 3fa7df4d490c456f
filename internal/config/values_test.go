package config

import (
	"fmt"
	"net/netip"
	"testing"
)

func TestUpstreamsAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string]string{
		"192.0.2.1":                         "192.0.2.1:53",
		"DNS://192.0.2.1:5353":              "192.0.2.1:5353",
		"2001:db8::1":                       "[2001:db8::1]:53",
		"[2001:db8::1]":                     "[2001:db8::1]:53",
		"[fe80::1%eth0]:54":                 "[fe80::1%eth0]:54",
		"tls://192.0.2.1":                   "192.0.2.1:853 TLS ",
		"tls://192.0.2.1%dns.test:8853":     "192.0.2.1:8853 TLS dns.test",
		"tls://192.0.2.1:8853#dns.test":     "192.0.2.1:8853 TLS dns.test",
		"tls://[2001:db8::1%dns.test]:8853": "[2001:db8::1]:8853 TLS dns.test",
		"tls://[2001:db8::1]:8853%dns.test": "[2001:db8::1]:8853 TLS dns.test",
		"192.0.2.1:0":                       "error",
		"192.0.2":                           "error",
		"tls://":                            "error",
		"/nowhere/resolv.conf":              "error",
	} {
		got := "error"
		if u, err := parseUpstream(text, true); err == nil {
			if got = netip.AddrPortFrom(u.Addr, u.Port).String(); u.TLS {
				got += " TLS " + u.ServerName
			}
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func TestSizes(t *testing.T) {
	for text, want := range map[string]int64{"32Mi": 32 << 20, "32MiB": 32 << 20, "32m": 32e6, "1Gi": 1 << 30, "100000": 100000, "12": 0, "1Ti": 0, "-1Mi": 0} {
		if got, _ := parseBytes(text); got != want {
			t.Errorf("%s: got %d", text, got)
		}
	}
}

func TestStubDomainsInOneVariable(t *testing.T) {
	c, err := loadKubeDNS("", map[string]string{"MUSTER_STUB_DOMAIN": "corp.test=192.0.2.1, 192.0.2.2;lab.corp.test=192.0.2.3"})
	if err != nil {
		t.Fatal(err)
	}
	got := ""
	for _, forward := range c.Blocks[0].Forwards {
		got += fmt.Sprintf("%s has %d; ", forward.From, len(forward.Upstreams))
	}
	if got != "lab.corp.test. has 1; corp.test. has 2; " {
		t.Errorf("got %s", got)
	}
}

// FuzzFlagValues wants a Config or an error from any value, and never a panic.
func FuzzFlagValues(f *testing.F) {
	names := []string{"listen", "domain", "ttl", "upstream", "stub-domain", "cache-size", "serve-stale", "pod-cidr", "http", "reserved-namespaces"}
	f.Add(uint8(3), "tls://[::1%a]:1")
	f.Add(uint8(4), "a=::1;b=")
	f.Fuzz(func(t *testing.T, which uint8, value string) {
		flags, err := ParseFlags([]string{"--" + names[int(which)%len(names)], value}, func(string) (string, bool) { return "", false })
		if err != nil {
			return
		}
		if c, err := flags.Load(); err == nil && len(c.Blocks[0].Listen) == 0 {
			t.Error("the Config listens nowhere")
		}
	})
}
