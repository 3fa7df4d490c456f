package directive_test

import (
	"testing"

	"musterdns.io/muster/internal/test/testserver"
)

func TestExternal(t *testing.T) {
	run(t, []scenario{
		{name: "k8s_external", corefile: testserver.Block("k8s_external ext.test in-addr.arpa"), lines: `
		Shop.a.ext.test A => NOERROR aa | @ 5 A 198.51.100.1 | @ 5 A 198.51.100.2
		shop.a.ext.test AAAA => NOERROR aa | ns: ext.test. 5 SOA
		_http._tcp.shop.a.ext.test SRV => NOERROR aa | @ 5 SRV 0 50 80 shop.a.ext.test. | extra: shop.a.ext.test. 5 A 198.51.100.1 | extra: shop.a.ext.test. 5 A 198.51.100.2
		http.tcp.shop.a.ext.test A => NOERROR aa | @ 5 A 198.51.100.1 | @ 5 A 198.51.100.2
		_no._tcp.shop.a.ext.test SRV => NXDOMAIN aa | ns: ext.test. 5 SOA
		x.shop.a.ext.test A => NOERROR aa | @ 5 A 198.51.100.1 | @ 5 A 198.51.100.2
		cloud.a.ext.test A => NOERROR aa | @ 5 CNAME www.example.test. | www.example.test. 60 A 192.0.2.1
		cloud.a.ext.test SRV => NOERROR aa | @ 5 SRV 0 100 80 www.example.test. | extra: www.example.test. 60 A 192.0.2.1
		cloud.a.ext.test TXT => NOERROR aa | ns: ext.test. 5 SOA
		web.a.ext.test A => NXDOMAIN aa | ns: ext.test. 5 SOA
		set.a.ext.test A => NXDOMAIN aa | ns: ext.test. 5 SOA
		a.ext.test A => NOERROR aa | ns: ext.test. 5 SOA
		c.ext.test A => NXDOMAIN aa | ns: ext.test. 5 SOA
		ext.test SOA => NOERROR aa | @ 5 SOA
		ext.test NS => NOERROR aa | @ 5 NS ns1.dns.ext.test. | extra: ns1.dns.ext.test. 5 A 198.51.100.53
		ns1.dns.ext.test A => NOERROR aa | @ 5 A 198.51.100.53
		dns.ext.test A => NOERROR aa | ns: ext.test. 5 SOA
		ns2.dns.ext.test A => NXDOMAIN aa | ns: ext.test. 5 SOA
		198.51.100.2 PTR => NOERROR aa | @ 5 PTR shop.a.ext.test.
		198.51.100.2 A => NOERROR aa | ns: in-addr.arpa. 5 SOA
		198.51.100.3 PTR => NXDOMAIN aa | ns: in-addr.arpa. 5 SOA
		10.96.1.1 PTR => NXDOMAIN aa | ns: in-addr.arpa. 5 SOA`},
		{name: "k8s_external's options", corefile: testserver.Block("k8s_external example.test {\napex top\nttl 9\nheadless\nfallthrough\n}"), lines: `
		set.a.example.test A => NOERROR aa | @ 9 A 10.1.0.1
		set-0.set.a.example.test A => NOERROR aa | @ 9 A 10.1.0.1
		_peer._tcp.set.a.example.test SRV => NOERROR aa | @ 9 SRV 0 100 7000 set-0.set.a.example.test. | extra: set-0.set.a.example.test. 9 A 10.1.0.1
		ns1.top.example.test A => NOERROR aa | @ 9 A 198.51.100.53
		www.example.test A => NOERROR | @ 60 A 192.0.2.1`},
	})
}
