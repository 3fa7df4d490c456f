package config

import (
	"log/slog"
	"net/netip"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/ptr"
	"musterdns.io/muster/zone"
)

// Each test here loads a block with some lines, and compares the whole Config with that of fewer lines after a change.

var corefileFiles = []string{"f", "search a.test b.test\n", "cert", "", "key", "", "ca", "", "dir/ca", "", "dir/f", ""}

// corefileOptions checks options of one directive, each of which changes a part of the Config.
func corefileOptions[T any](t *testing.T, directive string, part func(*Config) T, changes map[string]func(T)) {
	t.Helper()
	corefileFolder(t, corefileFiles...)
	for option, change := range changes {
		want := corefileLoad(t, corefileBlock(directive))
		change(part(want))
		corefileSame(t, directive+" { "+option+" }", corefileLoad(t, corefileBlock(directive+" { "+option+" }")), want)
	}
}

func TestCorefileKubernetesOptions(t *testing.T) {
	corefileOptions(t, "kubernetes k8s.test", func(c *Config) *Cluster { return c.Blocks[0].Cluster }, map[string]func(*Cluster){
		"pods disabled; ttl 5": func(*Cluster) {},
		"pods insecure":        func(c *Cluster) { c.Authority.Pods = zone.PodsInsecure },
		"pods verified": func(c *Cluster) {
			c.Authority.Pods, c.Authority.Guard.Mode, c.Source.Pods = zone.PodsVerified, ptr.Verified, true
		},
		"ttl 0":                         func(c *Cluster) { c.Authority.TTL = 0 },
		"fallthrough":                   func(c *Cluster) { c.Authority.Fallthrough = everyZone() },
		"fallthrough a 10.0.0.0/8":      func(c *Cluster) { c.Authority.Fallthrough = corefileNames("a 10.in-addr.arpa") },
		"namespaces a b; namespaces c":  func(c *Cluster) { c.Authority.Only = []string{"a", "b", "c"} },
		"namespace_labels dns = Yes":    func(c *Cluster) { c.Authority.DeclaredOnly, c.Source.NamespaceLabels = true, "dns=Yes" },
		"labels tier in (b, a), !quiet": func(c *Cluster) { c.Source.Labels = "!quiet,tier in (a,b)" },
		"endpoint_pod_names":            func(c *Cluster) { c.Source.PodHostnames = true },
		"noendpoints":                   func(c *Cluster) { c.Source.NoEndpoints = true },
		"ignore empty_service":          func(c *Cluster) { c.Authority.HideEmpty = true },
		"kubeconfig f Dev":              func(c *Cluster) { c.Source.Kubeconfig, c.Source.Context = "f", "Dev" },
		"endpoint https://192.0.2.1:6443; tls cert key ca": func(c *Cluster) {
			c.Source = Source{Server: "https://192.0.2.1:6443", CertFile: "cert", KeyFile: "key", CAFile: "ca"}
		},
		"apiserver_qps 2.5":                  func(c *Cluster) { c.Source.QPS, c.Source.Burst = 2.5, 10 },
		"apiserver_qps 2; apiserver_burst 3": func(c *Cluster) { c.Source.QPS, c.Source.Burst = 2, 3 },
	})
}

func TestCorefileForwardOptions(t *testing.T) {
	corefileOptions(t, "forward . tls://192.0.2.1", func(c *Config) *Forward { return &c.Blocks[0].Forwards[0] }, map[string]func(*Forward){
		"prefer_udp; policy random; tls":   func(f *Forward) { f.PreferUDP = true },
		"except a b; except c":             func(f *Forward) { f.Except = corefileNames("a b c") },
		"policy round_robin":               func(f *Forward) { f.Policy = RoundRobin },
		"policy sequential":                func(f *Forward) { f.Policy = Ordered },
		"force_tcp; prefer_udp":            func(f *Forward) { f.ForceTCP, f.PreferUDP = true, true },
		"source_address 192.0.2.9":         func(f *Forward) { f.Source = netip.MustParseAddr("192.0.2.9") },
		"tls ca":                           func(f *Forward) { f.TLS.CAFile = "ca" },
		"tls cert key":                     func(f *Forward) { f.TLS = UpstreamTLS{CertFile: "cert", KeyFile: "key"} },
		"tls cert key ca":                  func(f *Forward) { f.TLS = UpstreamTLS{CertFile: "cert", KeyFile: "key", CAFile: "ca"} },
		"tls_servername dns.test":          func(f *Forward) { f.TLS.ServerName = "dns.test" },
		"read_timeout 500ms":               func(f *Forward) { f.Timeout = 500 * time.Millisecond },
		"max_concurrent 10":                func(f *Forward) { f.MaxConcurrent = 10 },
		"max_connect_attempts 3":           func(f *Forward) { f.MaxAttempts = 3 },
		"failover nxdomain NOTIMP":         func(f *Forward) { f.FailoverOn = []int{3, 4} },
		"failfast_all_unhealthy_upstreams": func(f *Forward) { f.FailFast = true },
		"next NXDOMAIN; next_on_nodata":    func(f *Forward) { f.NextOn, f.NextOnNoData = []int{3}, true },
		"max_fails 0":                      func(f *Forward) { f.Health.MaxFails = 0 },
		"health_check 5s":                  func(f *Forward) { f.Health.Interval = 5 * time.Second },
		"health_check 1s domain a no_rec":  func(f *Forward) { f.Health = HealthCheck{time.Second, 2, wire.MustName("a"), true} },
		"expire 1s; max_age 1m":            func(f *Forward) { f.IdleTimeout, f.MaxAge = time.Second, time.Minute },
		"max_idle_conns 99":                func(f *Forward) { f.MaxIdleConns = 99 },
	})
}

func TestCorefileCacheOptions(t *testing.T) {
	const s = time.Second
	corefileOptions(t, "cache", func(c *Config) *Cache { return c.Blocks[0].Cache }, map[string]func(*Cache){
		"success 9984; denial 1":             func(c *Cache) { c.Success.MaxTTL, c.Denial.MaxTTL = 3600*s, 1800*s },
		"success 1 60":                       func(c *Cache) { c.Success.MaxTTL = 60 * s },
		"denial 1 60 0":                      func(c *Cache) { c.Denial = Retention{MaxTTL: 60 * s} },
		"servfail 0":                         func(c *Cache) { c.ServFail = 0 },
		"keepttl":                            func(c *Cache) { c.KeepTTL = true },
		"disable success; disable denial a":  func(c *Cache) { c.Success.Disabled, c.Denial.Disabled = everyZone(), corefileNames("a") },
		"prefetch 0":                         func(c *Cache) { c.Prefetch.Hits = 0 },
		"prefetch 10 30s 25%":                func(c *Cache) { c.Prefetch = Prefetch{10, 30 * s, 25} },
		"serve_stale":                        func(c *Cache) { c.Stale = Stale{All: true, For: time.Hour} },
		"serve_stale_policy prefer_positive": func(c *Cache) { c.Stale.PreferPositive = true },
		"serve_stale 0s":                     func(c *Cache) { c.Stale = Stale{All: true} },
		"serve_stale 24h immediate 30s 10s":  func(c *Cache) { c.Stale = Stale{All: true, For: 24 * time.Hour, TTL: 30 * s, Recheck: 10 * s} },
		"serve_stale 1m verify":              func(c *Cache) { c.Stale = Stale{All: true, For: time.Minute, After: AfterTimeout} },
		"serve_stale 1m verify 1s 2s 3s":     func(c *Cache) { c.Stale = Stale{All: true, For: time.Minute, After: s, TTL: 2 * s, Recheck: 3 * s} },
	})
}

func TestCorefileOptionsOfRules(t *testing.T) {
	rules, re := func(c *Config) *Rules { return c.Blocks[0].Rules }, regexp.MustCompile
	corefileOptions(t, "errors", rules, map[string]func(*Rules){
		"stacktrace": func(r *Rules) { r.Errors.Stacktrace = true },
		`consolidate 5m ".* i/o timeout$"; consolidate 1s a warning show_first; consolidate 1s b show_first`: func(r *Rules) {
			r.Errors.Consolidate = []Consolidation{
				{5 * time.Minute, re(".* i/o timeout$"), slog.LevelError, false}, {time.Second, re("a"), slog.LevelWarn, true}, {time.Second, re("b"), slog.LevelError, true},
			}
		},
	})
	corefileOptions(t, "log", rules, map[string]func(*Rules){
		"class denial; class error": func(r *Rules) { r.Logs[0].Classes = LogDenial | LogError },
		"class success":             func(r *Rules) { r.Logs[0].Classes = LogSuccess },
		"class all error":           func(*Rules) {},
	})
	corefileOptions(t, "hosts", rules, map[string]func(*Rules){
		"ttl 60; reload 0s; no_reverse": func(r *Rules) { r.Hosts.TTL, r.Hosts.Reload, r.Hosts.NoReverse = 60, 0, true },
		"fallthrough a; fallthrough_unsupported": func(r *Rules) {
			r.Hosts.Fallthrough, r.Hosts.FallthroughUnsupported = corefileNames("a"), true
		},
		"192.0.2.1 a ttl; ::1 *.b": func(r *Rules) {
			r.Hosts.Inline = []Host{{netip.MustParseAddr("192.0.2.1"), corefileNames("a ttl")}, {netip.IPv6Loopback(), corefileNames("*.b")}}
		},
	})
	corefileOptions(t, "loop; file f", rules, map[string]func(*Rules){
		"reload 0; reload_by_mtime; fallthrough": func(r *Rules) { r.Files[0].Reload, r.Files[0].Fallthrough = 0, everyZone() },
	})
	records := func(text string) []*RecordTemplate { return []*RecordTemplate{{Text: text}} }
	corefileOptions(t, "template IN A", rules, map[string]func(*Rules){
		"match A b; match c":             func(r *Rules) { r.Templates[0].Match = []*regexp.Regexp{re("A"), re("b"), re("c")} },
		`answer "{{.Name}} 5 A 0.0.0.0"`: func(r *Rules) { r.Templates[0].Answer = records("{{.Name}} 5 A 0.0.0.0") },
		`authority "a. NS b."`:           func(r *Rules) { r.Templates[0].Authority = records("a. NS b.") },
		`additional "a. NS b."`:          func(r *Rules) { r.Templates[0].Additional = records("a. NS b.") },
		"rcode NXDOMAIN; fallthrough":    func(r *Rules) { r.Templates[0].Rcode, r.Templates[0].Fallthrough = 3, everyZone() },
		`ederror 15 "Not here"`:          func(r *Rules) { r.Templates[0].ExtendedError = &ExtendedError{15, "Not here"} },
	})
	corefileOptions(t, "kubernetes a; k8s_external b", rules, map[string]func(*Rules){
		"apex ns; ttl 30; headless; fallthrough": func(r *Rules) { r.External = &External{corefileNames("b"), "ns", 30, true, everyZone()} },
	})
	corefileOptions(t, "local", rules, map[string]func(*Rules){
		"localhost_prefix on": func(*Rules) {}, "localhost_prefix off": func(r *Rules) { r.Local.Prefix = false },
	})
}

func TestCorefileDirectives(t *testing.T) {
	corefileFolder(t, corefileFiles...)
	addr, root := netip.MustParseAddr, everyZone()
	ranges := func(list string) []netip.Prefix { all, _ := parseList(list, parseRange); return all }
	rules := func(r Rules) func(*Config, *Block) { return func(_ *Config, b *Block) { b.Rules = &r } }
	endpoint := func(addr string, kind EndpointKind) func(*Config, *Block) {
		return func(c *Config, b *Block) {
			c.Endpoints, b.Metrics = []Endpoint{{Addr: addr, Kind: kind}}, kind == Metrics
		}
	}
	cluster := func(domains, reverse string, ttl uint32) *Cluster {
		return &Cluster{Authority: zone.Authority{
			Domains: corefileNames(domains), Reverse: corefileNames(reverse), PassRanges: true, TTL: ttl, Guard: ptr.Guard{Mode: ptr.Standard},
		}}
	}
	cache := func(ttl time.Duration, zones string) *Cache {
		c, kept := NewCache(), Retention{MinTTL: 5 * time.Second, MaxTTL: ttl * time.Second}
		c.Zones, c.Success, c.Denial, c.ServFail = corefileNames(zones), kept, kept, 5*time.Second
		return &c
	}
	custom, _ := parseLogFormat("{name} {type}")
	for lines, change := range map[string]func(*Config, *Block){
		"loop":                                   func(*Config, *Block) {},
		"debug":                                  func(c *Config, _ *Block) { c.Debug = true },
		"reload":                                 func(c *Config, _ *Block) { c.Follow = 30 * time.Second },
		"reload 2s 1s":                           func(c *Config, _ *Block) { c.Follow = 2 * time.Second },
		"health":                                 endpoint(":8080", Health),
		"ready":                                  endpoint(":8181", Ready),
		"prometheus":                             endpoint("localhost:9153", Metrics),
		"pprof":                                  endpoint("localhost:6053", Pprof),
		"ready [::1]:0 { monitor continuously }": endpoint("[::1]:0", Ready),
		"health :1 { lameduck 5s }":              func(c *Config, b *Block) { endpoint(":1", Health)(c, b); c.Lameduck = 5 * time.Second },
		"multisocket":                            func(*Config, *Block) {},
		"multisocket 4":                          func(_ *Config, b *Block) { b.Sockets = 4 },
		"timeouts { maxtcpqueries -1 }":          func(*Config, *Block) {},
		"bind ::; bind 127.0.0.1":                func(*Config, *Block) {},
		"bind 127.0.0.1 127.0.0.2 { except 127.0.0.1 }; bind ::1": func(_ *Config, b *Block) {
			b.Listen = []Listen{{Addr: addr("127.0.0.2"), Port: 53}, {Addr: addr("::1"), Port: 53}}
		},
		"timeouts { read 1s; write 2; idle 1m; maxtcpqueries 9 }": func(_ *Config, b *Block) {
			b.TCP = TCP{Read: time.Second, Write: 2 * time.Second, Idle: time.Minute, MaxQueries: 9}
		},

		"kubernetes":                    func(_ *Config, b *Block) { b.Cluster = cluster(".", "in-addr.arpa ip6.arpa", 5) },
		"kubernetes 10.96.0.0/15 b a b": func(_ *Config, b *Block) { b.Cluster = cluster("b a", "96.10.in-addr.arpa 97.10.in-addr.arpa", 5) },
		"cache 30 a b":                  func(_ *Config, b *Block) { b.Cache = cache(30, "a b") },
		"kubernetes a { ttl 60 }; cache 9": func(_ *Config, b *Block) {
			b.Cluster, b.Cache, b.Rules = cluster("a", "", 9), cache(9, "."), &Rules{TTLCap: &TTLCap{root, 9, 9, true}}
		},
		"kubernetes a { ttl 60 }; cache 9 b": func(_ *Config, b *Block) {
			b.Cluster, b.Cache, b.Rules = cluster("a", "", 60), cache(9, "b"), &Rules{TTLCap: &TTLCap{corefileNames("b"), 9, 9, false}}
		},
		"forward a 192.0.2.1 192.0.2.1:53 dns://[::1]:54 tls://192.0.2.2%dns.test ns.test f; forward . ::1": func(_ *Config, b *Block) {
			b.Forwards = []Forward{NewForward(wire.MustName("a"), []Upstream{
				{Addr: addr("192.0.2.1"), Port: 53}, {Addr: addr("::1"), Port: 54}, {Addr: addr("192.0.2.2"), Port: 853, TLS: true, ServerName: "dns.test"},
				{Host: "ns.test", Port: 53}, {File: "f"},
			}), NewForward(wire.Root, []Upstream{{Addr: addr("::1"), Port: 53}})}
		},
		"loadbalance round_robin":           func(_ *Config, b *Block) { b.Rotate = true },
		"loadbalance { prefer 10.0.0.0/8 }": func(_ *Config, b *Block) { b.Rotate, b.Rules = true, &Rules{Prefer: ranges("10.0.0.0/8")} },
		"kubernetes a; k8s_external": func(_ *Config, b *Block) {
			b.Cluster, b.Rules = cluster("a", "", 5), &Rules{External: newExternal(root)}
			b.Cluster.Source.ExternalAddrs = true
		},

		"any; minimal; whoami":             rules(Rules{Any: true, Minimal: true, Whoami: true}),
		"nsid; bufsize; cancel":            rules(Rules{NSID: Hostname(), BufSize: 1232, Cancel: 5001 * time.Millisecond}),
		"nsid A b; bufsize 512; cancel 1s": rules(Rules{NSID: "A b", BufSize: 512, Cancel: time.Second}),
		"errors stdout; local; chaos":      rules(Rules{Errors: &Errors{}, Local: newLocal(), Chaos: &Chaos{}}),
		"chaos V1 b a b":                   rules(Rules{Chaos: &Chaos{"V1", []string{"a", "b"}}}),
		`log; log a b "{name} {type}"`:     rules(Rules{Logs: []Log{newLog(wire.Root), {wire.MustName("a"), LogAll, custom}, {wire.MustName("b"), LogAll, custom}}}),
		"hosts":                            rules(Rules{Hosts: NewHosts(root)}),
		"hosts f a; root dir":              rules(Rules{Hosts: &Hosts{File: "dir/f", Zones: corefileNames("a"), TTL: 3600, Reload: 5 * time.Second}}),
		"file f a b":                       rules(Rules{Files: []ZoneFile{newZoneFile("f", wire.MustName("a")), newZoneFile("f", wire.MustName("b"))}}),
		"template ch txt a":                rules(Rules{Templates: []Template{{Class: dns.ClassCHAOS, Type: dns.TypeTXT, Zones: corefileNames("a")}}}),
		"autopath a f":                     rules(Rules{Autopath: &Autopath{Zones: corefileNames("a"), Search: corefileNames("a.test b.test")}}),
		"header { query clear rd; response set aa ra; response clear aa }": rules(Rules{Header: Header{
			HeaderFlags{RD: FlagCleared}, HeaderFlags{AA: FlagCleared, RA: FlagSet},
		}}),
		"acl a { allow net 10.0.0.0/8 ::1; block type ANY a net *; filter type * net 192.0.2.1; drop }": rules(Rules{ACLs: []ACL{{corefileNames("a"), []ACLPolicy{
			{ACLAllow, nil, ranges("10.0.0.0/8 ::1")}, {ACLBlock, []uint16{255, 1}, nil}, {ACLFilter, nil, ranges("192.0.2.1")}, {ACLDrop, nil, nil},
		}}}}),
	} {
		got, want := corefileLoad(t, corefileBlock(lines)), corefileLoad(t, ". {\n}")
		change(want, want.Blocks[0])
		want.Blocks[0].Features, want.Blocks[0].Unanswered = got.Blocks[0].Features, got.Blocks[0].Unanswered
		corefileSame(t, lines, got, want)
	}

	c := corefileLoad(t, corefileBlock("kubernetes a { pods verified }; autopath @kubernetes"))
	if a := c.Blocks[0].Rules.Autopath; !a.Kubernetes || strings.Contains(strings.Join(c.Warnings, ""), "no effect") {
		t.Errorf("autopath @kubernetes gives %+v and %q", a, c.Warnings)
	}
	interfaces, err := readInterfaces()
	if err != nil {
		t.Fatal(err)
	}
	loopback := "lo"
	if interfaces[loopback] == nil {
		loopback = "lo0"
	}
	if got := corefileLoad(t, corefileBlock("bind "+loopback)).Blocks[0].Listen; got[0].Addr != addr("127.0.0.1") {
		t.Errorf("bind %s gives %v", loopback, got)
	}
}

func TestCorefileRewrites(t *testing.T) {
	corefileFolder(t)
	exact := Pattern{From: "a.", To: "b."}
	regex := func(from, to string) Pattern { return Pattern{MatchRegex, from, to, regexp.MustCompile(from)} }
	for rule, want := range map[string]Rewrite{
		"name A b":                             {Pattern: exact},
		"stop name exact a b.":                 {Pattern: exact},
		"continue name suffix a b answer auto": {Continue: true, Pattern: Pattern{Kind: MatchSuffix, From: "a.", To: "b."}, AnswerAuto: true},
		"name prefix a b":                      {Pattern: Pattern{Kind: MatchPrefix, From: "a.", To: "b."}},
		"name substring a b":                   {Pattern: Pattern{Kind: MatchSubstring, From: "a.", To: "b."}},
		`stop { name regex (\S+)\.a {1}.b; answer name (.*)\.b {1}.a; answer value c d; value e f }`: {
			Pattern: regex(`(\S+)\.a`, "{1}.b."), AnswerNames: []Pattern{regex(`(.*)\.b`, "{1}.a.")}, AnswerValues: []Pattern{regex("c", "d."), regex("e", "f.")},
		},
		"{ name a b }":              {Pattern: exact},
		"type any HINFO":            {Field: RewriteType, From: dns.TypeANY, To: dns.TypeHINFO},
		"class CH in":               {Field: RewriteClass, From: dns.ClassCHAOS, To: dns.ClassINET},
		"ttl a 10":                  {Field: RewriteTTL, Pattern: Pattern{From: "a."}, MinTTL: 10, MaxTTL: 10},
		"ttl a 5-30":                {Field: RewriteTTL, Pattern: Pattern{From: "a."}, MinTTL: 5, MaxTTL: 30},
		"ttl a -30":                 {Field: RewriteTTL, Pattern: Pattern{From: "a."}, MaxTTL: 30},
		"ttl regex .* 5-":           {Field: RewriteTTL, Pattern: regex(".*", ""), MinTTL: 5, MaxTTL: noMaxTTL},
		"rcode suffix a SERVFAIL 3": {Field: RewriteRcode, Pattern: Pattern{Kind: MatchSuffix, From: "a."}, From: 2, To: 3},
		"cname a b":                 {Field: RewriteCNAME, Pattern: exact},
	} {
		got := corefileLoad(t, corefileBlock("rewrite "+rule)).Blocks[0].Rules
		corefileSame(t, rule, &Config{Blocks: []*Block{{Rules: got}}}, &Config{Blocks: []*Block{{Rules: &Rules{Rewrites: []Rewrite{want}}}}})
	}
}
