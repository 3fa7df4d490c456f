package dnstap

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"musterdns.io/muster/internal/limit"
	"musterdns.io/muster/internal/sleep"
	"musterdns.io/muster/server/resolver"
)

const (
	// gather is how long events collect after the queue was emptied, so that each does not cost a system call.
	gather = 2 * time.Millisecond
	// closeTimeout is how long an exit or a reload waits for collectors to take what is queued.
	closeTimeout = time.Second
	// reportPeriod is the least time between two log lines about dropped events.
	reportPeriod = 10 * time.Second
)

// sink is one Socket at work: a queue, and the collectors that it is written to.
type sink struct {
	Socket
	queue         queue
	log           *slog.Logger
	sent, dropped prometheus.Counter
	connected     prometheus.Gauge
	unreported    atomic.Int64 // of the dropped events

	// collectors is replaced whole, under mu.
	mu         sync.Mutex
	collectors atomic.Pointer[[]*collector]
	joined     chan struct{}
	// accepted has a token for each connection to the listener.
	accepted chan struct{}

	// Closing ends the wait for more events, and ctx ends all connections.
	closing, ctx      context.Context
	beginClose, abort context.CancelFunc
	start             func()
	writing, running  sync.WaitGroup
}

func newSink(b *resolver.Builder, socket Socket) *sink {
	counter := func(name, help string) prometheus.Counter {
		return b.Counters(name, help, "socket").WithLabelValues(socket.String())
	}
	s := &sink{
		Socket: socket, log: b.Log.With("socket", socket.String()), joined: make(chan struct{}, 1), accepted: make(chan struct{}, maxCollectors),
		sent:    counter("muster_dnstap_sent_events_total", "Events that were written to a collector."),
		dropped: counter("muster_dnstap_dropped_events_total", "Events that found the queue full, or were lost with a connection."),
	}
	s.connected = b.Gauges("muster_dnstap_collectors", "Collectors that are connected.", "socket").WithLabelValues(socket.String())
	s.queue.maxEvents, s.queue.wake = socket.Queue*eventsPerQueue, make(chan struct{}, 1)
	s.queue.maxBytes = int(min(int64(socket.Queue)*bytesPerQueue, limit.Spare()/memoryShare))
	s.collectors.Store(new([]*collector))
	s.ctx, s.abort = context.WithCancel(context.Background())
	s.closing, s.beginClose = context.WithCancel(s.ctx)
	s.start = sync.OnceFunc(func() {
		s.writing.Go(s.write)
		s.running.Go(s.keepConnected)
		s.running.Go(s.reportDrops)
	})
	return s
}

// wanted is false while nobody has connected to a listener. Its events are then not made at all.
func (s *sink) wanted() bool { return !s.Listen || len(*s.collectors.Load()) > 0 }

func (s *sink) add(frame []byte) {
	if !s.queue.add(frame) {
		s.drop(1)
	}
}

func (s *sink) drop(events int) {
	s.dropped.Add(float64(events))
	s.unreported.Add(int64(events))
}

func (s *sink) reportDrops() {
	for sleep.For(s.closing, reportPeriod) {
		if n := s.unreported.Swap(0); n > 0 {
			s.log.Warn("dnstap has dropped events: its collector is slow, or cannot be reached", "events", n)
		}
	}
}

// serve has events written to a collector until its connection ends.
func (s *sink) serve(c *collector) error {
	s.editCollectors(func(all []*collector) []*collector { return append(all, c) })
	s.connected.Inc()
	defer s.connected.Dec()
	select {
	case s.joined <- struct{}{}:
	default:
	}
	err := c.awaitEnd()
	s.editCollectors(func(all []*collector) []*collector {
		return slices.DeleteFunc(all, func(other *collector) bool { return other == c })
	})
	return err
}

func (s *sink) editCollectors(edit func([]*collector) []*collector) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.collectors.Store(new(edit(slices.Clone(*s.collectors.Load()))))
}

// write is the one goroutine that empties the queue.
func (s *sink) write() {
	for s.closing.Err() == nil {
		s.flush()
		sleep.For(s.closing, gather)
		select {
		case <-s.queue.wake:
		case <-s.joined:
		case <-s.closing.Done():
		}
	}
	s.flush()
	for _, c := range *s.collectors.Load() {
		c.stop()
	}
}

// flush writes what is queued. While there is no collector, that waits.
func (s *sink) flush() {
	for more := true; more; {
		collectors := *s.collectors.Load()
		if !slices.ContainsFunc(collectors, (*collector).isOpen) {
			return
		}
		var c *chunk
		if c, more = s.queue.take(); c == nil {
			return
		}
		for _, collector := range collectors {
			if collector.write(c.frames) {
				s.sent.Add(float64(c.events))
			} else {
				s.drop(c.events)
			}
		}
		c.free()
	}
}

// close gives the collectors a moment to take the last events.
func (s *sink) close() {
	s.beginClose()
	s.start() // so that a late call starts nothing
	defer time.AfterFunc(closeTimeout, s.abort).Stop()
	s.writing.Wait()
	s.abort()
	s.running.Wait()
	for c, _ := s.queue.take(); c != nil; c, _ = s.queue.take() {
		s.drop(c.events)
	}
}
