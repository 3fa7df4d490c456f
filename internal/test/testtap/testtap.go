// Package testtap collects dnstap events for tests, with dnstap's own library.
package testtap

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	dnstap "github.com/dnstap/golang-dnstap"
	"github.com/miekg/dns"
	"google.golang.org/protobuf/proto"

	"musterdns.io/muster/internal/test/testmuster"
)

// Collector keeps the events of all its connections, until its test ends.
type Collector struct {
	t       testing.TB
	running sync.WaitGroup

	mu      sync.Mutex
	conns   []net.Conn
	streams int
	events  []*dnstap.Dnstap
}

// New returns a Collector without connections.
func New(t testing.TB) *Collector {
	c := &Collector{t: t}
	t.Cleanup(func() {
		c.Hangup()
		c.running.Wait()
	})
	return c
}

// Accept reads every connection to a listener.
func (c *Collector) Accept(listener net.Listener) {
	done := make(chan struct{})
	c.t.Cleanup(func() {
		listener.Close()
		<-done
	})
	go func() {
		defer close(done)
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			c.Read(conn)
		}
	}()
}

// Read takes a connection over.
func (c *Collector) Read(conn net.Conn) {
	c.locked(func() { c.conns = append(c.conns, conn) })
	c.running.Go(func() {
		defer conn.Close()
		reader, err := dnstap.NewReader(conn, &dnstap.ReaderOptions{Bidirectional: true, Timeout: time.Minute})
		if err != nil {
			return
		}
		c.locked(func() { c.streams++ })
		buf := make([]byte, 128<<10)
		for n, err := reader.ReadFrame(buf); err == nil; n, err = reader.ReadFrame(buf) {
			event := new(dnstap.Dnstap)
			if err := proto.Unmarshal(buf[:n], event); err != nil {
				c.t.Errorf("an event is malformed: %v", err)
			}
			c.locked(func() { c.events = append(c.events, event) })
		}
	})
}

func (c *Collector) locked(work func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	work()
}

// Hangup closes the connections so far.
func (c *Collector) Hangup() {
	c.locked(func() {
		for _, conn := range c.conns {
			conn.Close()
		}
	})
}

// Streams counts the handshakes that have succeeded.
func (c *Collector) Streams() (n int) {
	c.locked(func() { n = c.streams })
	return n
}

// Await waits until the [Summary] of an event begins with a text, and returns the events up to that one, which it forgets.
func (c *Collector) Await(text string) (events []*dnstap.Dnstap) {
	c.t.Helper()
	testmuster.Eventually(c.t, func() (err error) {
		c.locked(func() {
			at := slices.IndexFunc(c.events, func(e *dnstap.Dnstap) bool { return strings.HasPrefix(Summary(e), text) })
			if at < 0 {
				err = fmt.Errorf("none of %d events begins with %q", len(c.events), text)
			}
			events, c.events = c.events[:at+1], c.events[at+1:]
		})
		return err
	})
	return events
}

// Message returns an event's DNS message, or nil.
func Message(e *dnstap.Dnstap) *dns.Msg {
	m := new(dns.Msg)
	if m.Unpack(slices.Concat(e.GetMessage().GetQueryMessage(), e.GetMessage().GetResponseMessage())) != nil || len(m.Question) == 0 {
		return nil
	}
	return m
}

// Summary returns an event's type, its question if it has one, its protocol, and its extra if it has any.
func Summary(e *dnstap.Dnstap) string {
	words := []string{e.GetMessage().GetType().String()}
	if m := Message(e); m != nil {
		words = append(words, m.Question[0].Name, dns.Type(m.Question[0].Qtype).String())
	}
	return strings.TrimSpace(strings.Join(append(words, e.GetMessage().GetSocketProtocol().String(), string(e.GetExtra())), " "))
}
