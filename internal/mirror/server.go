package mirror

import (
	"container/list"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"musterdns.io/muster/internal/certs"
	"musterdns.io/muster/zone"
)

const (
	// maxStreams is the largest cluster with two agents on each node, as in an upgrade.
	maxStreams = 10000
	// maxUnverified bounds the connections that have shown no certificate yet. At the limit the
	// oldest goes: if a new one had to wait, any pod could keep the agents out.
	maxUnverified = 512
	// maxResyncs is how many agents are sent the whole zone at a time.
	maxResyncs = 32
)

// State is a zone, and all that goes with it to an agent or into a file.
type State struct {
	Zone     *zone.Zone
	Settings Settings
	// Current returns when the zone was last known to be up to date.
	Current func() time.Time
	// Scope says which objects the zone is of. A snapshot stands in only for a zone of the same.
	Scope string
}

// ServerOptions are the settings that last as long as a Server.
type ServerOptions struct {
	Addr  string
	Certs certs.Side
	// Outdated, unless it is nil, reports whether this replica has left its Service for one that is current.
	Outdated func() bool
	Log      *slog.Logger
	Registry prometheus.Registerer
}

// Server feeds agents.
type Server struct {
	ServerOptions
	timing
	listener net.Listener
	metrics  *serverMetrics
	resyncs  chan struct{}
	ctx      context.Context
	cancel   context.CancelFunc
	running  sync.WaitGroup

	broadcasts  broadcasts
	streams     atomic.Int64
	lastWarning atomic.Int64

	mu         sync.Mutex
	unverified list.List // of net.Conn
}

// Listen starts a Server. It turns agents away until it has a zone that has synced.
func Listen(o ServerOptions) (*Server, error) { return listen(o, usualTiming) }

func listen(o ServerOptions, t timing) (*Server, error) {
	listener, err := net.Listen("tcp", o.Addr)
	if err != nil {
		return nil, fmt.Errorf("--mirror-listen: %w", err)
	}
	c := &Server{ServerOptions: o, timing: t, listener: listener, resyncs: make(chan struct{}, maxResyncs)}
	c.broadcasts.all = map[audience]*broadcast{}
	c.Addr, c.metrics = listener.Addr().String(), newServerMetrics(c)
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.running.Go(c.accept)
	return c, nil
}

// Publish says what agents are fed from now on.
func (c *Server) Publish(s State) { c.broadcasts.publish(s) }

// Close ends every stream.
func (c *Server) Close() {
	c.cancel()
	c.listener.Close()
	c.running.Wait()
}

func (c *Server) accept() {
	for {
		conn, err := c.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			c.warn("cannot accept an agent", c.listener.Addr(), err)
			time.Sleep(c.retry) // descriptors may come free
			continue
		}
		verified := c.admit(conn)
		c.running.Go(func() {
			defer conn.Close()
			defer context.AfterFunc(c.ctx, func() { conn.Close() })()
			c.serve(conn, verified)
		})
	}
}

// admit counts a connection as unverified until the function is called.
func (c *Server) admit(conn net.Conn) (verified func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.unverified.Len() == maxUnverified {
		c.unverified.Remove(c.unverified.Front()).(net.Conn).Close()
	}
	place := c.unverified.PushBack(conn)
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.unverified.Remove(place)
	}
}

func (c *Server) serve(raw net.Conn, verified func()) {
	l, h, err := c.handshake(raw)
	if verified(); err != nil {
		c.noteRefusal(raw, reasonHandshake, err)
		return
	}

	defer c.streams.Add(-1)
	streams := c.streams.Add(1)
	var b *broadcast
	version, err := spoken.agree(h.versions)
	if err == nil {
		b = c.broadcasts.take(c.ctx, audience{h.everyPod, version}, c.logBytes)
	}
	if b != nil {
		defer c.broadcasts.giveBack(b)
	}
	switch {
	case err != nil:
		c.noteRefusal(raw, reasonVersion, err)
	case streams > maxStreams:
		err = fmt.Errorf("this replica feeds %d agents already", maxStreams)
		c.noteRefusal(raw, reasonLimit, err)
	case b == nil || !b.ready(&c.running):
		err = errors.New("this replica has not synced")
		c.metrics.refused.WithLabelValues(reasonUnsynced).Inc() // usual at a start, so not logged
	case c.outdated():
		err = errOutdated
		c.metrics.refused.WithLabelValues(reasonUnsynced).Inc()
	case h.most > 0 && (uint64(streams) > h.most || time.Since(b.current()) > staleAge):
		err = errors.New("this replica is no better than the agent's own")
	}
	if err != nil {
		_ = l.send(body(nil).text(err.Error()).record(nil, kindRefusal)) // the agent sees the end anyway
		return
	}
	s := &stream{server: c, broadcast: b, link: l, node: h.node, wake: make(chan struct{}, 1)}
	if err := s.run(h); errors.Is(err, errBehind) || errors.Is(err, errNotReading) {
		c.metrics.slow.Inc()
		c.warn("dropping a slow agent, which will come back", raw.RemoteAddr(), err)
	} else {
		c.Log.Debug("an agent has left", "addr", raw.RemoteAddr(), "node", h.node, "reason", err)
	}
}

var errOutdated = errors.New("this replica is out of date, and another is not")

func (c *Server) outdated() bool { return c.Outdated != nil && c.Outdated() }

// handshake takes the TLS handshake and the hello, for which an unknown client has little time and few bytes.
func (c *Server) handshake(raw net.Conn) (*link, hello, error) {
	limitBuffer(raw)
	config, conn := c.Certs.Config(), &limitedConn{raw, maxHandshake}
	config.NextProtos = []string{protocolName}
	l := newLink(tls.Server(conn, config), c.silence, 64, maxAgentRecord)
	defer time.AfterFunc(c.silence, l.close).Stop()
	k, f, err := l.records.next()
	if err != nil {
		return nil, hello{}, err
	}
	h := f.hello()
	if k != kindHello || f.err != nil {
		return nil, hello{}, errors.New("it does not speak the mirror's protocol")
	}
	conn.left = math.MaxInt
	return l, h, nil
}

// noteRefusal counts a connection that gets no stream, and logs it.
func (c *Server) noteRefusal(conn net.Conn, reason string, err error) {
	c.metrics.refused.WithLabelValues(reason).Inc()
	c.warn("refusing a connection to the mirror", conn.RemoteAddr(), err)
}

// warn logs once in ten seconds at most, since any pod can give it cause.
func (c *Server) warn(what string, addr net.Addr, err error) {
	if now := time.Now().Unix() / 10; c.ctx.Err() == nil && c.lastWarning.Swap(now) != now {
		c.Log.Warn(what, "addr", addr, "error", err)
	}
}
