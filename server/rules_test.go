package server_test

import (
	"strings"
	"testing"
)

// rulesScenario is a Corefile, the files beside it, and lines for rulesServer.check.
type rulesScenario struct {
	name, corefile string
	files          []string
	lines          string
}

func TestRulesScenarios(t *testing.T) {
	for _, scenarios := range [][]rulesScenario{rulesSmall, rulesCaps, rulesTemplates, rulesRewrites, rulesSearches, rulesFiles, rulesExternal} {
		for _, scenario := range scenarios {
			t.Run(scenario.name, func(t *testing.T) { rulesStart(t, scenario.corefile, scenario.files...).check(scenario.lines) })
		}
	}
}

var rulesSmall = []rulesScenario{
	{name: "local", corefile: rulesBlock("local"), lines: `
		LocalHost A => NOERROR | @ 604800 A 127.0.0.1
		x.localhost AAAA => NOERROR | @ 604800 AAAA ::1
		localhost.a.svc.cluster.local A => NOERROR | @ 604800 A 127.0.0.1
		localhost MX => NOERROR | ns: @ 604800 SOA
		localhost NS => NOERROR | @ 604800 NS localhost.
		255.in-addr.arpa SOA => NOERROR | @ 604800 SOA
		127.0.0.1 PTR => NOERROR | @ 604800 PTR localhost.
		127.0.0.1 A => NOERROR | ns: 127.in-addr.arpa. 604800 SOA
		0.127.in-addr.arpa PTR => NOERROR | ns: 127.in-addr.arpa. 604800 SOA
		127.0.0.2 PTR => NXDOMAIN | ns: 127.in-addr.arpa. 604800 SOA
		www.example.test A => NOERROR | @ 60 A 192.0.2.1`},
	{name: "local without the prefix", corefile: rulesBlock("local {\nlocalhost_prefix off\n}"), lines: `
		localhost.a.svc.cluster.local A => NXDOMAIN aa | ns: cluster.local. 5 SOA`},
	{name: "any, chaos and nsid", corefile: rulesBlock("any\nchaos v1 ann\nnsid hi"), lines: `
		web.a.svc.cluster.local ANY => NOERROR | @ 8482 HINFO "ANY obsoleted" "See RFC 8482"
		Version.Bind TXT CH => NOERROR | @ 0 TXT "v1"
		authors.bind TXT CH => NOERROR | @ 0 TXT "ann"
		www.example.test A edns => NOERROR | @ 60 A 192.0.2.1 | option 6869`},
	{name: "chaos by default", corefile: rulesBlock("chaos"), lines: `
		version.server TXT CH => NOERROR | @ 0 TXT "muster-1.2.3"`},
	{name: "minimal", corefile: rulesBlock("minimal"), lines: `
		_http._tcp.web.a.svc.cluster.local SRV => NOERROR aa | @ 5 SRV 0 100 80 web.a.svc.cluster.local.
		web.a.svc.cluster.local AAAA => NOERROR aa | ns: cluster.local. 5 SOA
		to-db.a.svc.cluster.local AAAA => NOERROR aa | ns: cluster.local. 5 SOA
		no.a.svc.cluster.local A => NXDOMAIN aa | ns: cluster.local. 5 SOA`},
	{name: "header", corefile: rulesBlock("local\nheader {\nresponse set aa\n}"), lines: `
		www.example.test A => NOERROR aa | @ 60 A 192.0.2.1
		localhost A => NOERROR | @ 604800 A 127.0.0.1`},
	{name: "acl", corefile: rulesBlock(`cache
		nsid hi
		acl b.svc.cluster.local example.test {
			allow net 127.0.0.2
			filter type AAAA
			block type A net 127.0.0.0/8
		}
		acl {
			block net 127.0.0.3
		}
		rewrite name secret.test db.b.svc.cluster.local
		rewrite name open.example.test web.a.svc.cluster.local
		template IN A made.test {
			answer "{{ .Name }} 60 CNAME db.b.svc.cluster.local"
		}`), lines: `
		www.example.test A 127.0.0.2 => NOERROR | @ 60 A 192.0.2.1
		www.example.test A => REFUSED
		www.example.test A edns => REFUSED | option 6869 | option 15 (Blocked)
		db.b.svc.cluster.local AAAA edns => NOERROR | option 6869 | option 17 (Filtered)
		db.b.svc.cluster.local TXT => NOERROR aa | ns: cluster.local. 5 SOA
		db.b.svc.cluster.local TXT 127.0.0.3 => REFUSED
		secret.test A edns => REFUSED | option 6869 | option 15 (Blocked)
		secret.test A 127.0.0.2 => NOERROR aa | @ 5 A 10.96.1.2
		open.example.test A => NOERROR aa | @ 5 A 10.96.1.1
		to-db.a.svc.cluster.local A => NOERROR aa | @ 5 CNAME db.b.svc.cluster.local. | db.b.svc.cluster.local. 5 A 10.96.1.2
		out.a.svc.cluster.local A => NOERROR aa | @ 5 CNAME www.example.test.
		made.test A => NOERROR aa | @ 60 CNAME db.b.svc.cluster.local.`},
	{name: "blocks that answer nothing", corefile: rulesBlock("") + `
		idle.test:0 {
			bind 127.0.0.1
			reload
			root DIR
		}
		logged.test:0 {
			bind 127.0.0.1
			errors
		}
		filed.test:0 {
			bind 127.0.0.1
			file DIR/db in.filed.test
		}`, files: []string{"db", rulesZone}, lines: `
		a.idle.test A => REFUSED
		a.logged.test A => SERVFAIL
		a.filed.test A => REFUSED`},
	{name: "a long nsid is sent where it fits", corefile: rulesBlock("nsid " + strings.Repeat("x", 300)), lines: `
		www.example.test A edns => NOERROR | @ 60 A 192.0.2.1 | option ` + strings.Repeat("78", 300)},
}

var rulesCaps = []rulesScenario{
	{name: "cache caps every TTL", corefile: rulesBlock(`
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
	{name: "cache caps what the cluster's TTL does not", corefile: rulesBlock("cache 30\nfile DIR/db zone.test"), files: []string{"db", rulesZone}, lines: `
		lost.zone.test A => NXDOMAIN aa | @ 5 CNAME no.zone.test. | ns: zone.test. 5 SOA
		x.child.zone.test A => NOERROR | ns: child.zone.test. 5 NS ns.child.zone.test. | extra: ns.child.zone.test. 5 A 192.0.2.54
		dns-version.cluster.local TXT => NOERROR aa | @ 30 TXT "1.1.0"
		out.a.svc.cluster.local A => NOERROR aa | @ 5 CNAME www.example.test. | www.example.test. 5 A 192.0.2.1`},
	{name: "cache caps only its zones", corefile: rulesBlock(`cache 3 b.svc.cluster.local two.lan www.example.test
		hosts DIR/none one.lan two.lan test {
			192.0.2.9 a.one.lan a.two.lan www.example.test
		}`), lines: `
		web.a.svc.cluster.local A => NOERROR aa | @ 5 A 10.96.1.1
		db.b.svc.cluster.local A => NOERROR aa | @ 3 A 10.96.1.2
		out.a.svc.cluster.local A => NOERROR aa | @ 5 CNAME www.example.test. | www.example.test. 3 A 192.0.2.9
		a.one.lan A => NOERROR aa | @ 3600 A 192.0.2.9
		a.two.lan A => NOERROR aa | @ 3 A 192.0.2.9`},
	{name: "cache caps the records of another block behind a CNAME", corefile: rulesBlock("cache 3") + "example.test:0 {\nbind 127.0.0.1\nforward . UPSTREAM\n}", lines: `
		out.a.svc.cluster.local A => NOERROR aa | @ 3 CNAME www.example.test. | www.example.test. 3 A 192.0.2.1
		www.example.test A => NOERROR | @ 60 A 192.0.2.1`},
}

var rulesTemplates = []rulesScenario{
	{name: "template", corefile: rulesBlock(`
		template IN A ip.test {
			match ^ip-(?P<a>[0-9]+)-([0-9]+)[.]ip[.]test[.]$
			answer "{{ .Name }} 60 IN A 10.0.{{ .Group.a }}.{{ index .Match 2 }}"
			additional "{{ .Zone }} 60 TXT {{ .Remote }} {{ .Type }} {{ parseInt \"ff\" 16 8 }}"
			authority "{{ .Zone }} NS ns.test"
		}
		template ANY ANY gone.test {
			rcode NXDOMAIN
			ederror 21 "not here"
		}
		template ANY ANY example.test {
			match "^(?:[^.]+\.){2,}example\.test\.$"
			rcode NXDOMAIN
			fallthrough
		}
		template ANY AAAA svc.cluster.local
		template IN ANY to.test {
			match ^(.*)[.]to[.]test[.]$
			answer "{{ .Name }} 60 CNAME {{ index .Match 1 }}"
		}
		template IN A first.test {
			answer "{{ .Name }} 60 CNAME www.example.test" "{{ .Name }} 60 TXT x"
		}
		template IN A loop.test {
			answer "{{ .Name }} 60 CNAME x.{{ .Name }}"
		}`), lines: `
		IP-1-2.ip.test A => NOERROR aa | @ 60 A 10.0.1.2 | ns: ip.test. 3600 NS ns.test. | extra: ip.test. 60 TXT "127.0.0.1" "A" "255"
		ip-1-256.ip.test A => SERVFAIL
		other.ip.test A => SERVFAIL
		ip-1-2.ip.test TXT => NXDOMAIN | ns: . 60 SOA
		x.gone.test MX => NXDOMAIN aa
		x.gone.test MX edns => NXDOMAIN aa | option 21 (Not Supported): (not here)
		x.y.example.test A => NXDOMAIN aa
		www.example.test A => NOERROR | @ 60 A 192.0.2.1
		web.a.svc.cluster.local AAAA => NOERROR aa
		www.example.test.to.test A => NOERROR aa | @ 60 CNAME www.example.test. | www.example.test. 60 A 192.0.2.1
		www.example.test.to.test CNAME => NOERROR aa | @ 60 CNAME www.example.test.
		out.a.svc.cluster.local.to.test A => NOERROR aa | @ 60 CNAME out.a.svc.cluster.local. | out.a.svc.cluster.local. 5 CNAME www.example.test. | www.example.test. 60 A 192.0.2.1
		no.a.svc.cluster.local.to.test A => NOERROR aa | @ 60 CNAME no.a.svc.cluster.local.
		other.ip.test.to.test A => NOERROR aa | @ 60 CNAME other.ip.test.
		first.test A => NOERROR aa | @ 60 CNAME www.example.test. | www.example.test. 60 A 192.0.2.1 | @ 60 TXT "x"
		loop.test A => SERVFAIL`},
}

var rulesRewrites = []rulesScenario{
	{name: "rewrite name", corefile: rulesBlock(`
		rewrite name Exact.Test web.a.svc.cluster.local
		rewrite name suffix .auto.test .a.svc.cluster.local answer auto
		rewrite name suffix .bare.test .example.test
		rewrite name prefix old www answer auto
		rewrite name substring middle example answer auto
		rewrite stop {
			name regex ^(.*)-in-(.*)\.test\.$ {1}.{2}.svc.cluster.local
			answer name ^(.*)\.(.*)\.svc\.cluster\.local\.$ {1}-in-{2}.test
			answer value ^(.*)\.(.*)\.svc\.cluster\.local\.$ {1}-in-{2}.test
		}
		rewrite name regex ^(.*)\.twice\.test\.$ {1}{1}.test
		rewrite continue name first.test second.test
		rewrite name second.test www.example.test`), lines: `
		eXact.test A => NOERROR aa | @ 5 A 10.96.1.1
		exact.test AAAA => NOERROR aa | ns: cluster.local. 5 SOA
		x.exact.test A => NXDOMAIN | ns: . 60 SOA
		_http._tcp.web.auto.test SRV => NOERROR aa | @ 5 SRV 0 100 80 web.auto.test. | extra: web.auto.test. 5 A 10.96.1.1
		OUT.auto.test A => NOERROR aa | @ 5 CNAME www.example.test. | www.example.test. 60 A 192.0.2.1
		no.auto.test A => NXDOMAIN aa | ns: cluster.local. 5 SOA
		www.bare.test A => NOERROR | www.example.test. 60 A 192.0.2.1
		old.example.test A => NOERROR | @ 60 A 192.0.2.1
		new.middle.test A => NOERROR | @ 60 A 192.0.2.2
		to-db-in-a.test A => NOERROR aa | @ 5 CNAME db-in-b.test. | db-in-b.test. 5 A 10.96.1.2
		aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa.twice.test A => SERVFAIL
		first.test A => NOERROR | @ 60 A 192.0.2.1`},
	{name: "rewrite the target of an ExternalName", corefile: rulesBlock("rewrite name www.example.test new.example.test"), lines: `
		out.a.svc.cluster.local A => NOERROR aa | @ 5 CNAME www.example.test. | www.example.test. 60 A 192.0.2.2`},
	{name: "rewrite into a loop", corefile: rulesBlock("rewrite name www.example.test out.a.svc.cluster.local"), lines: `
		out.a.svc.cluster.local A => SERVFAIL
		www.example.test A => SERVFAIL`},
	{name: "rewrite type, class, ttl and rcode", corefile: rulesBlock(`
		rewrite continue type ANY TXT
		rewrite continue class CH IN
		rewrite continue ttl suffix .cluster.local 30-
		rewrite continue ttl regex ^new\. -10
		rewrite continue ttl alias.example.test 7
		rewrite rcode prefix no NXDOMAIN NOERROR`), lines: `
		www.example.test ANY => NOERROR | @ 60 TXT "hello"
		www.example.test A CH => NOERROR | @ 60 A 192.0.2.1
		web.a.svc.cluster.local A => NOERROR aa | @ 30 A 10.96.1.1
		new.example.test A => NOERROR | @ 10 A 192.0.2.2
		alias.example.test A => NOERROR | @ 7 CNAME www.example.test. | www.example.test. 7 A 192.0.2.1
		no.example.test A => NOERROR | ns: . 60 SOA
		not.example.test A => NXDOMAIN | ns: . 60 SOA`},
	{name: "rewrite cname", corefile: rulesBlock(`
		rewrite continue cname www.example.test web.a.svc.cluster.local
		rewrite continue cname prefix db.b gone.b`), lines: `
		alias.example.test A => NOERROR | @ 60 CNAME web.a.svc.cluster.local. | web.a.svc.cluster.local. 5 A 10.96.1.1
		www.example.test A => NOERROR | @ 60 A 192.0.2.1
		to-db.a.svc.cluster.local A => NOERROR aa | @ 5 CNAME gone.b.svc.cluster.local.`},
	{name: "rewrite cname into a loop", corefile: rulesBlock("rewrite cname www.example.test out.a.svc.cluster.local"), lines: `
		out.a.svc.cluster.local A => SERVFAIL`},
}

var rulesSearches = []rulesScenario{
	{name: "autopath for pods", corefile: rulesBlock("cache\nautopath @kubernetes"), lines: `
		web.a.svc.cluster.local A 127.0.0.2 => NOERROR aa | @ 5 A 10.96.1.1
		DB.b.a.svc.cluster.local A 127.0.0.2 => NOERROR aa | @ 5 CNAME db.b.svc.cluster.local. | db.b.svc.cluster.local. 5 A 10.96.1.2
		db.b.a.svc.cluster.local AAAA 127.0.0.2 => NOERROR aa | ns: cluster.local. 5 SOA
		api.a.svc.cluster.local A 127.0.0.2 => NOERROR | @ 60 CNAME api.corp.test. | api.corp.test. 60 A 192.0.2.3
		www.example.test.a.svc.cluster.local A 127.0.0.2 => NOERROR | @ 60 CNAME www.example.test. | www.example.test. 60 A 192.0.2.1
		www.example.test.a.svc.cluster.local AAAA 127.0.0.2 => NOERROR | ns: . 60 SOA
		no.test.a.svc.cluster.local A 127.0.0.2 => NXDOMAIN aa | ns: cluster.local. 5 SOA
		a.svc.cluster.local A 127.0.0.2 => NOERROR aa | ns: cluster.local. 5 SOA
		api.b.svc.cluster.local A 127.0.0.2 => NXDOMAIN aa | ns: cluster.local. 5 SOA
		api.a.svc.cluster.local A => NXDOMAIN aa | ns: cluster.local. 5 SOA
		api.a.svc.cluster.local AAAA => NXDOMAIN aa | ns: cluster.local. 5 SOA
		api.a.svc.cluster.local A 127.0.0.3 => NXDOMAIN aa | ns: cluster.local. 5 SOA
		api.a.svc.cluster.local A 127.0.0.4 => NXDOMAIN aa | ns: cluster.local. 5 SOA
		api.a.svc.cluster.local A 127.0.0.5 => NXDOMAIN aa | ns: cluster.local. 5 SOA
		api.b.svc.cluster.local A 127.0.0.5 => NXDOMAIN aa | ns: cluster.local. 5 SOA
		api.a.svc.cluster.local A 127.0.0.6 => NXDOMAIN aa | ns: cluster.local. 5 SOA
		web.a.b.svc.cluster.local A 127.0.0.6 => NOERROR aa | @ 5 CNAME web.a.svc.cluster.local. | web.a.svc.cluster.local. 5 A 10.96.1.1`},
	{name: "autopath by a file, through ACLs, and past rewrites and other blocks", corefile: rulesBlock(`
		autopath DIR/resolv.conf
		rewrite name www.example.test new.example.test
		hosts DIR/none test.svc.cluster.local
		acl b.svc.cluster.local {
			block
		}`) + "stub.test:0 {\nbind 127.0.0.1\nhosts DIR/none {\n192.0.2.9 x.stub.test\n}\n}",
		files: []string{"resolv.conf", "\ufeffsearch\tA.svc.cluster.local svc.cluster.local # ours\r\noptions ndots:5\r\n"}, lines: `
		db.b.a.svc.cluster.local A => REFUSED
		www.example.test.a.svc.cluster.local A => NOERROR | @ 60 CNAME www.example.test. | www.example.test. 60 A 192.0.2.1
		x.stub.test.a.svc.cluster.local A => NXDOMAIN aa | ns: cluster.local. 5 SOA`},
}

var rulesExternal = []rulesScenario{
	{name: "k8s_external", corefile: rulesBlock("k8s_external ext.test in-addr.arpa"), lines: `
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
	{name: "k8s_external's options", corefile: rulesBlock("k8s_external example.test {\napex top\nttl 9\nheadless\nfallthrough\n}"), lines: `
		set.a.example.test A => NOERROR aa | @ 9 A 10.1.0.1
		set-0.set.a.example.test A => NOERROR aa | @ 9 A 10.1.0.1
		_peer._tcp.set.a.example.test SRV => NOERROR aa | @ 9 SRV 0 100 7000 set-0.set.a.example.test. | extra: set-0.set.a.example.test. 9 A 10.1.0.1
		ns1.top.example.test A => NOERROR aa | @ 9 A 198.51.100.53
		www.example.test A => NOERROR | @ 60 A 192.0.2.1`},
}
