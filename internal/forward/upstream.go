package forward

import (
	"context"
	"net/netip"
	"sync/atomic"
	"time"
)

// endpoint tells upstreams apart.
type endpoint struct {
	addr netip.AddrPort
	// serverName is what the certificate must name. It is empty without TLS.
	serverName string
	overHTTPS  bool
}

// upstream is one server of an upstream set.
type upstream struct {
	endpoint
	// label is the address, and series what stands for it in metrics.
	label, series string
	set           *upstreamSet
	// ctx ends its probes.
	ctx  context.Context
	stop context.CancelFunc

	down, looped atomic.Bool
	checkLoop    chan struct{}

	// The Forwarder's mu guards these.
	socket    *udpSocket // the newest
	pool      pool
	https     *httpsClient // in place of both, or nil
	lastReply time.Time
	probing   bool
	usual     usualSeries
}

func (set *upstreamSet) newUpstream(at endpoint, series string) *upstream {
	u := &upstream{endpoint: at, label: at.addr.String(), series: series, set: set, ctx: set.ctx}
	u.pool.upstream = u
	return u
}

func (set *upstreamSet) startUpstream(at endpoint) *upstream {
	u := set.newUpstream(at, at.addr.String())
	u.ctx, u.stop = context.WithCancel(set.ctx)
	u.checkLoop = make(chan struct{}, 1)
	if at.overHTTPS {
		u.https = newHTTPSClient(u)
	}
	set.f.metrics.declare(u.label)
	set.f.spawn(func() {
		if !set.f.options.NoLoopProbes {
			u.watchLoop()
		}
		<-u.ctx.Done()
		set.f.locked(u.pool.retire)
		if u.https != nil {
			u.https.transport.CloseIdleConnections()
		}
	})
	return u
}

func (u *upstream) onlyTCP() bool { return u.serverName != "" || u.set.spec.ForceTCP }

// probeResult takes the outcome of a probe.
type probeResult chan outcome

func (probeResult) slow(*attempt)                 {}
func (c probeResult) ended(_ *attempt, o outcome) { c <- o }

// probe sends a query of our own, and returns nil if the upstream replies in any way.
func (u *upstream) probe(ctx context.Context, q query, timeout time.Duration) error {
	f, result := u.set.f, make(probeResult, 1)
	a := &attempt{to: target{upstream: u}, listener: result, query: q, probe: true, heardSince: time.Now(), stagger: timeout, timeout: timeout}
	f.locked(a.start)
	select {
	case o := <-result:
		if o.replied {
			return nil
		}
		return o.err
	case <-ctx.Done():
		f.locked(a.stop)
		return ctx.Err()
	}
}
