package config

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

func (b *serverBlock) cache(args []string) (err error) {
	// Lifetimes are CoreDNS's. Prefetch and stale answers stay Muster's unless an option names them.
	c := NewCache()
	c.Success = Retention{MinTTL: 5 * time.Second, MaxTTL: time.Hour}
	c.Denial = Retention{MinTTL: 5 * time.Second, MaxTTL: 30 * time.Minute}
	c.ServFail = 5 * time.Second
	if len(args) > 0 && args[0] != "" {
		if strings.Trim(args[0], "+-0123456789") == "" {
			if c.Success.MaxTTL, err = seconds(1)(args[0]); err != nil {
				return err
			}
			c.Denial.MaxTTL, args = c.Success.MaxTTL, args[1:]
		} else if d, err := parseDuration(args[0]); err == nil {
			b.warn("%q is taken for a zone, as in CoreDNS, and not for a TTL: write %d", args[0], d/time.Second)
		}
	}
	if c.Zones, err = b.parseZones(args, b.zones); err != nil {
		return err
	}
	// Capacities count entries, and --cache-size bounds their bytes instead.
	retention := func(r *Retention) setter {
		return inTurn(one(new(int), integer(math.MinInt32, math.MaxInt32)), one(&r.MaxTTL, seconds(1)), one(&r.MinTTL, seconds(0)))
	}
	b.shared.Cache = &c
	return b.options(options{
		"success CAPACITY [TTL] [MINTTL]": retention(&c.Success),
		"denial CAPACITY [TTL] [MINTTL]":  retention(&c.Denial),
		"servfail DURATION":               one(&c.ServFail, duration(0, maxFailureMemory)),
		"keepttl":                         on(&c.KeepTTL),
		"disable success|denial [ZONE...]": func(args []string) error {
			r, err := parseChoice(map[string]*Retention{"success": &c.Success, "denial": &c.Denial})(args[0])
			if err != nil {
				return err
			}
			if r.Disabled != nil {
				b.warn("it replaces the earlier line for %s, as in CoreDNS: list the zones together", strings.ToLower(args[0]))
			}
			return b.zonesOrAll(&r.Disabled)(args[1:])
		},
		"prefetch HITS [DURATION] [PERCENT%]": inTurn(
			one(&c.Prefetch.Hits, parseCount), one(&c.Prefetch.Gap, duration(0, longest)), one(&c.Prefetch.Percent, parsePercent)),
		"serve_stale [DURATION] [immediate|verify] [WAIT] [TTL] [RECHECK]": func(args []string) error { return serveStale(&c.Stale, args) },
		"serve_stale_policy prefer_positive":                               one(&c.Stale.PreferPositive, parseChoice(map[string]bool{"prefer_positive": true})),
	})
}

// maxFailureMemory is how long a failure may be remembered (RFC 2308 section 7).
const maxFailureMemory = 5 * time.Minute

func serveStale(s *Stale, args []string) error {
	*s = Stale{For: time.Hour, All: true, PreferPositive: s.PreferPositive}
	verify := false
	setters := []setter{one(&s.For, duration(0, longest)), one(&verify, parseChoice(map[string]bool{"immediate": false, "verify": true}))}
	if len(args) > 1 && strings.EqualFold(args[1], "verify") {
		setters = append(setters, one(&s.After, duration(0, longest)))
	}
	setters = append(setters, one(&s.TTL, duration(0, longest)), one(&s.Recheck, duration(0, maxFailureMemory)))
	if len(args) > len(setters) {
		return errors.New("only a TTL and a recheck delay may follow immediate")
	}
	if err := inTurn(setters...)(args); err != nil {
		return err
	}
	if s.TTL%time.Second != 0 {
		return fmt.Errorf("the TTL, %s, is not a whole number of seconds", s.TTL)
	}
	if verify && s.After == 0 { // CoreDNS would wait until the client has given up
		s.After = AfterTimeout
	}
	return nil
}

func seconds(least int) func(string) (time.Duration, error) {
	return func(text string) (time.Duration, error) {
		n, err := integer(least, math.MaxInt32)(text)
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
