package forward

import (
	"slices"
	"time"
)

const (
	// maxDials bounds the connections to one upstream that are being set up.
	maxDials = 64
	// maxPipeline bounds the open queries of one connection.
	maxPipeline = 256
	// maxResends bounds a query's tries on connections that close, or an upstream
	// that sends anything and hangs up would be dialled without pause.
	maxResends = 16
)

// pool holds an upstream's TCP or TLS connections. Many servers answer a connection's queries in
// order, so each carries one at a time, and their number follows the load. Queries are pipelined
// (RFC 7766 section 6.2.1.1) only when there is no room for another connection.
//
// A query that finds none idle waits for the first that is free or new. So a server
// that takes few connections, as dnsmasq does, is served by those. The Forwarder's mu guards it.
type pool struct {
	*upstream
	// streams are those that take queries, and idle those of them that have none, the latest last.
	streams map[*stream]struct{}
	idle    []*stream
	queue   []*attempt
	dials   int
	retired bool
}

func (p *pool) proto() string {
	if p.serverName != "" {
		return "tcp-tls"
	}
	return "tcp"
}

func (p *pool) weight() int {
	if p.serverName != "" {
		return p.set.f.tlsWeight
	}
	return 1
}

func (p *pool) send(a *attempt) {
	if n := len(p.idle); n > 0 && !p.idle[n-1].heard.Before(a.heardSince) {
		s := p.idle[n-1]
		p.idle = slices.Delete(p.idle, n-1, n)
		s.send(a)
		return
	}
	a.transport = p
	p.queue = append(p.queue, a)
	p.grow()
}

// drop leaves the attempt in the queue, where it is skipped.
func (p *pool) drop(*attempt) { p.waiting() }

// waiting reports whether a query waits, which is then at the head of the queue.
func (p *pool) waiting() bool {
	for len(p.queue) > 0 && p.queue[0].transport != transport(p) {
		p.queue[0], p.queue = nil, p.queue[1:]
	}
	return len(p.queue) > 0
}

// grow starts a new connection, if there is room for it.
func (p *pool) grow() {
	switch set := p.set; {
	case p.dials == maxDials:
	case set.f.streams.take(&set.sockets.streams, p.weight(), set.sockets.ofNamespace, len(p.streams)+p.dials == 0):
		set.f.metrics.connMisses.WithLabelValues(proxyName, p.series, p.proto()).Inc()
		p.dials++
		set.f.spawn((&stream{pool: p, calls: calls{}}).serve)
	case p.dials == 0:
		p.pipeline(errNoSocket)
	}
}

// dialled is called when a connection has been set up, or has failed.
func (p *pool) dialled(s *stream, err error) {
	if p.dials--; err != nil {
		p.pipeline(orNoSocket(err))
		return
	}
	if p.streams == nil {
		p.streams = map[*stream]struct{}{}
	}
	p.streams[s] = struct{}{}
	p.free(s)
	if p.waiting() && len(p.queue) > p.dials {
		p.grow()
	}
}

// pipeline is for when no new connection is to be had, for that cause. The queries that
// the dials under way will not serve go behind others, or fail.
func (p *pool) pipeline(cause error) {
	p.queue = slices.DeleteFunc(p.queue, func(a *attempt) bool { return a.transport != transport(p) })
	for left := len(p.queue) - p.dials; left > 0 && p.waiting(); left-- { // a failure may add to the queue
		if a, s := p.queue[0], p.leastBusy(); s != nil {
			p.idle = slices.DeleteFunc(p.idle, func(other *stream) bool { return other == s })
			s.send(a)
		} else {
			a.transport = nil
			a.failed(cause)
		}
	}
}

// leastBusy looks at a few connections only. Go walks a map from a random place.
func (p *pool) leastBusy() (least *stream) {
	if n := len(p.idle); n > 0 {
		return p.idle[n-1]
	}
	seen := 0
	for s := range p.streams {
		if len(s.calls) < maxPipeline && (least == nil || len(s.calls) < len(least.calls)) {
			least = s
		}
		if seen++; seen >= 8 && least != nil {
			break
		}
	}
	return least
}

// free gives a connection that has no open query the next one, or has it wait.
func (p *pool) free(s *stream) {
	spec := &p.set.spec
	wait := spec.IdleTimeout
	if spec.MaxAge > 0 {
		wait = min(wait, spec.MaxAge-time.Since(s.born))
	}
	switch {
	case s.draining || s.worked && wait <= 0:
		p.drain(s)
	case p.waiting():
		s.send(p.queue[0])
		p.waiting()
	case p.retired || spec.MaxIdleConns > 0 && len(p.idle) >= spec.MaxIdleConns:
		p.drain(s)
	default:
		p.idle = append(p.idle, s)
		s.expireIn(wait)
	}
}

// drain gives s no more queries, and closes it once none is wanted.
func (p *pool) drain(s *stream) {
	if !s.draining {
		s.draining = true
		delete(p.streams, s)
		if len(s.calls) == 0 {
			p.idle = slices.DeleteFunc(p.idle, func(other *stream) bool { return other == s })
		}
	}
	if s.wanted == 0 {
		s.interrupt()
	}
}

// retire ends pooling. Lookups that are still under way get a connection each time.
func (p *pool) retire() {
	p.retired = true
	for s := range p.streams {
		p.drain(s)
	}
}
