package directive_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"musterdns.io/muster/internal/test/testserver"
)

const (
	rulesHosts = "# nodes\n192.0.2.10 node.lan other.lan # two names\n2001:db8::10 six.lan\n192.0.2.10 node.lan\n" +
		"192.0.2.11 *.wild.lan\nfe80::1%eth0 link.lan\n192.0.2.12 far.away\n"
	rulesHostsLines = `
		Node.lan A => NOERROR aa | @ 3600 A 192.0.2.10 | @ 3600 A 192.0.2.20
		node.lan AAAA => NOERROR aa
		node.lan MX => NOERROR aa
		six.lan AAAA => NOERROR aa | @ 3600 AAAA 2001:db8::10
		link.lan AAAA => NOERROR aa | @ 3600 AAAA fe80::1
		x.wild.lan A => NOERROR aa | @ 3600 A 192.0.2.11
		x.y.wild.lan A => SERVFAIL
		wild.lan A => SERVFAIL
		no.lan A => SERVFAIL
		six.lan AAAA anyclass => NOERROR aa | @ 3600 AAAA 2001:db8::10
		far.away A => NXDOMAIN | ns: . 60 SOA
		192.0.2.10 PTR => NOERROR aa | @ 3600 PTR node.lan. | @ 3600 PTR other.lan.
		2001:db8::10 PTR => NOERROR aa | @ 3600 PTR six.lan.
		192.0.2.11 PTR => NXDOMAIN | ns: . 60 SOA`

	rulesZone = `$TTL 300
@ SOA ns admin ( 1 7200 3600
  86400 30 )
  NS ns
  MX 10 www
ns A 192.0.2.53
www A 192.0.2.80
www A 192.0.2.80
*.wild A 192.0.2.81
x.real.wild A 192.0.2.82
*.alias CNAME www
out CNAME web.a.svc.cluster.local.
lost CNAME no
loop CNAME loop
child NS ns.child
child DS 1 8 2 00
ns.child A 192.0.2.54
moved DNAME example.test.
`
	rulesZoneLines = `
		WWW.zone.test A => NOERROR aa | @ 300 A 192.0.2.80 | ns: zone.test. 300 NS ns.zone.test.
		www.zone.test AAAA => NOERROR aa | ns: zone.test. 30 SOA
		no.zone.test A => NXDOMAIN aa | ns: zone.test. 30 SOA
		zone.test NS => NOERROR aa | @ 300 NS ns.zone.test. | extra: ns.zone.test. 300 A 192.0.2.53
		zone.test MX => NOERROR aa | @ 300 MX 10 www.zone.test. | ns: @ 300 NS ns.zone.test. | extra: www.zone.test. 300 A 192.0.2.80
		a.B.wild.zone.test A => NOERROR aa | @ 300 A 192.0.2.81 | ns: zone.test. 300 NS ns.zone.test.
		c.wild.zone.test A => NOERROR aa | @ 300 A 192.0.2.81 | ns: zone.test. 300 NS ns.zone.test.
		c.wild.zone.test TXT => NOERROR aa | ns: zone.test. 30 SOA
		real.wild.zone.test A => NOERROR aa | @ 300 A 192.0.2.81 | ns: zone.test. 300 NS ns.zone.test.
		wild.zone.test A => NOERROR aa | ns: zone.test. 30 SOA
		ns.zone.test A anyclass => NOERROR aa | @ 300 A 192.0.2.53 | ns: zone.test. 300 NS ns.zone.test.
		y.real.wild.zone.test A => NXDOMAIN aa | ns: zone.test. 30 SOA
		x.alias.zone.test A => NOERROR aa | @ 300 CNAME www.zone.test. | www.zone.test. 300 A 192.0.2.80 | ns: zone.test. 300 NS ns.zone.test.
		x.alias.zone.test CNAME => NOERROR aa | @ 300 CNAME www.zone.test. | ns: zone.test. 300 NS ns.zone.test.
		out.zone.test A => NOERROR aa | @ 300 CNAME web.a.svc.cluster.local. | web.a.svc.cluster.local. 5 A 10.96.1.1
		lost.zone.test A => NXDOMAIN aa | @ 300 CNAME no.zone.test. | ns: zone.test. 30 SOA
		loop.zone.test A => SERVFAIL
		x.child.zone.test A => NOERROR | ns: child.zone.test. 300 NS ns.child.zone.test. | extra: ns.child.zone.test. 300 A 192.0.2.54
		child.zone.test DS => NOERROR aa | @ 300 DS 1 8 2 00 | ns: zone.test. 300 NS ns.zone.test.
		new.moved.zone.test A => NOERROR aa | moved.zone.test. 300 DNAME example.test. | @ 300 CNAME new.example.test. | new.example.test. 60 A 192.0.2.2`
)

// asSaved returns a file as an editor on another system might save it.
func asSaved(text string) string {
	return "\ufeff" + strings.NewReplacer("\n", "\r\n", " ", "\t").Replace(strings.ToUpper(text))
}

func TestHostsAndZoneFiles(t *testing.T) {
	run(t, []scenario{
		{"hosts", testserver.Block("hosts DIR/hosts lan {\n192.0.2.20 node.lan\n}"), []string{"hosts", rulesHosts}, rulesHostsLines},
		{"hosts as saved", testserver.Block("hosts DIR/hosts LAN {\n192.0.2.20 NODE.lan\n}"), []string{"hosts", asSaved(rulesHosts)}, rulesHostsLines},
		{name: "hosts' options", corefile: testserver.Block(`hosts DIR/none {
			192.0.2.9 www.example.test db.b.svc.cluster.local
			ttl 7
			no_reverse
			fallthrough
			fallthrough_unsupported
		}`), lines: `
		www.example.test A => NOERROR aa | @ 7 A 192.0.2.9
		www.example.test AAAA => NOERROR aa
		www.example.test TXT => NOERROR | @ 60 TXT "hello"
		to-db.a.svc.cluster.local A => NOERROR aa | @ 5 CNAME db.b.svc.cluster.local. | db.b.svc.cluster.local. 5 A 10.96.1.2
		db.b.svc.cluster.local A => NOERROR aa | @ 7 A 192.0.2.9
		b.svc.cluster.local A => NOERROR aa | ns: cluster.local. 5 SOA
		192.0.2.9 PTR => NXDOMAIN | ns: . 60 SOA`},
		{"file", testserver.Block("file DIR/db zone.test"), []string{"db", rulesZone}, rulesZoneLines},
		{"file with fallthrough and an include", testserver.Block("file DIR/db example.test {\nfallthrough\n}"),
			[]string{"db", "@ 60 SOA ns admin 1 1 1 1 60\n$INCLUDE more\n", "more", asSaved("new 60 A 192.0.2.99\n")}, `
		new.example.test A => NOERROR aa | @ 60 A 192.0.2.99
		example.test A => NXDOMAIN | ns: . 60 SOA
		example.test SOA => NOERROR aa | @ 60 SOA
		new.example.test TXT => NOERROR aa | ns: example.test. 60 SOA
		www.example.test A => NOERROR | @ 60 A 192.0.2.1`},
		{"hosts, in the file and inline", testserver.Block("hosts DIR/hosts {\n192.0.2.1 a.lan c.lan\n192.0.2.2 *.lan\n}"), []string{"hosts", "192.0.2.1 a.lan b.lan\n"}, `
		a.lan A => NOERROR aa | @ 3600 A 192.0.2.1
		b.lan A => NOERROR aa | @ 3600 A 192.0.2.1 | @ 3600 A 192.0.2.2
		192.0.2.1 PTR => NOERROR aa | @ 3600 PTR a.lan. | @ 3600 PTR b.lan. | @ 3600 PTR c.lan.`},
		{"a CNAME's target comes from the same file", testserver.Block("file DIR/db zone.test\nrewrite name www.zone.test no.test\nhosts DIR/none {\n192.0.2.9 www.zone.test\nfallthrough\n}"),
			[]string{"db", "@ 60 SOA ns admin 1 1 1 1 60\n@ CNAME www\nwww A 192.0.2.80\nout CNAME www.example.test.\nwww.example.test. A 192.0.2.81\n"}, `
		zone.test A => NOERROR aa | @ 60 CNAME www.zone.test. | www.zone.test. 60 A 192.0.2.80
		zone.test SOA => NOERROR aa | @ 60 SOA
		out.zone.test A => NOERROR aa | @ 60 CNAME www.example.test. | www.example.test. 60 A 192.0.2.81
		www.example.test A => NOERROR | @ 60 A 192.0.2.1`},
		{"one file's fallthrough holds for all", testserver.Block("file DIR/db example.test\nfile DIR/db zone.test {\nfallthrough\n}"), []string{"db", "@ 60 SOA ns admin 1 1 1 1 60\n"}, `
		www.example.test A => NOERROR | @ 60 A 192.0.2.1`},
		{"file as saved", testserver.Block("file DIR/db Zone.Test"), []string{"db", asSaved(rulesZone)}, rulesZoneLines},
	})
}

func TestDirectivesSayWhatTheyLeaveOutOfFiles(t *testing.T) {
	s := testserver.StartCorefile(t, testserver.Block("hosts DIR/hosts lan {\n192.0.2.9 bad..lan inline.lan\n}\nfile DIR/db zone.test"),
		"hosts", "nonsense\n192.0.2.1 bad..lan node.lan\n",
		"db", "@ 60 SOA ns admin 1 1 1 1 60\nother.test. A 192.0.2.1\n")
	for _, text := range []string{"hosts:1", "hosts:2", "other.test. lies outside"} {
		s.AwaitLog(text)
	}
	s.Check(`
		node.lan A => NOERROR aa | @ 3600 A 192.0.2.1
		inline.lan A => NOERROR aa | @ 3600 A 192.0.2.9`)
}

// RFC 2181 sections 5.2 and 10.1, and RFC 1035 section 5.2.
func TestDirectivesServeOnlyWellFormedSets(t *testing.T) {
	s := testserver.StartCorefile(t, testserver.Block("file DIR/db zone.test"), "db", `@ 60 SOA ns admin 1 1 1 1 60
www 60 A 192.0.2.1
www 20 A 192.0.2.2
www 60 CH TXT x
two 60 CNAME www
two 60 CNAME other
before 60 TXT x
before 60 CNAME www
after 60 CNAME www
after 60 TXT x
signed 60 CNAME www
signed 60 NSEC www CNAME
`)
	s.Check(`
		www.zone.test A => NOERROR aa | @ 20 A 192.0.2.1 | @ 20 A 192.0.2.2
		www.zone.test TXT => NOERROR aa | ns: zone.test. 60 SOA
		two.zone.test CNAME => NOERROR aa | @ 60 CNAME www.zone.test.`)
	for _, text := range []string{"www.zone.test. has a record of a class", "two.zone.test. has more than one CNAME", "before.zone.test. has a CNAME", "after.zone.test. has a CNAME"} {
		s.AwaitLog(text)
	}
	if log := s.Log.String(); strings.Contains(log, "signed.zone.test") {
		t.Errorf("an NSEC may stand beside a CNAME:\n%s", log)
	}
}

// RFC 3597 section 3.
func TestDirectivesKeepTheCaseOfServiceNames(t *testing.T) {
	testserver.StartCorefile(t, testserver.Block("file DIR/db zone.test"), "db", `@ 60 SOA ns admin 1 1 1 1 60
_ipp._tcp 60 PTR Lobby._ipp._tcp
Lobby._ipp._tcp 60 SRV 0 0 631 Printer
printer 60 A 192.0.2.1
`).Check(`
		_ipp._tcp.zone.test PTR => NOERROR aa | @ 60 PTR Lobby._ipp._tcp.zone.test.
		lobby._ipp._tcp.zone.test SRV => NOERROR aa | @ 60 SRV 0 0 631 Printer.zone.test. | extra: printer.zone.test. 60 A 192.0.2.1`)
}

func TestHostsWithAFolderServeTheirLines(t *testing.T) {
	testserver.StartCorefile(t, testserver.Block("hosts DIR lan {\n192.0.2.9 inline.lan\n}")).Check("inline.lan A => NOERROR aa | @ 3600 A 192.0.2.9")
}

func TestHostsAreFollowed(t *testing.T) {
	s := testserver.StartCorefile(t, testserver.Block("hosts DIR/hosts lan {\nreload 10ms\n192.0.2.9 inline.lan\n}"))
	s.Check("node.lan A => SERVFAIL")
	s.Write("hosts", "192.0.2.1 node.lan\nalways bad\n")
	s.Await("node.lan A", "NOERROR aa | @ 3600 A 192.0.2.1")
	s.AwaitLog("hosts:2")
	s.CheckMetric(4, "coredns_hosts_entries", filepath.Join(s.Dir, "hosts"))
	if s.Metric("coredns_hosts_reload_timestamp_seconds") < 1e9 {
		t.Error("the time of the file is not shown")
	}

	// A bad line costs only itself.
	s.Write("hosts", "192.0.2.256 other.lan\n\x00\x00\n192.0.2.3 node.lan\nalways bad\n")
	s.Await("node.lan A", "NOERROR aa | @ 3600 A 192.0.2.3")
	s.AwaitLog("192.0.2.256")
	if err := os.Remove(filepath.Join(s.Dir, "hosts")); err != nil {
		t.Fatal(err)
	}
	s.AwaitLog("no such file")
	s.Check("node.lan A => NOERROR aa | @ 3600 A 192.0.2.3")
	s.Write("hosts", "192.0.2.2 node.lan\nalways bad\n")
	s.Await("node.lan A", "NOERROR aa | @ 3600 A 192.0.2.2")
}

func TestZoneFileIsFollowed(t *testing.T) {
	const head = "@ 60 SOA ns admin 1 1 1 1 60\n"
	s := testserver.StartCorefile(t, testserver.Block("errors\nfile DIR/db zone.test {\nreload 10ms\n}"), "more", "www 60 A 192.0.2.1\n")
	s.Check("www.zone.test A => SERVFAIL")
	s.AwaitLog("has not been read")
	s.Write("db", head+"$INCLUDE more\n")
	s.Await("www.zone.test A", "NOERROR aa | @ 60 A 192.0.2.1")
	s.Write("more", "www 60 A 192.0.2.2\n")
	s.Await("www.zone.test A", "NOERROR aa | @ 60 A 192.0.2.2")

	for _, edit := range [][2]string{
		{head + "www 60 A 192.0.2.256\n", "at line: 2"},
		{"www 60 A 192.0.2.3\n", "has no SOA"},
		{head + "$INCLUDE db\n", "too deeply nested"},
	} {
		s.Write("db", edit[0])
		s.AwaitLog(edit[1])
		s.Check("www.zone.test A => NOERROR aa | @ 60 A 192.0.2.2")
	}
	s.Write("db", head+"www 60 A 192.0.2.4\n")
	s.Await("www.zone.test A", "NOERROR aa | @ 60 A 192.0.2.4")
}

func TestDirectivesThatFailLeaveTheOldOnes(t *testing.T) {
	s := testserver.StartCorefile(t, testserver.Block("rewrite name old.test www.example.test"), "db", rulesZone)
	c, err := s.LoadCorefile(testserver.Block("hosts DIR/none\nfile DIR/db zone.test"))
	if err != nil {
		t.Fatal(err)
	}
	s.Write("db", "broken since it was checked\n")
	if err := s.Apply(c, s.Zones); err == nil || !strings.Contains(err.Error(), "/db") {
		t.Errorf("Apply gives %v, which should name the file", err)
	}
	s.Check("old.test A => NOERROR | @ 60 A 192.0.2.1")
}
