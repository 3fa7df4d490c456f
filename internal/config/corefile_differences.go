package config

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"musterdns.io/muster/ptr"
)

// Report is what an operator should know about a Corefile that loads.
type Report struct {
	// Warnings are those that a server would log.
	Warnings []string
	// NotChecked are the files and interfaces that this machine lacks.
	NotChecked []string
	// Differences are the ways in which Muster will not do as CoreDNS does, under their topics.
	Differences []Difference
}

// Difference is a deliberate difference from CoreDNS.
type Difference struct {
	// Topic is a directive and its first place, or "everywhere".
	Topic string
	Text  string
}

// Check loads the Corefile as one that will run on another machine, so the files that it names may be missing.
func (f *Flags) Check() (*Report, error) {
	if f.corefile.path == "" {
		return nil, errors.New("check needs a Corefile: give -conf FILE, or -conf stdin")
	}
	l := newLoader(f, &host{missing: unknown})
	l.thorough = true
	c, err := f.readCorefile(l)
	if err != nil {
		return nil, err
	}
	if err := f.overlay(c); err != nil {
		return nil, err
	}
	return &Report{Warnings: c.Warnings, NotChecked: l.notChecked, Differences: l.differences()}, nil
}

func (l *loader) differences() (all []Difference) {
	for _, d := range directiveDifferences {
		topic := ""
		var texts []string
		for _, b := range l.served {
			if at, ok := b.uses[d.directive]; ok {
				if topic == "" {
					topic = fmt.Sprintf("%s (%s)", d.directive, at)
				}
				texts = appendNew(texts, d.list(b)...)
			}
		}
		for _, text := range texts {
			all = append(all, Difference{topic, text})
		}
	}
	everywhere := []string{
		"A reload keeps sockets, watches and cache.",
		"After SIGTERM the watches go on, and the exit waits for 3 s without a query, up to 25 s or lameduck if that is longer.",
		"SIGUSR2 is ignored.",
	}
	if s := l.capitals; s != nil {
		everywhere = append(everywhere, fmt.Sprintf("Directives and options may have capitals, as at %s. CoreDNS refuses those, so a rollback needs lower case.", s.at))
	}
	for _, text := range everywhere {
		all = append(all, Difference{"everywhere", text})
	}
	return all
}

// notes collects the differences that apply.
type notes []string

func (n *notes) add(applies bool, format string, args ...any) {
	if applies {
		*n = append(*n, fmt.Sprintf(format, args...))
	}
}

func always(texts ...string) func(*serverBlock) []string {
	return func(*serverBlock) []string { return texts }
}

func (b *serverBlock) has(label string) bool {
	_, ok := b.uses[label]
	return ok
}

var directiveDifferences = []struct {
	directive string
	list      func(*serverBlock) []string
}{
	{"kubernetes", clusterDifferences},
	{"forward", forwardDifferences},
	{"cache", cacheDifferences},
	{"reload", always("There is no jitter, and a change may be seen before the interval is over.")},
	{"loadbalance", always("A set of addresses starts at a random member, and is not shuffled.")},
	{"autopath", always("If a later name of the search fails, the client gets the first name's denial, and searches on by itself.")},
	{"k8s_external", always("Its ttl holds for all of its records. A Service with both addresses and a host name gives only the addresses.")},
	{"template", always("A final CNAME is followed for every type.")},
	{"log", always("Sizes are the bytes on the wire. Lines are dropped, and counted, once 1 MiB of them waits for standard output.")},
	{"errors consolidate", always("Errors are in Muster's words, so a pattern may no longer match. A timeout still ends in i/o timeout.")},
	{"file", always("Any change to a zone file is taken, with or without a new serial.")},
	{"chaos", always("The version is Muster's unless the directive gives one, and the only authors are those that it gives.")},
	{"debug", always("A panic is still recovered.")},
	{"multisocket", always("It sets the number of UDP sockets, and TCP has one. With no number there is one for each core, up to eight, as without it.")},
}

func clusterDifferences(b *serverBlock) []string {
	a := &b.shared.Cluster.Authority
	n := notes{
		"Unless it falls through, a name that only has names below it, such as _tcp.SERVICE, is NODATA.",
		"The zone's NS is always ns.dns, which has the addresses of the Service in front of the server.",
		"Of several endpoints in slices of type FQDN, only the first gives a CNAME.",
		"Addresses start at a random member, with or without loadbalance. A truncated reply gives each client a steady subset of its own.",
	}
	n.add(len(a.Reverse) > 0, "A slice with no Service gives no PTR.")
	n.add(len(a.Reverse) > 0 && a.Guard.Mode != ptr.Off,
		"The PTR guard is on: a hand-made endpoint gives its address no PTR unless --ptr-allow covers it. --ptr-guard off undoes that.")
	n.add(len(a.Reverse) > 0 && len(a.Fallthrough) > 0, "An unknown address in --service-cidr or --pod-cidr, if those are given, is NXDOMAIN and does not fall through.")
	return n
}

func forwardDifferences(b *serverBlock) []string {
	n := notes{
		"Identical lookups in flight merge into one.",
		"A truncated reply is fetched again over TCP, and a query whose EDNS is refused is sent again without.",
		"Zone transfers are refused.",
		"Upstreams are asked to recurse, also for a query without RD.",
		"A name that loops back to Muster fails, with or without loop, and the process goes on.",
	}
	for _, f := range b.shared.Forwards {
		n.add(f.Failover, "A query with no reply after 200 to 400 ms is sent again, and SERVFAIL, REFUSED or a referral sends it to the next upstream. --failover=false undoes that.")
		n.add(f.Policy == Ordered, "An answer from any upstream but the first has a TTL of at most 5 s.")
		n.add(slices.ContainsFunc(f.Upstreams, func(u Upstream) bool { return u.File != "" }), "A resolv.conf is read again when it changes.")
		n.add(f.MaxConcurrent == 0, "The memory limit bounds the queries that wait for upstreams, to 9,000 in 170Mi. Past that, the client that has most gets REFUSED.")
		n.add(f.MaxConcurrent > 0, "At max_concurrent, the client that has most lookups gets REFUSED, and not whoever comes next.")
	}
	return n
}

func cacheDifferences(b *serverBlock) []string {
	c, rules := b.shared.Cache, b.shared.Rules
	var n notes
	if cluster := b.shared.Cluster; cluster != nil {
		a, ttl := &cluster.Authority, time.Duration(cluster.Authority.TTL)*time.Second
		disabled := anyCovers(c.Success.Disabled, a.Domains[0]) && anyCovers(c.Denial.Disabled, a.Domains[0])
		if anyCovers(c.Zones, a.Domains[0]) {
			n.add(!disabled, "Cluster answers are never cached, so a change shows at once and their TTLs do not count down.")
			n.add(ttl < max(c.Success.MinTTL, c.Denial.MinTTL), "Cluster answers keep their TTL of %d s, below the cache's minimum.", a.TTL)
		}
	}
	n.add(len(rules.Templates)+len(rules.Files) > 0, "Answers of template and file are never cached.")
	if len(b.shared.Forwards) == 0 {
		return n
	}
	n.add(true, "All blocks share one cache, whose bound is --cache-size, %d KiB. Capacities in the Corefile do not count.", b.config.CacheBytes>>10)
	n.add(true, "A query with a client subnet has a cache entry of its own.")
	n.add(true, "A denial lasts no longer than its SOA's minimum.")
	n.add(!b.has("cache serve_stale") && c.Stale.For > 0,
		"An expired answer stands in for a failing upstream, for up to %s and with TTL 30. --serve-stale 0 undoes that.", c.Stale.For)
	n.add(b.has("cache serve_stale"), "Unless it gives a time, verify waits for the upstream a little longer than read_timeout.")
	n.add(!b.has("cache prefetch"), "A popular answer is fetched again before it expires. prefetch 0 undoes that.")
	return n
}
