package directive_test

import (
	"testing"

	"musterdns.io/muster/internal/test/testserver"
)

func TestTemplates(t *testing.T) {
	run(t, []scenario{
		{name: "a record without an owner", corefile: testserver.Block("template IN A {\nanswer \" 60 IN A 192.0.2.1\"\n}"), lines: `
			a.test A => NOERROR aa | . 60 A 192.0.2.1`},
		{name: "template", corefile: testserver.Block(`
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
	})
}
