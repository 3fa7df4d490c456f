package config

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// This file has the directives that set up the process and its sockets, and answer no query.

// endpoint adds an HTTP service, at the directive's address or the default.
func (b *serverBlock) endpoint(kind EndpointKind, args []string, addr string) (err error) {
	if len(args) > 0 {
		if addr, err = parseHostPort(args[0]); err != nil {
			return err
		}
	}
	// Blocks may share an address however they spell it.
	host, port, _ := net.SplitHostPort(addr)
	if ip, err := netip.ParseAddr(host); err == nil && ip.IsUnspecified() {
		host = ""
	}
	e := Endpoint{Addr: net.JoinHostPort(strings.ToLower(host), port), Kind: kind}
	if slices.Contains(b.config.Endpoints, e) {
		return nil
	} else if len(b.config.Endpoints) == maxListeners {
		return fmt.Errorf("the configuration has more than the limit of %d HTTP services", maxListeners)
	}
	b.config.Endpoints = append(b.config.Endpoints, e)
	return nil
}

func (b *serverBlock) health(args []string) error {
	var lameduck time.Duration
	err := cmp.Or(b.endpoint(Health, args, ":8080"), b.options(options{"lameduck DURATION": one(&lameduck, duration(0, longest))}))
	b.config.Lameduck = max(b.config.Lameduck, lameduck)
	return err
}

func (b *serverBlock) ready(args []string) error {
	// The two modes come to the same, since a cluster that has synced stays ready.
	modes := map[string]bool{"until-ready": false, "continuously": true}
	return cmp.Or(b.endpoint(Ready, args, ":8181"), b.options(options{"monitor MODE": one(new(bool), parseChoice(modes))}))
}

func (b *serverBlock) prometheus(args []string) error {
	b.shared.Metrics = true
	return cmp.Or(b.endpoint(Metrics, args, "localhost:9153"), b.options(options{
		"runtime_metrics": on(&b.config.RuntimeMetrics),
		"tls FILE":        unsupported("serve the metrics on localhost, behind a proxy that has the certificate"),
	}))
}

func (b *serverBlock) pprof(args []string) error {
	return cmp.Or(b.endpoint(Pprof, args, "localhost:6053"), b.options(options{"block [RATE]": func(args []string) error {
		b.config.BlockProfileRate = 1
		return inTurn(one(&b.config.BlockProfileRate, integer(0, math.MaxInt32)))(args)
	}}))
}

// reload checks the jitter and drops it: that spreads out CoreDNS's costly reloads, and ours cost nothing.
func (b *serverBlock) reload(args []string) error {
	interval := 30 * time.Second
	err := inTurn(one(&interval, duration(2*time.Second, longest)), one(new(time.Duration), parseDuration))(args)
	b.config.Follow = min(cmp.Or(b.config.Follow, interval), interval)
	b.skipOptions()
	return err
}

func (b *serverBlock) debug([]string) error {
	b.config.Debug = true
	return b.options(nil)
}

// loop has nothing to set: every group of upstreams is probed for loops.
func (b *serverBlock) loop([]string) error { return b.options(nil) }

func (b *serverBlock) setRoot(args []string) error {
	b.root = args[0]
	return b.options(nil)
}

func (b *serverBlock) multisocket(args []string) error {
	const most = 64 // the server's own limit
	err := inTurn(one(&b.shared.Sockets, integer(1, 1024)))(args)
	if b.shared.Sockets > most {
		b.shared.Sockets = most
		b.warn("Muster opens at most %d sockets on an address", most)
	}
	return cmp.Or(err, b.options(nil))
}

func (b *serverBlock) timeouts([]string) error {
	if len(b.directive.body) == 0 {
		return errNoOptions
	}
	tcp, limit := &b.shared.TCP, duration(time.Second, 24*time.Hour)
	return b.options(options{
		"read DURATION":  one(&tcp.Read, limit),
		"write DURATION": one(&tcp.Write, limit),
		"idle DURATION":  one(&tcp.Idle, limit),
		"maxtcpqueries COUNT": one(&tcp.MaxQueries, func(text string) (int, error) {
			if text == "-1" {
				return 0, nil
			}
			n, err := integer(1, math.MaxInt32)(text)
			if err != nil {
				err = fmt.Errorf("%w, or -1 for no limit", err)
			}
			return n, err
		}),
	})
}

func (b *serverBlock) bind(args []string) error {
	addrs, known, err := b.addresses(args)
	if err != nil {
		return err
	}
	err = b.options(options{"except ADDRESS...": func(args []string) error {
		except, _, err := b.addresses(args)
		addrs = slices.DeleteFunc(addrs, func(addr netip.Addr) bool { return slices.Contains(except, addr) })
		return err
	}})
	switch {
	case err != nil:
		return err
	case len(addrs) == 0 && known: // and must not become all addresses
		return errors.New("it leaves no address to listen on")
	case len(b.addrs)+len(addrs) > maxListeners:
		return fmt.Errorf("it has more than the limit of %d addresses", maxListeners)
	}
	if b.addrs = appendNew(b.addrs, addrs...); slices.Contains(b.addrs, netip.Addr{}) {
		b.addrs = []netip.Addr{{}}
	}
	b.boundElsewhere = b.boundElsewhere || !known
	return nil
}

// addresses reads addresses and names of interfaces, and reports whether this machine has all of the interfaces.
func (b *serverBlock) addresses(words []string) (addrs []netip.Addr, known bool, err error) {
	if len(words) > maxListeners {
		return nil, false, fmt.Errorf("it has more than the limit of %d addresses", maxListeners)
	}
	known = true
	for _, word := range words {
		if addr, err := netip.ParseAddr(word); err == nil {
			addrs = append(addrs, newListen(addr, 0).Addr)
			continue
		}
		own, is, err := b.machine.link(word)
		// Linux allows 15 bytes, and a mistyped address is no interface.
		plausible := len(word) <= 15 && strings.Trim(word, "0123456789.") != "" && !strings.ContainsAny(word, ":/")
		switch {
		case err != nil:
			return nil, false, err
		case is >= promised:
			addrs = append(addrs, own...)
		case is == unknown && plausible:
			known = false
			b.unchecked(b.at, "there is no interface %q, which the server needs", word)
		default:
			return nil, false, fmt.Errorf("%q is neither an IP address nor an interface of this machine", word)
		}
	}
	return addrs, known, nil
}
