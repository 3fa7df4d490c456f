package forward

import (
	"net"
	"net/netip"
	"time"
)

// Tap is shown the messages of one lookup as they are sent and received, but no probes.
// It is called under the Forwarder's lock, so it must not block. It does not keep the message.
type Tap func(m TappedMessage)

// TappedMessage is a query to an upstream, or its reply.
type TappedMessage struct {
	Msg             []byte
	IsReply, TCP    bool
	Local, Upstream netip.AddrPort
	// Sent is when the query was.
	Sent time.Time
}

// Asker is whom a lookup is for.
type Asker interface {
	// Tap is called only if the cache cannot answer. It may return nil.
	Tap() Tap
}

// TapRefreshes sets the tap of the lookups that no client waits for. It comes before the group's first lookup.
func (g *Group) TapRefreshes(tap Tap) { g.refreshTap = tap }

// tappedAttempt is what an attempt with a Tap knows of its latest query.
type tappedAttempt struct {
	tap  Tap
	last TappedMessage
}

func (a *attempt) tapQuery(conn net.Conn) {
	t := a.tapped
	if t == nil {
		return
	}
	f := a.to.set.f
	f.scratch = a.query.append(f.scratch[:0], a.id)
	local := conn.LocalAddr().(interface{ AddrPort() netip.AddrPort })
	t.last = TappedMessage{Msg: f.scratch, TCP: a.tcp, Local: local.AddrPort(), Upstream: a.to.addr, Sent: time.Now()}
	t.tap(t.last)
}

func (a *attempt) tapReply(msg []byte) {
	if t := a.tapped; t != nil {
		m := t.last
		m.Msg, m.IsReply = msg, true
		t.tap(m)
	}
}
