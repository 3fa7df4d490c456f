// Package forward reads the forward directive into a block's Forwards. Flags and policies forward too, so its stage is in the resolver.
package forward

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/config/corefile/syntax"
	"musterdns.io/muster/internal/config/parse"
	"musterdns.io/muster/internal/wire"
)

// Syntax reads the directive.
var Syntax = syntax.Directive{
	Form: "forward FROM TO...", Repeat: syntax.Adds, Parse: parseLine,
	Finish:      checkUpstreamHosts,
	Differences: differences,
}

func parseLine(b *syntax.ServerBlock, args []string) error {
	from, err := b.RequireZones(args[:1], nil)
	if err != nil {
		return err
	}
	if len(from) > 1 {
		b.Warn("%s is %d reverse zones, and as in CoreDNS only %s is forwarded: make the range a block's key, with forward . in it", args[0], len(from), from[0])
	}
	if len(args[1:]) > config.MaxUpstreams {
		return fmt.Errorf("it has %d upstreams, and may have %d", len(args[1:]), config.MaxUpstreams)
	}
	if err := b.Budgets.Routes.Peek(len(b.Block.Forwards) + 1); err != nil {
		return err
	}
	f := config.NewForward(from[0], nil)
	if err := syntax.Each(&f.Upstreams, func(text string) (config.Upstream, error) { return readUpstream(b, text) })(args[1:]); err != nil {
		return err
	}
	f.Upstreams = config.AppendNew(nil, f.Upstreams...)
	if err := b.Options(forwardOptions(b, &f)); err != nil {
		return err
	}
	if f.MaxAge > 0 && f.MaxAge < f.IdleTimeout {
		return fmt.Errorf("max_age is %s, and may not be less than expire, which is %s", f.MaxAge, f.IdleTimeout)
	}
	for _, earlier := range b.Block.Forwards {
		if earlier.From.Covers([]byte(f.From)) && len(earlier.Except)+len(earlier.NextOn) == 0 && !earlier.NextOnNoData {
			b.Warn("it has no effect, since the first line that matches is used, and the one for %s comes first: swap them", earlier.From)
			break
		}
	}
	b.Block.Forwards = append(b.Block.Forwards, f)
	return nil
}

func readUpstream(b *syntax.ServerBlock, text string) (config.Upstream, error) {
	u, err := parse.Upstream(b.Machine, text, true)
	_, notRange := netip.ParsePrefix(text)
	if isPath := notRange != nil && strings.Contains(text, "/") && !strings.Contains(text, "://"); isPath || u.File != "" {
		file, err := b.Existing(text)
		return config.Upstream{File: file}, err
	}
	return u, err
}

func forwardOptions(b *syntax.ServerBlock, f *config.Forward) syntax.Options {
	// needsTLS warns, since whoever sets it thinks that the queries are private.
	needsTLS := func(set syntax.Setter) syntax.Setter {
		return func(args []string) error {
			if !slices.ContainsFunc(f.Upstreams, func(u config.Upstream) bool { return u.TLS }) {
				b.Warn("it has no effect, since no upstream starts with tls:// or https://")
			}
			return set(args)
		}
	}
	file := func(into *string) syntax.Setter {
		return syntax.One(into, func(name string) (string, error) { return b.Existing(b.Path(name)) })
	}
	return syntax.Options{
		"except ZONE...": func(args []string) error {
			zones, err := b.ParseZones(args, nil)
			f.Except = append(f.Except, zones...)
			return err
		},
		"policy NAME":            syntax.One(&f.Policy, parse.Choice(map[string]config.Policy{"random": config.Random, "round_robin": config.RoundRobin, "sequential": config.Ordered})),
		"force_tcp":              syntax.On(&f.ForceTCP),
		"prefer_udp":             syntax.On(&f.PreferUDP),
		"source_address ADDRESS": syntax.One(&f.Source, parse.Addr),
		"tls [CERT] [KEY] [CA]": needsTLS(func(args []string) error {
			if len(args) == 1 {
				return file(&f.TLS.CAFile)(args)
			}
			return syntax.InTurn(file(&f.TLS.CertFile), file(&f.TLS.KeyFile), file(&f.TLS.CAFile))(args)
		}),
		"tls_servername NAME": needsTLS(syntax.One(&f.TLS.ServerName, parse.Verbatim)),

		"read_timeout DURATION": syntax.One(&f.Timeout, parse.DurationIn(time.Millisecond, parse.Longest)),
		"max_concurrent COUNT":  syntax.One(&f.MaxConcurrent, parse.Count),
		"max_connect_attempts COUNT": func(args []string) error {
			err := syntax.One(&f.MaxAttempts, parse.Count)(args)
			if err == nil && f.MaxAttempts == 0 {
				b.Warn("attempts are always bounded, so 0 means two for each upstream")
			}
			return err
		},
		"failover RCODE...": syntax.Each(&f.FailoverOn, func(text string) (int, error) {
			code, err := parse.Rcode(text)
			if err == nil && code == dns.RcodeSuccess {
				err = errors.New("NOERROR is no failure: remove it")
			}
			return code, err
		}),
		"failfast_all_unhealthy_upstreams": syntax.On(&f.FailFast),
		"next RCODE...":                    syntax.Each(&f.NextOn, parse.Rcode),
		"next_on_nodata":                   syntax.On(&f.NextOnNoData),

		"max_fails COUNT": syntax.One(&f.Health.MaxFails, parse.Count),
		"health_check DURATION [no_rec] [domain] [NAME]": func(args []string) error { return healthCheck(b, &f.Health, args) },
		"expire DURATION":      syntax.One(&f.IdleTimeout, parse.DurationIn(0, parse.Longest)),
		"max_age DURATION":     syntax.One(&f.MaxAge, parse.DurationIn(0, parse.Longest)),
		"max_idle_conns COUNT": syntax.One(&f.MaxIdleConns, parse.Count),

		"doh_method METHOD": func(args []string) error {
			if !slices.ContainsFunc(f.Upstreams, func(u config.Upstream) bool { return u.HTTPS }) {
				return b.NoEffect("no upstream starts with https://")(args)
			}
			return syntax.One(&f.HTTPSGet, parse.Choice(map[string]bool{"get": true, "post": false}))(args)
		},
		"resolver ADDRESS...": func(args []string) error {
			if !slices.ContainsFunc(f.Upstreams, func(u config.Upstream) bool { return u.Host != "" }) {
				return b.NoEffect("no upstream is a host name")(args)
			}
			return syntax.Each(&f.Resolvers, parse.ServerAddr)(args)
		},
	}
}

func healthCheck(b *syntax.ServerBlock, h *config.HealthCheck, args []string) error {
	interval, err := parse.DurationIn(0, parse.Longest)(args[0])
	if err != nil {
		return err
	}
	if interval == 0 {
		b.Warn("probes need a pause between them, so it stays %s: max_fails 0 turns them off", h.Interval)
	} else {
		h.Interval = interval
	}
	for args = args[1:]; len(args) > 0; args = args[1:] {
		switch {
		case strings.EqualFold(args[0], "no_rec"):
			h.NoRecursion = true
		case strings.EqualFold(args[0], "domain") && len(args) > 1:
			args = args[1:]
			if h.Name, err = wire.ParseName(args[0]); err != nil {
				return err
			}
		default:
			return fmt.Errorf("%q is not expected here: after the interval come no_rec and domain NAME", args[0])
		}
	}
	return nil
}

func differences(b *syntax.ServerBlock) []string {
	var n syntax.Notes
	for _, f := range b.Block.Forwards {
		several := len(f.Upstreams) > 1 || f.Upstreams[0].File != "" || f.Upstreams[0].Host != ""
		n.Add(f.Failover && several, "A query with no reply after 200 to 400 ms is sent again, and SERVFAIL, REFUSED or a referral sends it to the next upstream. --failover=false undoes that.")
		n.Add(f.Failover && !several, "A query with no reply after 400 ms is sent again. --failover=false undoes that.")
		n.Add(f.Policy == config.Ordered && several, "An answer from any upstream but the first has a TTL of at most 5 s.")
		n.Add(slices.ContainsFunc(f.Upstreams, func(u config.Upstream) bool { return u.File != "" }), "A resolv.conf is read again when it changes.")
		n.Add(slices.ContainsFunc(f.Upstreams, func(u config.Upstream) bool { return u.HTTPS }), "Over HTTPS, the Host header has the server name, and no redirect is followed.")
		n.Add(f.MaxConcurrent == 0, "The memory limit bounds the queries that wait for upstreams, to 9,000 in 170Mi. Past that, the client that has most gets REFUSED.")
		n.Add(f.MaxConcurrent > 0, "At max_concurrent, the client that has most lookups gets REFUSED, and not whoever comes next.")
	}
	return n
}
