package forward

import (
	"testing"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/test/testdns"
)

func TestRealUpstreams(t *testing.T) {
	records := append(testdns.Addresses("big.test.", 60, 180), www+" 300 A 192.0.2.1")
	dnsmasq, unbound := testdns.Dnsmasq(t, append(records, "alias.test. 60 CNAME "+www)...), testdns.Unbound(t, records...)
	secure := testdns.At(unbound.TLSAddr)
	secure.TLS = true
	for name, c := range map[string]struct {
		upstream      config.Upstream
		tcp, soa, get bool
	}{
		"dnsmasq":          {upstream: testdns.At(dnsmasq.Addr)},
		"dnsmasq over TCP": {upstream: testdns.At(dnsmasq.Addr), tcp: true},
		"Unbound":          {upstream: testdns.At(unbound.Addr), soa: true},
		"Unbound over TCP": {upstream: testdns.At(unbound.Addr), tcp: true, soa: true},
		"Unbound over TLS": {upstream: secure, soa: true},
		"Unbound by POST":  {upstream: testdns.OverHTTPS(unbound.HTTPSAddr), soa: true},
		"Unbound by GET":   {upstream: testdns.OverHTTPS(unbound.HTTPSAddr), soa: true, get: true},
	} {
		t.Run(name, func(t *testing.T) {
			spec := ordered()
			spec.Upstreams, spec.ForceTCP, spec.TLS.CAFile = []config.Upstream{c.upstream}, c.tcp, unbound.CAFile
			spec.HTTPSGet = c.get
			g := newRig(t, Options{Stagger: longStagger}).group(spec, caching())
			equal(t, "TTL", g.expect(www, "NOERROR 192.0.2.1").TTL, 300)
			g.expect(www, "NOERROR 192.0.2.1 cached")
			equal(t, "addresses", len(render(t, "big.test.", g.ask("big.test.")).Answer), 180)
			equal(t, "AAAA", g.resolve(question(www, dns.TypeAAAA)).Rcode, dns.RcodeSuccess)
			if c.soa {
				g.expect("gone.test.", "NXDOMAIN SOA")
				g.expect("gone.test.", "NXDOMAIN SOA cached")
			} else {
				g.expect("gone.test.", "NXDOMAIN")
				g.expect("gone.test.", "NXDOMAIN")
				g.expect("alias.test.", "NOERROR CNAME 192.0.2.1")
			}
			if !c.tcp && !c.upstream.TLS {
				return
			}
			// dnsmasq serves 20 connections and closes each after 100 queries, and Unbound serves 10.
			var burst []*Pending
			for i := range 500 {
				_, pending := g.start(numbered(i), pod)
				burst = append(burst, pending)
			}
			for _, pending := range burst {
				result := pending.Wait(t.Context())
				equal(t, "error", result.Err, nil)
				equal(t, "code", result.Rcode, dns.RcodeNameError)
			}
		})
	}

	// The first one has forked for TCP, and its children may keep the UDP port open after it has gone.
	dnsmasq = testdns.Dnsmasq(t, records...)
	spec := ordered()
	spec.Upstreams = []config.Upstream{testdns.At(dnsmasq.Addr), testdns.At(unbound.Addr)}
	g := newRig(t, Options{}).group(spec, nil)
	equal(t, "after REFUSED", g.ask("elsewhere.example.").Upstream, unbound.Addr.String())
	dnsmasq.Stop()
	equal(t, "after an exit", g.ask(www).Upstream, unbound.Addr.String())
}
