package directive_test

import (
	"strings"
	"testing"

	"musterdns.io/muster/internal/test/testserver"
)

func TestSmallDirectives(t *testing.T) {
	run(t, []scenario{
		{name: "local", corefile: testserver.Block("local"), lines: `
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
		{name: "local without the prefix", corefile: testserver.Block("local {\nlocalhost_prefix off\n}"), lines: `
		localhost.a.svc.cluster.local A => NXDOMAIN aa | ns: cluster.local. 5 SOA`},
		{name: "any, chaos and nsid", corefile: testserver.Block("any\nchaos v1 ann\nnsid hi"), lines: `
		web.a.svc.cluster.local ANY => NOERROR | @ 8482 HINFO "ANY obsoleted" "See RFC 8482"
		Version.Bind TXT CH => NOERROR | @ 0 TXT "v1"
		authors.bind TXT CH => NOERROR | @ 0 TXT "ann"
		www.example.test A edns => NOERROR | @ 60 A 192.0.2.1 | option 6869`},
		{name: "chaos by default", corefile: testserver.Block("chaos"), lines: `
		version.server TXT CH => NOERROR | @ 0 TXT "muster-1.2.3"`},
		{name: "minimal", corefile: testserver.Block("minimal"), lines: `
		_http._tcp.web.a.svc.cluster.local SRV => NOERROR aa | @ 5 SRV 0 100 80 web.a.svc.cluster.local.
		web.a.svc.cluster.local AAAA => NOERROR aa | ns: cluster.local. 5 SOA
		to-db.a.svc.cluster.local AAAA => NOERROR aa | ns: cluster.local. 5 SOA
		no.a.svc.cluster.local A => NXDOMAIN aa | ns: cluster.local. 5 SOA`},
		{name: "header", corefile: testserver.Block("local\nheader {\nresponse set aa\n}"), lines: `
		www.example.test A => NOERROR aa | @ 60 A 192.0.2.1
		localhost A => NOERROR | @ 604800 A 127.0.0.1`},
		{name: "acl", corefile: testserver.Block(`cache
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
		{name: "blocks that answer nothing", corefile: testserver.Block("") + `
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
		{name: "a long nsid is sent where it fits", corefile: testserver.Block("nsid " + strings.Repeat("x", 300)), lines: `
		www.example.test A edns => NOERROR | @ 60 A 192.0.2.1 | option ` + strings.Repeat("78", 300)},
	})
}
