package corefile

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

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/config/corefile/syntax"
	"musterdns.io/muster/internal/config/machine"
	"musterdns.io/muster/internal/config/parse"
)

// processDirectives set up the process and its sockets, and answer no query.
var processDirectives = []*syntax.Directive{
	{Form: "bind ADDRESS...", Repeat: syntax.Adds, Parse: bind},
	{Form: "debug", Repeat: syntax.Adds, Parse: debug, Differences: syntax.Always("A panic is still recovered.")},
	{
		Form: "health [ADDRESS]", Repeat: syntax.Adds, Parse: health,
		Differences: syntax.Always("After SIGTERM the watches go on, and the exit waits for 3 s without a query, up to 25 s or lameduck if that is longer."),
	},
	{Form: "loop", Repeat: syntax.Once, Parse: loop, Differences: syntax.Always("A name that loops back to Muster fails, and the process goes on.")},
	{
		Form: "multisocket [COUNT]", Repeat: syntax.FirstCounts, Parse: multisocket,
		Differences: syntax.Always("It sets the number of UDP sockets, and TCP has one. With no number there is one for each core, up to eight, as without it."),
	},
	{Form: "pprof [ADDRESS]", Repeat: syntax.Once, Parse: pprof},
	{Form: "prometheus [ADDRESS]", Repeat: syntax.Once, Parse: prometheus},
	{Form: "ready [ADDRESS]", Repeat: syntax.Once, Parse: ready},
	{
		Form: "reload [INTERVAL] [JITTER]", Repeat: syntax.Adds, Parse: reload,
		Differences: syntax.Always("A reload keeps sockets, watches and cache. It has no jitter, and may come before the interval is over."),
	},
	{Form: "root FOLDER", Repeat: syntax.LastCounts, Parse: setRoot},
	{Form: "timeouts", Repeat: syntax.Adds, Parse: timeouts},
}

// endpoint adds an HTTP service, at the directive's address or the default.
func endpoint(b *syntax.ServerBlock, kind config.EndpointKind, args []string, addr string) (err error) {
	if len(args) > 0 {
		if addr, err = parse.HostPort(args[0]); err != nil {
			return err
		}
	}
	// Blocks may share an address however they spell it.
	host, port, _ := net.SplitHostPort(addr)
	if ip, err := netip.ParseAddr(host); err == nil && ip.IsUnspecified() {
		host = ""
	}
	e := config.Endpoint{Addr: net.JoinHostPort(strings.ToLower(host), port), Kind: kind}
	if slices.Contains(b.Config.Endpoints, e) {
		return nil
	} else if len(b.Config.Endpoints) == config.MaxListeners {
		return fmt.Errorf("the configuration has more than the limit of %d HTTP services", config.MaxListeners)
	}
	b.Config.Endpoints = append(b.Config.Endpoints, e)
	return nil
}

func health(b *syntax.ServerBlock, args []string) error {
	var lameduck time.Duration
	err := cmp.Or(endpoint(b, config.Health, args, ":8080"), b.Options(syntax.Options{"lameduck DURATION": syntax.One(&lameduck, parse.DurationIn(0, parse.Longest))}))
	b.Config.Lameduck = max(b.Config.Lameduck, lameduck)
	return err
}

func ready(b *syntax.ServerBlock, args []string) error {
	// The two modes come to the same, since a cluster that has synced stays ready.
	modes := map[string]bool{"until-ready": false, "continuously": true}
	return cmp.Or(endpoint(b, config.Ready, args, ":8181"), b.Options(syntax.Options{"monitor MODE": syntax.One(new(bool), parse.Choice(modes))}))
}

func prometheus(b *syntax.ServerBlock, args []string) error {
	b.Block.Metrics = true
	return cmp.Or(endpoint(b, config.Metrics, args, "localhost:9153"), b.Options(syntax.Options{
		"runtime_metrics": syntax.On(&b.Config.RuntimeMetrics),
		"tls FILE":        syntax.Unsupported("serve the metrics on localhost, behind a proxy that has the certificate"),
	}))
}

func pprof(b *syntax.ServerBlock, args []string) error {
	return cmp.Or(endpoint(b, config.Pprof, args, "localhost:6053"), b.Options(syntax.Options{"block [RATE]": func(args []string) error {
		b.Config.BlockProfileRate = 1
		return syntax.InTurn(syntax.One(&b.Config.BlockProfileRate, parse.Integer(0, math.MaxInt32)))(args)
	}}))
}

// reload checks the jitter and drops it: that spreads out CoreDNS's costly reloads, and ours cost nothing.
func reload(b *syntax.ServerBlock, args []string) error {
	interval := 30 * time.Second
	err := syntax.InTurn(syntax.One(&interval, parse.DurationIn(2*time.Second, parse.Longest)), syntax.One(new(time.Duration), parse.Duration))(args)
	b.Config.Follow = min(cmp.Or(b.Config.Follow, interval), interval)
	b.SkipOptions()
	return err
}

func debug(b *syntax.ServerBlock, _ []string) error {
	b.Config.Debug = true
	return b.Options(nil)
}

// loop has nothing to set: every group of upstreams is probed for loops.
func loop(b *syntax.ServerBlock, _ []string) error { return b.Options(nil) }

func setRoot(b *syntax.ServerBlock, args []string) error {
	b.Root = args[0]
	return b.Options(nil)
}

func multisocket(b *syntax.ServerBlock, args []string) error {
	const most = 64 // the server's own limit
	err := syntax.InTurn(syntax.One(&b.Block.Sockets, parse.Integer(1, 1024)))(args)
	if b.Block.Sockets > most {
		b.Block.Sockets = most
		b.Warn("Muster opens at most %d sockets on an address", most)
	}
	return cmp.Or(err, b.Options(nil))
}

func timeouts(b *syntax.ServerBlock, _ []string) error {
	if len(b.Line.Body) == 0 {
		return syntax.ErrNoOptions
	}
	tcp, limit := &b.Block.TCP, parse.DurationIn(time.Second, 24*time.Hour)
	return b.Options(syntax.Options{
		"read DURATION":  syntax.One(&tcp.Read, limit),
		"write DURATION": syntax.One(&tcp.Write, limit),
		"idle DURATION":  syntax.One(&tcp.Idle, limit),
		"maxtcpqueries COUNT": syntax.One(&tcp.MaxQueries, func(text string) (int, error) {
			if text == "-1" {
				return 0, nil
			}
			n, err := parse.Integer(1, math.MaxInt32)(text)
			if err != nil {
				err = fmt.Errorf("%w, or -1 for no limit", err)
			}
			return n, err
		}),
	})
}

func bind(b *syntax.ServerBlock, args []string) error {
	addrs, known, err := addresses(b, args)
	if err != nil {
		return err
	}
	err = b.Options(syntax.Options{"except ADDRESS...": func(args []string) error {
		except, _, err := addresses(b, args)
		addrs = slices.DeleteFunc(addrs, func(addr netip.Addr) bool { return slices.Contains(except, addr) })
		return err
	}})
	switch {
	case err != nil:
		return err
	case len(addrs) == 0 && known: // and must not become all addresses
		return errors.New("it leaves no address to listen on")
	case len(b.Addrs)+len(addrs) > config.MaxListeners:
		return fmt.Errorf("it has more than the limit of %d addresses", config.MaxListeners)
	}
	b.Addrs = config.AppendNew(b.Addrs, addrs...)
	if slices.Contains(b.Addrs, netip.Addr{}) {
		b.Addrs = []netip.Addr{{}}
	}
	b.BoundElsewhere = b.BoundElsewhere || !known
	return nil
}

// addresses reads addresses and names of interfaces, and reports whether this machine has all of the interfaces.
func addresses(b *syntax.ServerBlock, words []string) (addrs []netip.Addr, known bool, err error) {
	if len(words) > config.MaxListeners {
		return nil, false, fmt.Errorf("it has more than the limit of %d addresses", config.MaxListeners)
	}
	known = true
	for _, word := range words {
		if addr, err := netip.ParseAddr(word); err == nil {
			addrs = append(addrs, config.NewListen(addr, 0).Addr)
			continue
		}
		own, is, err := b.Machine.Link(word)
		// Linux allows 15 bytes, and a mistyped address is no interface.
		plausible := len(word) <= 15 && strings.Trim(word, "0123456789.") != "" && !strings.ContainsAny(word, ":/")
		switch {
		case err != nil:
			return nil, false, err
		case is >= machine.Promised:
			addrs = append(addrs, own...)
		case is == machine.Unknown && plausible:
			known = false
			b.Unchecked(b.At, "there is no interface %q, which the server needs", word)
		default:
			return nil, false, fmt.Errorf("%q is neither an IP address nor an interface of this machine", word)
		}
	}
	return addrs, known, nil
}
