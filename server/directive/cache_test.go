package directive_test

import (
	"testing"

	"musterdns.io/muster/internal/test/testserver"
)

func TestCacheCapsTTLs(t *testing.T) {
	run(t, []scenario{
		{name: "cache caps every TTL", corefile: testserver.Block(`
		cache {
			success 100 4
			denial 100 2
		}
		local
		rewrite ttl long.lan 99
		template IN A made.test {
			answer "{{ .Name }} 60 CNAME www.example.test"
		}
		template IN A brief.test {
			answer "{{ .Name }} 60 A 192.0.2.1"
			additional "{{ .Name }} 3 TXT x"
		}
		hosts DIR/none lan {
			192.0.2.9 node.lan long.lan
		}
		k8s_external ext.test
		file DIR/db zone.test`), files: []string{"db", rulesZone}, lines: `
		web.a.svc.cluster.local A => NOERROR aa | @ 4 A 10.96.1.1
		web.a.svc.cluster.local AAAA => NOERROR aa | ns: cluster.local. 2 SOA
		no.a.svc.cluster.local A => NXDOMAIN aa | ns: cluster.local. 2 SOA
		dns-version.cluster.local TXT => NOERROR aa | @ 4 TXT "1.1.0"
		made.test A => NOERROR aa | @ 4 CNAME www.example.test. | www.example.test. 4 A 192.0.2.1
		brief.test A => NOERROR aa | @ 3 A 192.0.2.1 | extra: @ 3 TXT "x"
		node.lan A => NOERROR aa | @ 4 A 192.0.2.9
		192.0.2.9 PTR => NOERROR aa | @ 4 PTR long.lan. | @ 4 PTR node.lan.
		long.lan A => NOERROR aa | @ 99 A 192.0.2.9
		shop.a.ext.test A => NOERROR aa | @ 4 A 198.51.100.1 | @ 4 A 198.51.100.2
		no.a.ext.test A => NXDOMAIN aa | ns: ext.test. 2 SOA
		www.zone.test A => NOERROR aa | @ 4 A 192.0.2.80 | ns: zone.test. 4 NS ns.zone.test.
		no.zone.test A => NXDOMAIN aa | ns: zone.test. 2 SOA
		localhost A => NOERROR | @ 604800 A 127.0.0.1`},
		{name: "cache caps what the cluster's TTL does not", corefile: testserver.Block("cache 30\nfile DIR/db zone.test"), files: []string{"db", rulesZone}, lines: `
		lost.zone.test A => NXDOMAIN aa | @ 5 CNAME no.zone.test. | ns: zone.test. 5 SOA
		x.child.zone.test A => NOERROR | ns: child.zone.test. 5 NS ns.child.zone.test. | extra: ns.child.zone.test. 5 A 192.0.2.54
		dns-version.cluster.local TXT => NOERROR aa | @ 30 TXT "1.1.0"
		out.a.svc.cluster.local A => NOERROR aa | @ 5 CNAME www.example.test. | www.example.test. 5 A 192.0.2.1`},
		{name: "cache caps only its zones", corefile: testserver.Block(`cache 3 b.svc.cluster.local two.lan www.example.test
		hosts DIR/none one.lan two.lan test {
			192.0.2.9 a.one.lan a.two.lan www.example.test
		}`), lines: `
		web.a.svc.cluster.local A => NOERROR aa | @ 5 A 10.96.1.1
		db.b.svc.cluster.local A => NOERROR aa | @ 3 A 10.96.1.2
		out.a.svc.cluster.local A => NOERROR aa | @ 5 CNAME www.example.test. | www.example.test. 3 A 192.0.2.9
		a.one.lan A => NOERROR aa | @ 3600 A 192.0.2.9
		a.two.lan A => NOERROR aa | @ 3 A 192.0.2.9`},
		{name: "cache caps the records of another block behind a CNAME", corefile: testserver.Block("cache 3") + "example.test:0 {\nbind 127.0.0.1\nforward . UPSTREAM\n}", lines: `
		out.a.svc.cluster.local A => NOERROR aa | @ 3 CNAME www.example.test. | www.example.test. 3 A 192.0.2.1
		www.example.test A => NOERROR | @ 60 A 192.0.2.1`},
	})
}
