package directive_test

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/test/testmuster"
	"musterdns.io/muster/internal/test/testserver"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/server"
	"musterdns.io/muster/watch"
	"musterdns.io/muster/zone"
)

func TestBeforeTheClusterHasSynced(t *testing.T) {
	corefile := testserver.Block("k8s_external example.test zone.test ext.test {\nfallthrough example.test zone.test\n}\nfile DIR/db zone.test\nautopath @kubernetes")
	s := testserver.StartCorefile(t, corefile, "db", rulesZone)
	c, err := s.LoadCorefile(corefile)
	if err == nil {
		s.Zones[c.Clusters()[0].Source] = zone.New()
		err = s.Apply(c, s.Zones)
	}
	if err != nil {
		t.Fatal(err)
	}
	s.Check(`
		shop.a.ext.test A => SERVFAIL
		shop.a.example.test A => SERVFAIL
		shop.a.zone.test A => SERVFAIL
		api.a.svc.cluster.local A 127.0.0.2 => SERVFAIL
		www.example.test A => NOERROR | @ 60 A 192.0.2.1
		www.zone.test A => NOERROR aa | @ 300 A 192.0.2.80 | ns: zone.test. 300 NS ns.zone.test.`)
}

func TestExternalAddressesFollowTheirService(t *testing.T) {
	corefile := testserver.Block("k8s_external ext.test in-addr.arpa")
	s := testserver.StartCorefile(t, corefile)
	c, err := s.LoadCorefile(corefile)
	if err != nil {
		t.Fatal(err)
	}
	source := c.Clusters()[0].Source
	z := s.Zones[source]
	reread := func() {
		if _, err := watch.New(source, z, slog.New(slog.DiscardHandler), watch.NewMetrics()); err != nil {
			t.Fatal(err)
		}
	}
	s.Write("cluster.yaml", strings.Replace(testserver.Cluster, "198.51.100.2", "198.51.100.9", 1))
	reread()
	s.Check(`
		shop.a.ext.test A => NOERROR aa | @ 5 A 198.51.100.1 | @ 5 A 198.51.100.9
		198.51.100.9 PTR => NOERROR aa | @ 5 PTR shop.a.ext.test.
		198.51.100.2 PTR => NXDOMAIN aa | ns: in-addr.arpa. 5 SOA`)

	source.ExternalAddrs = false // a feed keeps them only on request
	reread()
	s.Check("shop.a.ext.test A => NXDOMAIN aa | ns: ext.test. 5 SOA")
}

// TestDirectivesTakeAnyName asks every rule for names of odd bytes and of every length.
func TestDirectivesTakeAnyName(t *testing.T) {
	s := testserver.StartCorefile(t, testserver.Block(`log
		errors
		local
		any
		minimal
		nsid
		rewrite continue name suffix .auto.test .a.svc.cluster.local answer auto
		rewrite continue name regex ^(.*)\.re\.test {1}.wild.zone.test answer auto
		rewrite continue name substring x. xx.
		rewrite continue cname suffix .zone.test .to.test
		autopath DIR/resolv.conf
		template ANY ANY to.test {
			match ^(.*)to.test.$
			answer "{{ .Name }} CNAME {{ index .Match 1 }}alias.zone.test"
		}
		hosts DIR/hosts lan
		k8s_external ext.test 51.198.in-addr.arpa
		file DIR/db zone.test`)+"who.test:0 {\nbind 127.0.0.1\nwhoami\n}",
		"db", rulesZone, "hosts", rulesHosts, "resolv.conf", "search a.svc.cluster.local moved.zone.test lan")
	suffixes := strings.Fields(`. localhost auto.test re.test to.test wild.lan ext.test a.ext.test shop.a.ext.test dns.ext.test 51.198.in-addr.arpa
		zone.test wild.zone.test alias.zone.test moved.zone.test child.zone.test a.svc.cluster.local who.test`)
	types := []uint16{dns.TypeA, dns.TypeAAAA, dns.TypeSRV, dns.TypePTR, dns.TypeCNAME, dns.TypeANY, dns.TypeDS, dns.TypeNS}
	const bytes = "xX_*1.\\\" ;{}\x00\n\xff"
	random := rand.New(rand.NewPCG(1, 2))
	conn := &dns.Conn{Conn: s.Dial(), UDPSize: dns.MaxMsgSize}
	for range 3000 {
		name := wire.MustName(suffixes[random.IntN(len(suffixes))])
		for labels := random.IntN(7); labels > 0 && len(name) < wire.MaxName-1; labels-- {
			label := make([]byte, min([]int{1, 2, 63}[random.IntN(3)], wire.MaxName-1-len(name)))
			for i := range label {
				label[i] = bytes[random.IntN(len(bytes))]
			}
			name = wire.Name(wire.AppendLabel(nil, label)) + name
		}
		query := new(dns.Msg).SetQuestion(name.String(), types[random.IntN(len(types))])
		var reply dns.Msg
		var msg []byte
		err := conn.WriteMsg(query)
		if err == nil {
			msg, err = conn.ReadMsgHeader(nil)
		}
		if err == nil {
			err = reply.Unpack(msg)
		}
		if err == nil && (len(msg) > wire.MinUDP || reply.Question[0] != query.Question[0]) {
			err = fmt.Errorf("%d bytes for %v", len(msg), reply.Question)
		}
		if err != nil {
			t.Fatalf("%v: %v", query.Question, err)
		}
	}
	s.CheckMetric(0, "coredns_panics_total")
	s.Close()
	for line := range strings.Lines(s.Log.String()) {
		if !strings.HasPrefix(line, "[INFO] 127.0.0.1:") && !strings.HasPrefix(line, "[ERROR] plugin/errors: ") {
			t.Fatalf("the log has the line %q", line)
		}
	}
}

// A blocklist is often one block with thousands of zones.
func TestABlockOfManyZonesCostsInProportion(t *testing.T) {
	const zones = 1000
	keys := testmuster.Numbered(zones, "ads%[1]d.example.test:0 ")
	for _, directive := range []string{"template ANY ANY {\nrcode NXDOMAIN\n}", "acl {\nblock\n}", "hosts DIR/hosts", "file DIR/db"} {
		s := testserver.NewCorefileServer(t, server.Options{}, "hosts", "", "db", "@ 60 SOA ns admin 1 1 1 1 60\n")
		c, err := s.LoadCorefile(keys + "{\nbind 127.0.0.1\n" + directive + "\n}")
		if err != nil {
			t.Fatal(err)
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err = s.Apply(c, s.Zones)
		runtime.ReadMemStats(&after)
		if each := (after.Mallocs - before.Mallocs) / zones; err != nil || each > zones/2 {
			t.Errorf("%q makes %d allocations for each zone: %v", directive, each, err)
		}
	}
}
