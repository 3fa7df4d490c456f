package dnstap

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	framestream "github.com/farsightsec/golang-framestream"
)

const (
	contentType = "protobuf:dnstap.Dnstap"
	// timeout is how long a collector may take to connect, or to read a chunk.
	timeout = 4 * time.Second
)

// collector is a connection that has done the handshake of bidirectional Frame Streams.
type collector struct {
	conn net.Conn
	// ctx ends with the connection, and has the cause.
	ctx context.Context
	end context.CancelCauseFunc
}

// newCollector takes a connection over, also if it fails. That is closed when ctx ends.
func newCollector(ctx context.Context, conn net.Conn) (*collector, error) {
	c := &collector{conn: conn}
	c.ctx, c.end = context.WithCancelCause(ctx)
	context.AfterFunc(c.ctx, func() { conn.Close() })
	err := conn.SetDeadline(time.Now().Add(timeout))
	if err == nil {
		// The frames in the queue have their lengths already, so the Writer is needed no further.
		_, err = framestream.NewWriter(conn, &framestream.WriterOptions{ContentTypes: [][]byte{[]byte(contentType)}, Bidirectional: true})
	}
	if err == nil {
		err = conn.SetDeadline(time.Time{})
	}
	if err != nil {
		c.end(err)
		return nil, fmt.Errorf("the handshake of Frame Streams: %w", err)
	}
	return c, nil
}

func (c *collector) isOpen() bool { return c.ctx.Err() == nil }

var errFinished = errors.New("the collector has ended the stream")

// awaitEnd returns why the connection has ended. A collector says nothing more until its last word, FINISH.
func (c *collector) awaitEnd() error {
	var finish framestream.ControlFrame
	err := finish.DecodeEscape(c.conn)
	if err == nil {
		err = errFinished
	}
	c.end(err)
	return context.Cause(c.ctx)
}

// write ends the connection if it fails, since part of a frame may have gone out.
func (c *collector) write(frames []byte) bool {
	err := c.conn.SetWriteDeadline(time.Now().Add(timeout))
	if err == nil {
		_, err = c.conn.Write(frames)
	}
	if err != nil {
		c.end(err)
	}
	return err == nil
}

// stop ends the stream in order, and waits until the collector has read it.
func (c *collector) stop() {
	if c.conn.SetWriteDeadline(time.Now().Add(timeout)) == nil && framestream.ControlStop.Encode(c.conn) == nil {
		<-c.ctx.Done()
	}
}
