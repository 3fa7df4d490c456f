package cache

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/config/corefile/syntax"
	"musterdns.io/muster/internal/config/parse"
	"musterdns.io/muster/internal/wire"
)

// Syntax reads the directive.
var Syntax = syntax.Directive{
	Form: "cache [TTL] [ZONE...]", Repeat: syntax.Once, Parse: parseLine,
	Finish:       capClusterTTL,
	Differences:  differences,
	TakesSurplus: []string{"denial", "success"},
}

func parseLine(b *syntax.ServerBlock, args []string) (err error) {
	// Lifetimes are CoreDNS's. Prefetch and stale answers stay Muster's unless an option names them.
	c := config.NewCache()
	c.Success = config.Retention{MinTTL: 5 * time.Second, MaxTTL: time.Hour}
	c.Denial = config.Retention{MinTTL: 5 * time.Second, MaxTTL: 30 * time.Minute}
	c.ServFail, c.CapsOwnRecords = 5*time.Second, true
	if len(args) > 0 && args[0] != "" {
		if strings.Trim(args[0], "+-0123456789") == "" {
			if c.Success.MaxTTL, err = seconds(1)(args[0]); err != nil {
				return err
			}
			c.Denial.MaxTTL, args = c.Success.MaxTTL, args[1:]
		} else if d, err := parse.Duration(args[0]); err == nil {
			b.Warn("%q is taken for a zone, as in CoreDNS, and not for a TTL: write %d", args[0], d/time.Second)
		}
	}
	if c.Zones, err = b.ParseZones(args, b.Zones); err != nil {
		return err
	}
	// Capacities count entries, and --cache-size bounds their bytes instead.
	retention := func(r *config.Retention) syntax.Setter {
		return syntax.InTurn(syntax.One(new(int), parse.Integer(math.MinInt32, math.MaxInt32)), syntax.One(&r.MaxTTL, seconds(1)), syntax.One(&r.MinTTL, seconds(0)))
	}
	b.Block.Cache = &c
	return b.Options(syntax.Options{
		"success CAPACITY [TTL] [MINTTL]": retention(&c.Success),
		"denial CAPACITY [TTL] [MINTTL]":  retention(&c.Denial),
		"servfail DURATION":               syntax.One(&c.ServFail, parse.DurationIn(0, maxFailureMemory)),
		"keepttl":                         syntax.On(&c.KeepTTL),
		"disable success|denial [ZONE...]": func(args []string) error {
			r, err := parse.Choice(map[string]*config.Retention{"success": &c.Success, "denial": &c.Denial})(args[0])
			if err != nil {
				return err
			}
			if r.Disabled != nil {
				b.Warn("it replaces the earlier line for %s, as in CoreDNS: list the zones together", strings.ToLower(args[0]))
			}
			return b.ZonesOrAll(&r.Disabled)(args[1:])
		},
		"prefetch HITS [DURATION] [PERCENT%]": syntax.InTurn(
			syntax.One(&c.Prefetch.Hits, parse.Count), syntax.One(&c.Prefetch.Gap, parse.DurationIn(0, parse.Longest)), syntax.One(&c.Prefetch.Percent, parsePercent)),
		"serve_stale [DURATION] [immediate|verify] [WAIT] [TTL] [RECHECK]": func(args []string) error { return serveStale(&c.Stale, args) },
		"serve_stale_policy prefer_positive":                               syntax.One(&c.Stale.PreferPositive, parse.Choice(map[string]bool{"prefer_positive": true})),
	})
}

// maxFailureMemory is how long a failure may be remembered (RFC 2308 section 7).
const maxFailureMemory = 5 * time.Minute

func serveStale(s *config.Stale, args []string) error {
	*s = config.Stale{For: time.Hour, All: true, PreferPositive: s.PreferPositive}
	verify := false
	setters := []syntax.Setter{syntax.One(&s.For, parse.DurationIn(0, parse.Longest)), syntax.One(&verify, parse.Choice(map[string]bool{"immediate": false, "verify": true}))}
	if len(args) > 1 && strings.EqualFold(args[1], "verify") {
		setters = append(setters, syntax.One(&s.After, parse.DurationIn(0, parse.Longest)))
	}
	setters = append(setters, syntax.One(&s.TTL, parse.DurationIn(0, parse.Longest)), syntax.One(&s.Recheck, parse.DurationIn(0, maxFailureMemory)))
	if len(args) > len(setters) {
		return errors.New("only a TTL and a recheck delay may follow immediate")
	}
	if err := syntax.InTurn(setters...)(args); err != nil {
		return err
	}
	if s.TTL%time.Second != 0 {
		return fmt.Errorf("the TTL, %s, is not a whole number of seconds", s.TTL)
	}
	if verify && s.After == 0 { // CoreDNS would wait until the client has given up
		s.After = config.AfterTimeout
	}
	return nil
}

func seconds(least int) func(string) (time.Duration, error) {
	return func(text string) (time.Duration, error) {
		n, err := parse.Integer(least, math.MaxInt32)(text)
		return time.Duration(n) * time.Second, err
	}
}

func parsePercent(text string) (int, error) {
	digits, ok := strings.CutSuffix(text, "%")
	if n, err := strconv.Atoi(digits); ok && err == nil && n >= 10 && n <= 90 {
		return n, nil
	}
	return 0, fmt.Errorf("%q is not a share from 10%% to 90%%", text)
}

func differences(b *syntax.ServerBlock) []string {
	c := b.Block.Cache
	var n syntax.Notes
	if cluster := b.Block.Cluster; cluster != nil {
		a, ttl := &cluster.Authority, time.Duration(cluster.Authority.TTL)*time.Second
		disabled := wire.Within(c.Success.Disabled, []byte(a.Domains[0])) && wire.Within(c.Denial.Disabled, []byte(a.Domains[0]))
		if wire.Within(c.Zones, []byte(a.Domains[0])) {
			n.Add(!disabled, "Cluster answers are never cached, so a change shows at once and their TTLs do not count down.")
			n.Add(ttl < max(c.Success.MinTTL, c.Denial.MinTTL), "Cluster answers keep their TTL of %d s, below the cache's minimum.", a.TTL)
		}
	}
	n.Add(b.Has("template") || b.Has("file"), "Answers of template and file are never cached.")
	if len(b.Block.Forwards) == 0 {
		return n
	}
	n.Add(!b.Has("cache serve_stale") && c.Stale.For > 0,
		"An expired answer stands in for a failing upstream, for up to %s and with TTL 30. --serve-stale 0 undoes that.", c.Stale.For)
	n.Add(b.Has("cache serve_stale"), "Unless it gives a time, verify waits for the upstream a little longer than read_timeout.")
	n.Add(!b.Has("cache prefetch"), "A popular answer is fetched again before it expires. prefetch 0 undoes that.")
	n.Add(b.Has("cache success") || b.Has("cache denial"),
		"All blocks share one cache, whose bound is --cache-size, %d KiB. Capacities in the Corefile do not count.", b.Config.CacheBytes>>10)
	return n
}
