package parity

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/miekg/dns"
)

// generator makes one scenario. Each directive adds the names that reach it, as NAME or NAME/TYPE.
type generator struct {
	*rand.Rand
	topics [][]string
	views  int
}

const namesPerScenario = 24

func generate(seed uint64) *scenario {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 0))}
	s := &scenario{seed: seed, corefile: g.corefile()}
	for range namesPerScenario {
		name, qtype := g.name()
		s.questions = append(s.questions, g.question(name, qtype))
		if g.chance(30) { // from the cache, if there is one
			s.questions = append(s.questions, g.question(name, qtype))
		}
	}
	return s
}

func (g *generator) chance(percent int) bool { return g.IntN(100) < percent }

func (g *generator) one(of ...string) string { return of[g.IntN(len(of))] }

func (g *generator) maybe(percent int, of ...string) string {
	if g.chance(percent) {
		return g.one(of...)
	}
	return ""
}

// sometimes is maybe for a directive that has names of its own.
func (g *generator) sometimes(percent int, directive func() string) string {
	if g.chance(percent) {
		return directive()
	}
	return ""
}

func (g *generator) about(names string) { g.topics = append(g.topics, strings.Fields(names)) }

// braces puts the lines that are not empty after head.
func braces(head string, lines ...string) string {
	body := ""
	for line := range strings.Lines(strings.Join(lines, "\n")) {
		if line = strings.TrimRight(line, " \n"); line != "" {
			body += "  " + line + "\n"
		}
	}
	if isBlock := !strings.Contains(head, " ") && strings.HasSuffix(head, ":$PORT"); body == "" && !isBlock {
		return head + "\n"
	}
	return head + " {\n" + body + "}\n"
}

func (g *generator) corefile() string {
	g.about(`www.example.test www.example.test/AAAA web.shop.svc.cluster.local nope.example.test ./NS`)
	cluster, own := g.sometimes(85, g.kubernetes), ""
	if cluster != "" && g.chance(15) {
		cluster, own = "", braces("cluster.local:$PORT", braces("kubernetes", "$CLUSTER", "pods insecure"), g.sometimes(50, g.cache))
	}
	return g.sometimes(25, g.viewBlocks) + own + braces(".:$PORT", cluster,
		g.maybe(30, "metadata"), g.sometimes(15, g.edns0), g.sometimes(8, g.labels),
		g.sometimes(10, func() string { return g.forward("corp.test") }),
		g.sometimes(92, func() string { return g.forward(".") }),
		g.sometimes(65, g.cache), g.sometimes(25, g.hosts), g.sometimes(15, g.file), g.sometimes(12, g.acl),
		g.sometimes(30, g.rewrite), g.sometimes(10, g.rewrite), g.sometimes(25, g.template), g.sometimes(15, g.dns64), g.small(),
	) + g.sometimes(35, g.otherBlock)
}

func (g *generator) otherBlock() string {
	g.about(`db.corp.test db.corp.test/AAAA nope.corp.test corp.test/DS corp.test/SOA out-corp.shop.svc.cluster.local`)
	switch g.IntN(6) {
	case 0:
		return braces("corp.test:$PORT", g.maybe(50, "errors", "cache 30"))
	case 1:
		return braces("corp.test:$PORT", "forward . $UP(asks-back,9)", "loop")
	case 2:
		g.about(`web.apps.test db.apps.test out.apps.test nope.apps.test web.apps.test/SRV`)
		return braces("apps.test:$PORT", "rewrite name suffix apps.test shop.svc.cluster.local answer auto", "forward . 127.0.0.2:$PORT")
	case 3:
		return braces("zone.test:$PORT", g.file(), g.sometimes(40, g.cache), g.small())
	}
	return braces("corp.test:$PORT", g.forward("."), g.sometimes(50, g.cache), g.sometimes(10, g.acl))
}

func (g *generator) kubernetes() string {
	in := func(zone, names string) { g.about(strings.ReplaceAll(names, "@", zone)) }
	in("shop.svc.cluster.local", `web.@ web.@/SRV _http._tcp.web.@/SRV _quic._udp.web.@/SRV _http._udp.web.@/SRV _tcp.web.@/SRV http.tcp.web.@/SRV
		10-244-1-10.web.@ web-x1.web.@ idle.@ idle.@/SRV dual.@/AAAA dual.@/SRV db.@ db.@/AAAA db.@/SRV _sql._tcp.db.@/SRV db-0.db.@ db-0.db.@/SRV db-2.db.@
		empty.@ big.@ big.@/SRV huge.@ _http._tcp.huge.@/SRV manual.@ named.@ legacy.@ nope.@ @ *.@`)
	in("shop.svc.cluster.local", `alias.@ alias.@/SRV chain.@ dangling.@ ping.@ out.@ out.@/AAAA out.@/TXT out.@/SRV out.@/CNAME _http._tcp.out.@/SRV
		out-cname.@ out-cname.@/AAAA out-gone.@ out-many.@ out-renamed.@ pay.@ pay.@/AAAA literal.@`)
	in("cluster.local", `@/SOA @/NS @/TXT svc.@ pod.@ ns.dns.@ dns-version.@/TXT api.back.svc.@ nope.svc.@ web.shop.svc.k8s.example.test k8s.example.test/TXT
		10-244-1-10.shop.pod.@ 10-244-9-9.shop.pod.@ 10-244-1-10.nope.pod.@ fd00-10-244--10.shop.pod.@/AAAA
		10.96.1.10 fd00:10:96::12 10.244.1.10 10.244.1.20 10.244.1.22 10.244.2.7 10.96.9.9 198.51.100.7 192.0.2.1 96.10.in-addr.arpa/PTR`)
	pods := g.maybe(80, "pods insecure", "pods insecure", "pods verified", "pods disabled")
	clusterset, multicluster, endpoints := "", "", g.maybe(5, "noendpoints")
	if g.chance(30) {
		clusterset, multicluster = "clusterset.local ", "multicluster clusterset.local"
		in("shop.svc.clusterset.local", `web.@ web.@/AAAA web.@/SRV _http._tcp.web.@/SRV _tcp.web.@/SRV http.tcp.web.@/SRV 10-245-1-9.east.web.@ pending.@ idle.@ empty.@ nope.@ @`)
		in("shop.svc.clusterset.local", `db.@ db.@/AAAA db.@/SRV _sql._tcp.db.@/SRV db-0.east.db.@ db-0.west.db.@ db-0.west.db.@/SRV db-2.west.db.@ 10-245-2-2.west.db.@
			db-0.db.@ east.db.@ db-0.south.db.@ db-0.a.b.far.@ east.pin._zone.db.@`)
		in("clusterset.local", `@/SOA svc.@ dns-version.@/TXT 10-244-1-10.shop.pod.@ api.back.svc.@ db-0.east.db.shop.svc.cluster.local 10.97.1.10 10.245.2.1`)
	}
	if endpoints == "" && g.chance(30) {
		endpoints = "zonal"
		in("shop.svc.cluster.local", `east.pin._zone.db.@ east.pin._zone.db.@/AAAA east.pin._zone.db.@/SRV east.pin._zone.db.@/TXT west.1.pin._zone.db.@ north.pin._zone.db.@
			west.1.prefer._zone.db.@ west.1.prefer._zone.db.@/AAAA north.prefer._zone.db.@ north.prefer._zone.db.@/SRV east.near._zone.db.@ pin._zone.db.@
			east.pin._zone.web.@ east.prefer._zone.empty.@ east.prefer._zone.named.@ east.prefer._zone.out.@`)
	}
	text := braces("kubernetes cluster.local "+clusterset+g.one("in-addr.arpa ip6.arpa", "in-addr.arpa ip6.arpa", "10.96.0.0/12", "k8s.example.test in-addr.arpa", ""),
		"$CLUSTER", pods, g.maybe(80, "fallthrough in-addr.arpa ip6.arpa", "fallthrough in-addr.arpa ip6.arpa", "fallthrough"),
		g.maybe(60, "ttl 30", "ttl 30", "ttl 0", "ttl 300"), g.maybe(12, "namespaces shop", "namespace_labels tier=front", "labels app=web"),
		g.maybe(12, "endpoint_pod_names"), endpoints, multicluster, g.maybe(12, "ignore empty_service"))
	if g.chance(25) {
		in("shop.svc.cluster.local", `www.example.test.@ www.example.test.@/AAAA api.back.@ web.shop.@ db.@ db.corp.test.@ nope.example.test.@
			v4.example.test.@/AAAA cname.example.test.@ servfail.example.test.@ aaaa-fails.example.test.@/AAAA out.shop.@ many.example.test.@`)
		if pods == "pods verified" {
			text += "autopath @kubernetes\n"
		} else {
			text += "autopath cluster.local $DATA/search.conf\n"
		}
	}
	if g.chance(20) {
		in("shop.ext.test", `web.@ web.@/TXT web.@/SRV _http._tcp.web.@/SRV lb.@ lb.@/AAAA lb.@/SRV elb.@ elb.@/AAAA elb.@/SRV idle.@ db.@ db-0.db.@ db.@/SRV
			out.@ nope.@ @ ext.test/SOA ext.test/NS ns1.dns.ext.test 203.0.113.80`)
		text += braces("k8s_external ext.test "+g.maybe(20, "203.0.113.0/24"), g.maybe(30, "ttl 60"), g.maybe(30, "headless"), g.maybe(30, "fallthrough"), g.maybe(10, "apex ns"))
	}
	return text
}

func (g *generator) forward(from string) string {
	g.about(strings.ReplaceAll(`www.@/TXT www.@/MX www.@/HTTPS www.@/SRV v4.@ v4.@/AAAA zero.@ week.@ mixed.@ cname.@ cname.@/AAAA inward.@ dangling.@
		many.@ many.@ more.@ nas.lan db.corp.test 192.0.2.1`, "@", "example.test"))
	g.about(strings.ReplaceAll(`servfail.@ refused.@ referral.@ no-soa.@/AAAA bare.@ long-soa.@ aaaa-fails.@/AAAA renamed.@ glue.@ signed.@ subnet.@`, "@", "example.test"))
	// Upstreams have different views only where their order is fixed.
	up := func(quirk string) string { return fmt.Sprintf("$UP(%s,%d)", quirk, g.views) }
	g.views++
	quirk := g.one("plain", g.one("no-tcp", "authority", "lowercase", "no-opt", "edns-formerr", "edns-servfail", "edns-notimp", "edns-refused",
		"needs-rd", "hangs-up", "wrong-id-first", "cuts", "oversize", "trailing-bytes", "miscounts", g.one("edns-dropped", "referral")))
	to, own := up(quirk), ""
	switch g.IntN(8) {
	case 0:
		to, own = to+" "+g.one(up(quirk), "127.0.0.3:$PORT"), g.maybe(50, "policy random", "policy round_robin")
	case 1:
		to = g.one(to, up("slow"), up("servfail"), up("refused"), up("referral"), "127.0.0.3:$PORT", g.one(to, up("silent")))
		g.views++
		to, own = to+" "+up("plain"), "policy sequential\n"+g.maybe(25, "failover SERVFAIL REFUSED", "failover NXDOMAIN")
	case 2:
		to, own = "tls://"+up(g.one("plain", "hangs-up", "authority")), "tls $CA\ntls_servername upstream.test"
	case 3:
		to, own = "https://"+up(g.one("plain", "authority", "lowercase")), "tls $CA\n"+g.maybe(50, "tls_servername upstream.test")+"\n"+g.maybe(50, "doh_method GET", "doh_method POST")
	}
	next := g.maybe(8, "next NXDOMAIN", "next SERVFAIL REFUSED", "next_on_nodata", "except v4.example.test nas.lan")
	text := braces("forward "+from+" "+to, own, next, g.maybe(25, "force_tcp", "prefer_udp"),
		g.maybe(25, "max_concurrent 1000", "expire 30s", "max_fails 0", "health_check 1s no_rec"))
	if next != "" && g.chance(80) {
		g.views++
		text += "forward . " + up("plain") + "\n"
	}
	return text
}

func (g *generator) cache() string {
	return braces("cache "+g.one("30", "30", "", "10", "3", "300 example.test", "30 cluster.local"),
		g.maybe(15, "success 9984 30", "success 9984 60 20"), g.maybe(15, "denial 9984 5", "denial 9984 60 20"),
		g.maybe(15, "disable success cluster.local\ndisable denial cluster.local", "disable denial"),
		g.maybe(20, "prefetch 10", "serve_stale", "serve_stale 1h verify", "servfail 0", "keepttl"))
}

func (g *generator) hosts() string {
	g.about(`node1 node1.hosts.test node1.hosts.test/AAAA both.hosts.test/AAAA both.hosts.test/TXT mixed.hosts.test inline.hosts.test outside.hosts.test
		hosts.test www.example.test/AAAA 192.0.2.51 2001:db8::51 out.shop.svc.cluster.local`)
	return braces("hosts $DATA/hosts "+g.maybe(30, "hosts.test", "hosts.test in-addr.arpa"), g.maybe(50, "192.0.2.54 inline.hosts.test"),
		g.maybe(40, "ttl 60"), g.maybe(15, "no_reverse"), g.maybe(85, "fallthrough", "fallthrough", "fallthrough", "fallthrough test"))
}

func (g *generator) file() string {
	g.about(strings.ReplaceAll(`@/SOA @/NS @/MX @/TXT @ www.@ www.@/AAAA www.@/TXT short.@ in.@ in.@/TXT out.@ svc.@ dangling.@ out-gone.@ pay.@/AAAA x.wild.@ x.wild.@/AAAA
		b.wild.@ x.b.wild.@ _sip._tcp.@/SRV _tcp.@ www.old.@ x.sub.@ sub.@/NS outside.@`, "@", "zone.test"))
	return braces("file $DATA/zone.db zone.test", g.maybe(25, "fallthrough"))
}

func (g *generator) acl() string {
	return braces("acl "+g.one("", "example.test", "cluster.local", "corp.test"), g.maybe(40, "allow net 127.0.0.9"),
		g.one("filter type AAAA", "block type ANY TXT", "block net 127.0.0.1", "block net 10.0.0.0/8", "filter"))
}

func (g *generator) rewrite() string {
	rules := [][2]string{
		{"name shop.example.test web.shop.svc.cluster.local", "shop.example.test shop.example.test/SRV shop.example.test/AAAA"},
		{"name exact shop.example.test out.shop.svc.cluster.local", "shop.example.test shop.example.test/AAAA"},
		{"name exact old.example.test cname.example.test", "old.example.test old.example.test/AAAA"},
		{"name suffix .in.test .shop.svc.cluster.local" + g.maybe(70, " answer auto"), "web.in.test db.in.test/SRV out.in.test big.in.test nope.in.test"},
		{"name substring .in.test .example.test" + g.maybe(70, " answer auto"), "www.in.test cname.in.test www.in.test/MX glue.in.test nope.in.test"},
		{`name regex (.*)\.in\.test {1}.shop.svc.cluster.local answer name (.*)\.shop\.svc\.cluster\.local {1}.in.test` +
			g.maybe(40, ` answer value (.*)\.shop\.svc\.cluster\.local {1}.in.test`), "web.in.test db.in.test/SRV alias.in.test nope.in.test"},
		{"name prefix old. www.", "old.example.test old.zone.test"},
		{g.one("type ANY A", "type AAAA A"), "www.example.test/ANY www.example.test/AAAA web.shop.svc.cluster.local/ANY web.shop.svc.cluster.local/AAAA"},
		{"class CH IN", "www.example.test"},
		{"ttl regex .* " + g.one("15", "10-60", "100-"), "week.example.test zero.example.test nope.example.test db.shop.svc.cluster.local/SRV"},
		{"rcode " + g.one("regex .* SERVFAIL NOERROR", "suffix example.test NXDOMAIN NOERROR"), "servfail.example.test nope.example.test aaaa-fails.example.test/AAAA"},
		{"cname exact v4.example.test. www.example.test.", "cname.example.test cname.example.test/AAAA out-cname.shop.svc.cluster.local"},
	}
	rule := rules[g.IntN(len(rules))]
	g.about(rule[1])
	return "rewrite " + g.maybe(40, "stop ", "continue ") + rule[0]
}

func (g *generator) template() string {
	g.about(`ip-1-2.made.test ip-1-2.made.test/AAAA other.made.test other.made.test/TXT made.test www.example.test/AAAA out.shop.svc.cluster.local/AAAA`)
	const soa = `authority "made.test. 60 IN SOA ns.made.test. admin.made.test. 1 60 60 60 60"`
	return g.one(
		braces("template IN A made.test", `match ^ip-(?P<c>[0-9]+)-(?P<d>[0-9]+)\.`, `answer "{{ .Name }} 60 IN A 10.0.{{ .Group.c }}.{{ .Group.d }}"`, g.maybe(60, "fallthrough")),
		braces("template ANY AAAA", g.one("rcode NOERROR", "rcode NXDOMAIN"), g.maybe(40, soa)),
		braces("template ANY ANY made.test", "rcode "+g.one("NXDOMAIN", "REFUSED", "SERVFAIL"), g.maybe(60, soa)),
		braces("template IN ANY made.test", `answer "{{ .Name }} 600 IN CNAME `+g.one("www.example.test.", "web.shop.svc.cluster.local.", "nope.example.test.", "aaaa-fails.example.test.")+`"`),
		braces("template IN ANY made.test", `answer "{{ .Name }} 2 IN A 192.0.2.70"`, `additional "ns.made.test. 60 IN A 192.0.2.71"`),
	)
}

// dns64 mostly has allow_ipv4, since the clients here have no other address.
func (g *generator) dns64() string {
	in := func(zone, names string) { g.about(strings.ReplaceAll(names+" ", "@ ", zone+"/AAAA ")) }
	in("example.test", `www.@ v4.@ cname.@ dangling.@ many.@ zero.@ week.@ nope.@ servfail.@ refused.@ no-soa.@ aaaa-fails.@ glue.@ signed.@ @`)
	in("shop.svc.cluster.local", `web.@ dual.@ db.@ big.@ alias.@ out.@ out-cname.@ out-gone.@ pay.@ nope.@ @ v4.example.test.@ api.back.@`)
	in("test", `node1.hosts.@ short.zone.@ svc.zone.@ pay.zone.@ ip-1-2.made.@ web.shop.ext.@ db.corp.@`)
	if g.chance(10) {
		return g.one("dns64", "dns64 2001:db8::/32")
	}
	return braces("dns64", "allow_ipv4", g.maybe(40, "prefix 2001:db8:100::/40", "prefix 2001:db8:1:2::/64", "prefix 2001:db8::/80"), g.maybe(20, "translate_all"))
}

func (g *generator) small() string {
	g.about(`localhost localhost/AAAA a.localhost localhost.example.test 127.0.0.1 www.example.test/ANY version.bind/TXT glue.example.test`)
	return strings.Join([]string{
		g.maybe(50, "loadbalance"), g.maybe(40, "errors"), g.maybe(30, "loop"), g.maybe(8, "minimal"), g.maybe(8, "any"), g.maybe(8, "local"),
		g.maybe(12, "bufsize 512", "bufsize 1232"), g.maybe(5, "nsid east"), g.maybe(5, "chaos v1 ann"), g.maybe(5, "cancel"),
		g.maybe(10, braces("header", "response set ra"), braces("header", "response clear aa"), braces("header", "response set aa", "query set rd")),
	}, "\n")
}

// name returns a name that the Corefile knows, or one close to it.
func (g *generator) name() (name, qtype string) {
	name, qtype, typed := strings.Cut(g.one(g.topics[g.IntN(len(g.topics))]...), "/")
	if reverse, err := dns.ReverseAddr(name); err == nil {
		name, qtype = reverse, "PTR"
	} else if !typed {
		qtype = "A"
	}
	name = dns.Fqdn(name)
	if _, parent, _ := strings.Cut(name, "."); parent != "" && g.chance(8) {
		name = g.one("x."+name, parent)
	}
	if g.chance(20) {
		qtype = g.one("A", "AAAA", "AAAA", "SRV", "TXT", "CNAME", "MX", "NS", "SOA", "PTR", "HTTPS", "ANY")
	}
	return name, qtype
}

func (g *generator) question(name, qtype string) question {
	class := "IN"
	if name == "version.bind." || g.chance(3) {
		class = g.one("CH", "ANY")
	}
	if g.chance(12) {
		letters := []byte(name)
		for i, letter := range letters {
			if 'a' <= letter && letter <= 'z' && g.chance(50) {
				letters[i] -= 'a' - 'A'
			}
		}
		name = string(letters)
	}
	words := []string{name, class, qtype, g.maybe(20, "+tcp"), g.maybe(50, "+pod"), g.maybe(15, "+cd", "+ad", "+ad", "+nord")}
	if g.chance(50) {
		words = append(words, "+edns="+g.one("512", "1232", "1232", "4096"), g.maybe(20, "+do"), g.maybe(20, "+cookie", "+subnet", "+nsid"))
	}
	return question(strings.Join(slices.DeleteFunc(words, func(word string) bool { return word == "" }), " "))
}
