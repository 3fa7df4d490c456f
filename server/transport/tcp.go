package transport

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"musterdns.io/muster/internal/wire"
)

const (
	// Once manyWaiting of a connection's queries wait for upstreams, reading pauses, so that
	// a burst need not be refused. It does so only briefly: a cluster query may be next.
	manyWaiting  = 256
	longestPause = 100 * time.Millisecond
	// flushAt is the size at which replies are written although more queries have come.
	flushAt = 16 << 10
	// sendBuffer keeps what the kernel holds for a client that does not read.
	sendBuffer = 32 << 10
	// manyConnections is where the stacks of idle connections begin to matter.
	manyConnections = 256
)

// Conn is one TCP connection. Its queries are answered as they come, and a
// reply goes out when it is ready, in any order (RFC 7766 section 6.2.1.1).
type Conn struct {
	listener *listener
	tcp      *net.TCPConn
	client   netip.AddrPort
	// in, queries and paused belong to whichever goroutine reads.
	in      *bufio.Reader
	queries int
	paused  time.Duration

	parked atomic.Int32   // the requests that wait for upstreams
	busy   sync.WaitGroup // those, and the writing of their replies

	// active is when a query last came or a reply went, and writing when a write began that has not ended, in Unix nanoseconds.
	active, writing atomic.Int64
	writeMu         sync.Mutex
	prompt          promptWriter // guarded by writeMu

	// backlog is the replies of parked requests that are not written yet. It is nil while nothing writes them.
	backlogMu    sync.Mutex
	backlog      [][]byte
	backlogBytes atomic.Int64
	// unread is at least what the kernel holds for the client.
	unread atomic.Int64
}

func (l *listener) accept() {
	for {
		conn, err := l.tcp.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(10 * time.Millisecond) // out of descriptors, most likely
			continue
		}
		l.serveTCP(conn)
	}
}

func (l *listener) serveTCP(conn *net.TCPConn) {
	_ = conn.SetWriteBuffer(sendBuffer) // the default works too
	c := &Conn{listener: l, tcp: conn, client: conn.RemoteAddr().(*net.TCPAddr).AddrPort(), in: bufio.NewReaderSize(conn, wire.MinUDP)}
	c.active.Store(time.Now().UnixNano())
	l.transport.conns.add(c)
	l.transport.running.Go(c.serve)
}

// serve answers until the connection ends. Answering grows the stack to many times what
// waiting needs, so among many connections each wait gets a new goroutine.
func (c *Conn) serve() {
	t := c.listener.transport
	for {
		msg, ok := c.awaitQuery()
		if !ok || !c.answer(msg) {
			break
		}
		if t.conns.count() > manyConnections {
			t.running.Go(c.serve)
			return
		}
	}
	c.close()
	t.conns.remove(c)
}

func (c *Conn) awaitQuery() (msg []byte, ok bool) {
	// One deadline covers the whole message, so a trickle cannot hold the connection.
	timeouts := &c.listener.service.Load().TCP
	timeout := timeouts.Idle
	if c.queries == 0 {
		timeout = timeouts.Read
	}
	if c.tcp.SetReadDeadline(time.Now().Add(timeout)) != nil || c.listener.closed.Load() {
		return nil, false
	}
	msg, err := readMessage(c.in)
	return msg, err == nil
}

// replyBuffer has the replies that are not written yet. A connection holds one only while it has queries.
type replyBuffer struct {
	used int
	out  [flushAt + 2 + wire.MaxMessage]byte
}

var replyBuffers = sync.Pool{New: func() any { return new(replyBuffer) }}

// answer answers a message, and those that have come behind it. It reports whether the connection may have more.
func (c *Conn) answer(msg []byte) bool {
	for tokens := c.listener.transport.conns.buffers; ; {
		tokens <- struct{}{}
		p := replyBuffers.Get().(*replyBuffer)
		more := c.answerInto(p, msg)
		for more && p.used < flushAt && !c.mustPause() && hasMessage(c.in) {
			msg, _ = readMessage(c.in) // it is in the buffer
			more = c.answerInto(p, msg)
		}
		c.write(p.out[:p.used])
		p.used = 0
		replyBuffers.Put(p)
		<-tokens
		for c.mustPause() {
			c.paused += pause()
		}
		if !more || !hasMessage(c.in) {
			return more
		}
		msg, _ = readMessage(c.in)
	}
}

func (c *Conn) mustPause() bool { return c.parked.Load() >= manyWaiting && c.paused < longestPause }

// answerInto answers or parks one message, and reports whether the connection may have another.
func (c *Conn) answerInto(p *replyBuffer, query []byte) bool {
	service, now := c.listener.service.Load(), time.Now()
	c.active.Store(now.UnixNano())
	c.listener.transport.noteQuery(now)
	c.queries++
	if msg := service.Handler.ServeTCP(c, query, p.out[p.used+2:], now); msg != nil {
		binary.BigEndian.PutUint16(p.out[p.used:], uint16(len(msg)))
		p.used += 2 + len(msg)
	}
	return service.TCP.MaxQueries <= 0 || c.queries < service.TCP.MaxQueries
}

// Client returns who is connected.
func (c *Conn) Client() netip.AddrPort { return c.client }

// ReplyLater returns what sends the reply to the query in hand. The connection stays open for it.
func (c *Conn) ReplyLater() ResponseWriter {
	if c.parked.Add(1) == 1 {
		c.paused = 0
	}
	c.busy.Add(1)
	return streamWriter{c}
}

// pause sleeps for a moment, and returns how long that was.
func pause() time.Duration {
	start := time.Now()
	time.Sleep(time.Millisecond)
	return time.Since(start)
}

// hasMessage reports whether a whole message can be read without waiting.
func hasMessage(in *bufio.Reader) bool {
	if in.Buffered() < 2 {
		return false
	}
	prefix, _ := in.Peek(2)
	return in.Buffered() >= 2+int(binary.BigEndian.Uint16(prefix))
}

// readMessage returns the next message, which lasts until the next call. Of one
// that is too long it keeps just enough to be refused as such.
func readMessage(in *bufio.Reader) ([]byte, error) {
	prefix, err := in.Peek(2)
	if err != nil {
		return nil, err
	}
	size := 2 + int(binary.BigEndian.Uint16(prefix))
	var framed []byte
	unread := size
	if size <= in.Size() {
		framed, err = in.Peek(size)
	} else {
		framed = make([]byte, min(size, 2+wire.MaxQuery+1))
		_, err = io.ReadFull(in, framed)
		unread -= len(framed)
	}
	if err != nil {
		return nil, err
	}
	_, err = in.Discard(unread)
	return framed[2:], err
}

// abort closes the connection at once, and frees what the kernel holds for it.
func (c *Conn) abort() {
	_ = c.tcp.SetLinger(0) // it fails only when closed already
	c.tcp.Close()
}

// close waits for the parked requests. Closing with queries unread would reset
// the connection, which can lose replies on their way, so it reads to the end.
func (c *Conn) close() {
	c.busy.Wait()
	if c.tcp.CloseWrite() == nil && c.tcp.SetReadDeadline(time.Now().Add(250*time.Millisecond)) == nil {
		_, _ = io.Copy(io.Discard, c.tcp) // it ends with the client's close or the deadline
	}
	c.tcp.Close()
}
