package perf

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"musterdns.io/muster/perf/load"
	"musterdns.io/muster/perf/report"
)

// These scenarios are ordinary work that a bound must not refuse.

const (
	streamRate  = 1000
	streamDelay = 50 * time.Millisecond

	slowRate  = 4000
	slowDelay = 300 * time.Millisecond

	keptConnections = 6000
	keptInterval    = time.Second
)

func forceTCPScenario(ctx context.Context, b *bench) (report.Result, error) {
	return b.forwardNewNames(ctx, streamRate, func(queries []load.Query) (*upstream, string, error) {
		u, err := startStreamUpstream(queries, streamDelay, nil)
		if err != nil {
			return nil, "", err
		}
		return u, forwardingCorefile(u.address.String(), stockConcurrency, "force_tcp"), nil
	})
}

func tlsScenario(ctx context.Context, b *bench) (report.Result, error) {
	const name = "upstream.test"
	config, roots, err := selfSigned(name)
	if err != nil {
		return report.Result{}, err
	}
	path := filepath.Join(b.dir, "upstream.pem")
	if err := os.WriteFile(path, roots, 0o600); err != nil {
		return report.Result{}, err
	}
	return b.forwardNewNames(ctx, streamRate, func(queries []load.Query) (*upstream, string, error) {
		u, err := startStreamUpstream(queries, streamDelay, config)
		if err != nil {
			return nil, "", err
		}
		return u, forwardingCorefile("tls://"+u.address.String(), stockConcurrency, fmt.Sprintf("tls %q", path), "tls_servername "+name), nil
	})
}

func slowUpstreamScenario(ctx context.Context, b *bench) (report.Result, error) {
	return b.forwardNewNames(ctx, slowRate, func(queries []load.Query) (*upstream, string, error) {
		u, err := startSlowUpstream(queries, slowDelay)
		if err != nil {
			return nil, "", err
		}
		return u, forwardingCorefile(u.address.String(), "max_concurrent 5000"), nil
	})
}

// forwardNewNames asks from one address for names that never repeat. Start returns their upstream, and a Corefile that names it.
func (b *bench) forwardNewNames(ctx context.Context, perSecond int, start func([]load.Query) (*upstream, string, error)) (report.Result, error) {
	queries := newNames(perSecond, b.LoadTime)
	names, err := load.NewWorkload(queries)
	if err != nil {
		return report.Result{}, err
	}
	u, corefile, err := start(queries)
	if err != nil {
		return report.Result{}, err
	}
	defer u.stop()
	return b.loseNone(ctx, corefile, len(queries), func(s *server) (load.Outcome, error) {
		return load.Trickle(ctx, s.dns, names, perSecond, b.LoadTime)
	})
}

func connectionsScenario(ctx context.Context, b *bench) (report.Result, error) {
	return b.loseNone(ctx, stockCorefile, keptConnections*int(b.LoadTime/keptInterval), func(s *server) (load.Outcome, error) {
		return load.Keep(ctx, s.dns, b.mix, keptConnections, keptInterval, b.LoadTime)
	})
}
