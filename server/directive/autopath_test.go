package directive_test

import (
	"testing"

	"musterdns.io/muster/internal/test/testserver"
)

func TestAutopath(t *testing.T) {
	run(t, []scenario{
		{name: "autopath for pods", corefile: testserver.Block("cache\nautopath @kubernetes"), lines: `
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
		{name: "autopath by a file, through ACLs, and past rewrites and other blocks", corefile: testserver.Block(`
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
	})
}
