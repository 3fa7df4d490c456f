package transport

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"time"
)

var errNotTaken = errors.New("the client has closed the connection, or stopped reading")

// Send writes one of the several messages of a reply, between [Conn.ReplyLater] and the last of them.
// It waits for the client as long as any write does. If ctx ends meanwhile, so does the connection.
func (c *Conn) Send(ctx context.Context, msg []byte) error {
	defer context.AfterFunc(ctx, c.abort)()
	if ctx.Err() != nil || !c.write(frame(msg)) {
		return cmp.Or(context.Cause(ctx), errNotTaken)
	}
	return nil
}

// frame returns a copy of a message, behind its length.
func frame(msg []byte) []byte {
	return append(binary.BigEndian.AppendUint16(make([]byte, 0, 2+len(msg)), uint16(len(msg))), msg...)
}

// write sends replies, each behind its length, and reports whether the kernel has taken them.
func (c *Conn) write(framed []byte) bool {
	if len(framed) == 0 {
		return true
	}
	c.writeMu.Lock()
	defer c.writeMu.Unlock()
	c.active.Store(time.Now().UnixNano())
	if sent := c.prompt.write(c.tcp, framed); sent < len(framed) && !c.writeSlowly(framed[sent:]) {
		return false
	}
	c.listener.transport.conns.wrote(c, len(framed))
	return true
}

// writeSlowly waits for a client that is behind. Only such a write counts against maxWriting,
// or a busy core, where many are begun and not yet ended, would cost prompt clients their connections.
func (c *Conn) writeSlowly(rest []byte) bool {
	now := time.Now()
	if c.tcp.SetWriteDeadline(now.Add(c.listener.service.Load().TCP.Write)) != nil {
		return false // it is closed, and must not cost another connection its place
	}
	c.listener.transport.conns.beginWrite(c, now)
	defer c.listener.transport.conns.endWrite(c)
	_, err := c.tcp.Write(rest)
	if err != nil {
		c.abort() // part of a reply may have gone out, so nothing can follow it
	}
	return err == nil
}

// streamWriter is the ResponseWriter of a query that came over TCP.
type streamWriter struct{ conn *Conn }

// Write queues the reply of a parked request. It never waits for the client,
// so one that does not read holds only its bytes, which are bounded.
func (w streamWriter) Write(msg []byte) {
	c := w.conn
	framed := frame(msg)
	c.listener.transport.conns.addBacklog(c, len(framed))
	c.backlogMu.Lock()
	defer c.backlogMu.Unlock()
	if c.backlog == nil {
		c.busy.Go(c.writeBacklog)
	}
	c.backlog = append(c.backlog, framed)
}

func (c *Conn) writeBacklog() {
	for {
		c.backlogMu.Lock()
		if len(c.backlog) == 0 {
			c.backlog = nil
			c.backlogMu.Unlock()
			return
		}
		framed := c.backlog[0]
		c.backlog[0], c.backlog = nil, c.backlog[1:]
		c.backlogMu.Unlock()
		c.write(framed)
		c.listener.transport.conns.addBacklog(c, -len(framed))
	}
}

func (w streamWriter) Close() {
	w.conn.parked.Add(-1)
	w.conn.busy.Done()
}
