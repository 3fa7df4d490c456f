package config

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/wire"
)

func (b *serverBlock) forward(args []string) error {
	from, err := b.parseZones(args[:1], nil)
	if err != nil {
		return err
	}
	if len(from) > 1 {
		b.warn("%s is %d reverse zones, and as in CoreDNS only %s is forwarded: make the range a block's key, with forward . in it", args[0], len(from), from[0])
	}
	if len(args[1:]) > maxUpstreams {
		return fmt.Errorf("it has %d upstreams, and may have %d", len(args[1:]), maxUpstreams)
	}
	if err := b.budgets.routes.peek(len(b.shared.Forwards) + 1); err != nil {
		return err
	}
	f := NewForward(from[0], nil)
	if err := each(&f.Upstreams, b.upstream)(args[1:]); err != nil {
		return err
	}
	f.Upstreams = appendNew(nil, f.Upstreams...)
	if err := b.options(b.forwardOptions(&f)); err != nil {
		return err
	}
	if f.MaxAge > 0 && f.MaxAge < f.IdleTimeout {
		return fmt.Errorf("max_age is %s, and may not be less than expire, which is %s", f.MaxAge, f.IdleTimeout)
	}
	for _, earlier := range b.shared.Forwards {
		if earlier.From.Covers([]byte(f.From)) && len(earlier.Except)+len(earlier.NextOn) == 0 && !earlier.NextOnNoData {
			b.warn("it has no effect, since the first line that matches is used, and the one for %s comes first: swap them", earlier.From)
			break
		}
	}
	b.shared.Forwards = append(b.shared.Forwards, f)
	return nil
}

func (b *serverBlock) upstream(text string) (Upstream, error) {
	if scheme, _, _ := strings.Cut(strings.ToLower(text), "://"); scheme == "https" && len(scheme) < len(text) {
		return Upstream{}, fmt.Errorf("%q: DNS over HTTPS is not supported: use the provider's tls:// address", text)
	}
	u, err := parseUpstream(b.machine, text, true)
	_, notRange := netip.ParsePrefix(text)
	if isPath := notRange != nil && strings.Contains(text, "/") && !strings.Contains(text, "://"); isPath || u.File != "" {
		file, err := b.existing(text)
		return Upstream{File: file}, err
	}
	return u, err
}

func (b *serverBlock) forwardOptions(f *Forward) options {
	// needsTLS warns, since whoever sets it thinks that the queries are private.
	needsTLS := func(set setter) setter {
		return func(args []string) error {
			if !slices.ContainsFunc(f.Upstreams, func(u Upstream) bool { return u.TLS }) {
				b.warn("it has no effect, since no upstream starts with tls://")
			}
			return set(args)
		}
	}
	file := func(into *string) setter {
		return one(into, func(name string) (string, error) { return b.existing(b.path(name)) })
	}
	return options{
		"except ZONE...": func(args []string) error {
			zones, err := b.parseZones(args, nil)
			f.Except = append(f.Except, zones...)
			return err
		},
		"policy NAME": one(&f.Policy, parseChoice(map[string]Policy{"random": Random, "round_robin": RoundRobin, "sequential": Ordered})),
		"force_tcp":   on(&f.ForceTCP),
		"prefer_udp":  on(&f.PreferUDP),
		"source_address ADDRESS": one(&f.Source, func(text string) (netip.Addr, error) {
			addr, err := netip.ParseAddr(text)
			if err != nil {
				return addr, fmt.Errorf("%q is not an IP address", text)
			}
			return addr.Unmap(), nil
		}),
		"tls [CERT] [KEY] [CA]": needsTLS(func(args []string) error {
			if len(args) == 1 {
				return file(&f.TLS.CAFile)(args)
			}
			return inTurn(file(&f.TLS.CertFile), file(&f.TLS.KeyFile), file(&f.TLS.CAFile))(args)
		}),
		"tls_servername NAME": needsTLS(one(&f.TLS.ServerName, verbatim)),

		"read_timeout DURATION": one(&f.Timeout, duration(time.Millisecond, longest)),
		"max_concurrent COUNT":  one(&f.MaxConcurrent, parseCount),
		"max_connect_attempts COUNT": func(args []string) error {
			err := one(&f.MaxAttempts, parseCount)(args)
			if err == nil && f.MaxAttempts == 0 {
				b.warn("attempts are always bounded, so 0 means two for each upstream")
			}
			return err
		},
		"failover RCODE...": each(&f.FailoverOn, func(text string) (int, error) {
			code, err := parseRcode(text)
			if err == nil && code == dns.RcodeSuccess {
				err = errors.New("NOERROR is no failure: remove it")
			}
			return code, err
		}),
		"failfast_all_unhealthy_upstreams": on(&f.FailFast),
		"next RCODE...":                    each(&f.NextOn, parseRcode),
		"next_on_nodata":                   on(&f.NextOnNoData),

		"max_fails COUNT": one(&f.Health.MaxFails, parseCount),
		"health_check DURATION [no_rec] [domain] [NAME]": func(args []string) error { return b.healthCheck(&f.Health, args) },
		"expire DURATION":      one(&f.IdleTimeout, duration(0, longest)),
		"max_age DURATION":     one(&f.MaxAge, duration(0, longest)),
		"max_idle_conns COUNT": one(&f.MaxIdleConns, parseCount),

		"doh_method METHOD": b.idle("no upstream is reached over HTTPS"),
		"resolver ADDRESS...": func(args []string) error {
			if !slices.ContainsFunc(f.Upstreams, func(u Upstream) bool { return u.Host != "" }) {
				return b.idle("no upstream is a host name")(args)
			}
			return each(&f.Resolvers, parseServerAddr)(args)
		},
	}
}

func (b *serverBlock) healthCheck(h *HealthCheck, args []string) error {
	interval, err := duration(0, longest)(args[0])
	if err != nil {
		return err
	}
	if interval == 0 {
		b.warn("probes need a pause between them, so it stays %s: max_fails 0 turns them off", h.Interval)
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
