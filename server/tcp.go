package server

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

// stream is one TCP connection. Its queries are answered as they come, and a
// reply goes out when it is ready, in any order (RFC 7766 section 6.2.1.1).
type stream struct {
	listener *listener
	conn     *net.TCPConn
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
	backlogMu sync.Mutex
	backlog   [][]byte
	owed      atomic.Int64 // their bytes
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
	s := &stream{listener: l, conn: conn, client: conn.RemoteAddr().(*net.TCPAddr).AddrPort(), in: bufio.NewReaderSize(conn, wire.MinUDP)}
	s.active.Store(time.Now().UnixNano())
	l.server.conns.add(s)
	l.server.running.Go(s.serve)
}

// serve answers until the connection ends. Answering grows the stack to many times what
// waiting needs, so among many connections each wait gets a new goroutine.
func (s *stream) serve() {
	server := s.listener.server
	for {
		msg, ok := s.awaitQuery()
		if !ok || !s.answer(msg) {
			break
		}
		if server.conns.count() > manyConnections {
			server.running.Go(s.serve)
			return
		}
	}
	s.close()
	server.conns.remove(s)
}

func (s *stream) awaitQuery() (msg []byte, ok bool) {
	// One deadline covers the whole message, so a trickle cannot hold the connection.
	timeouts := &s.listener.table.Load().tcp
	timeout := timeouts.Idle
	if s.queries == 0 {
		timeout = timeouts.Read
	}
	if s.conn.SetReadDeadline(time.Now().Add(timeout)) != nil || s.listener.closed.Load() {
		return nil, false
	}
	msg, err := readMessage(s.in)
	return msg, err == nil
}

// pipeline is what answering needs. A connection holds one only while it has queries.
type pipeline struct {
	req   request
	reply wire.Reply
	// out has the replies that are not written yet.
	used int
	out  [flushAt + 2 + wire.MaxMessage]byte
}

var pipelines = sync.Pool{New: func() any { return new(pipeline) }}

// answer answers a message, and those that have come behind it. It reports whether the connection may have more.
func (s *stream) answer(msg []byte) bool {
	for tokens := s.listener.server.conns.pipelines; ; {
		tokens <- struct{}{}
		p := pipelines.Get().(*pipeline)
		more := s.answerInto(p, msg)
		for more && p.used < flushAt && !s.mustPause() && hasMessage(s.in) {
			msg, _ = readMessage(s.in) // it is in the buffer
			more = s.answerInto(p, msg)
		}
		s.write(p.out[:p.used])
		p.used = 0
		pipelines.Put(p)
		<-tokens
		for s.mustPause() {
			s.paused += nap()
		}
		if !more || !hasMessage(s.in) {
			return more
		}
		msg, _ = readMessage(s.in)
	}
}

func (s *stream) mustPause() bool { return s.parked.Load() >= manyWaiting && s.paused < longestPause }

// answerInto answers or parks one message, and reports whether the connection may have another.
func (s *stream) answerInto(p *pipeline, msg []byte) bool {
	t, now := s.listener.table.Load(), time.Now()
	s.active.Store(now.UnixNano())
	s.listener.server.heard(now)
	s.queries++
	more := t.tcp.MaxQueries <= 0 || s.queries < t.tcp.MaxQueries
	if !p.req.read(msg, s.client, true, now) {
		return more
	}
	if msg = t.respond(&p.req, &p.reply, p.out[p.used+2:]); msg != nil {
		binary.BigEndian.PutUint16(p.out[p.used:], uint16(len(msg)))
		p.used += 2 + len(msg)
		t.count(&p.req, &p.reply, msg, sharedShard).took(time.Since(now))
	} else if p.req.pending != nil {
		if s.parked.Add(1) == 1 {
			s.paused = 0
		}
		s.busy.Add(1)
		t.park(&p.req, s)
	}
	return more
}

// nap sleeps for a moment, and returns how long that was.
func nap() time.Duration {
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

// abort closes the stream at once, and frees what the kernel holds for it.
func (s *stream) abort() {
	_ = s.conn.SetLinger(0) // it fails only when closed already
	s.conn.Close()
}

// close waits for the parked requests. Closing with queries unread would reset
// the connection, which can lose replies on their way, so it reads to the end.
func (s *stream) close() {
	s.busy.Wait()
	if s.conn.CloseWrite() == nil && s.conn.SetReadDeadline(time.Now().Add(250*time.Millisecond)) == nil {
		_, _ = io.Copy(io.Discard, s.conn) // it ends with the client's close or the deadline
	}
	s.conn.Close()
}
