package forward

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/miekg/dns"
)

const (
	// defaultConns is small because dnsmasq and Unbound take only 20 and 10 from all their clients.
	defaultConns = 4
	maxConns     = 64
	// maxCalls keeps free ids easy to find.
	maxCalls = 1 << 14
)

var errPipelineFull = errors.New("too many queries wait on the connection")

// pool holds an upstream's TCP or TLS connections. A query takes an idle one, or
// else a new one, since many servers answer in order. Only a full pool pipelines.
type pool struct {
	*upstream

	// mu guards the pool, and the bookkeeping of each of its streams.
	mu      sync.Mutex
	streams []*stream
	retired bool
}

// call is a query that waits on a stream.
type call struct {
	stream *stream
	id     uint16
	query  query
	reply  chan *dns.Msg
	// heard is the stream's count of replies when the call began.
	heard uint64
}

func (p *pool) proto() string {
	if p.serverName != "" {
		return "tcp-tls"
	}
	return "tcp"
}

// maxResends bounds a query's tries on connections that close, or an upstream
// that sends anything and hangs up would be dialled without pause.
const maxResends = 16

func (p *pool) ask(ctx context.Context, q query) (*dns.Msg, error) {
	for try := 0; ; try++ {
		c, err := p.begin(q)
		if err != nil {
			return nil, err
		}
		m, err := c.await(ctx)
		connected, worked := p.end(c, errors.Is(err, errTimeout))
		// Servers close connections that are idle or have served their count,
		// and the queries on the way are lost (RFC 7766 section 6.2.4).
		if err == nil || ctx.Err() != nil || !connected || !worked && try > 0 || try == maxResends {
			return m, err
		}
	}
}

// begin gives q a stream and an id.
func (p *pool) begin(q query) (*call, error) {
	spec, metrics := &p.route.spec, p.route.f.metrics
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range slices.Clone(p.streams) {
		if spec.MaxAge > 0 && time.Since(s.born) >= spec.MaxAge {
			p.drain(s)
		}
	}
	var s *stream
	if len(p.streams) > 0 {
		s = slices.MinFunc(p.streams, func(a, b *stream) int { return len(a.calls) - len(b.calls) })
	}
	if s == nil || len(s.calls) > 0 && len(p.streams) < min(cmp.Or(spec.MaxIdleConns, defaultConns), maxConns) {
		metrics.connMisses.WithLabelValues(proxyName, p.series, p.proto()).Inc()
		s = p.open()
		p.streams = append(p.streams, s)
	} else {
		metrics.connHits.WithLabelValues(proxyName, p.series, p.proto()).Inc()
	}
	if len(s.calls) >= maxCalls {
		return nil, errPipelineFull
	}
	c := &call{stream: s, id: randomID(), query: q, reply: make(chan *dns.Msg, 1), heard: s.replies}
	for s.calls[c.id] != nil {
		c.id = randomID()
	}
	s.calls[c.id] = c
	return c, nil
}

// end takes c off its stream, and reports whether that ever connected and ever carried a reply.
func (p *pool) end(c *call, timedOut bool) (connected, worked bool) {
	s := c.stream
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(s.calls, c.id)
	connected = s.conn != nil
	// A connection that a firewall has forgotten shows itself only by silence.
	if timedOut && connected && s.replies == c.heard || s.draining || p.retired {
		p.drain(s)
	} else if len(s.calls) == 0 {
		p.rest(s)
	}
	return connected, s.replies > 0
}

// rest sets the time at which a stream that has just fallen idle is closed.
func (p *pool) rest(s *stream) {
	spec := &p.route.spec
	wait := spec.IdleTimeout
	if spec.MaxAge > 0 {
		wait = min(wait, spec.MaxAge-time.Since(s.born))
	}
	if s.idle != nil {
		s.idle.Reset(wait)
		return
	}
	s.idle = time.AfterFunc(wait, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if len(s.calls) == 0 {
			p.drain(s)
		}
	})
}

// drain gives s no more calls, and closes it once it has none. The caller holds mu.
func (p *pool) drain(s *stream) {
	s.draining = true
	p.streams = slices.DeleteFunc(p.streams, func(other *stream) bool { return other == s })
	if s.idle != nil {
		s.idle.Stop()
	}
	if len(s.calls) == 0 {
		s.close()
	}
}

// retire ends pooling. Lookups that are still under way get a connection each time.
func (p *pool) retire() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.retired = true
	for _, s := range slices.Clone(p.streams) {
		p.drain(s)
	}
}
