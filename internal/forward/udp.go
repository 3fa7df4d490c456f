package forward

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"time"

	"musterdns.io/muster/internal/wire"
)

// Opening a socket costs more than all the rest of a lookup, so a few queries share one. Each still
// has a random id, on a port that the kernel chose at random a moment ago (RFC 5452 section 9.2).
const (
	socketQueries = 32
	socketLife    = 100 * time.Millisecond
	// maxSocketQueries is for when there is no room for another socket. It keeps free ids easy to find.
	maxSocketQueries = 1 << 15
)

// udpSocket is connected, so only its upstream's address can reply. Its reader closes
// it once it takes no more queries and has none open. The Forwarder's mu guards it.
type udpSocket struct {
	*upstream
	conn  *net.UDPConn
	raw   syscall.RawConn
	born  time.Time
	calls calls
	open  int
	// writeScratch writes the Forwarder's scratch, and sets writeErr. It is made once, and not for each query.
	writeScratch func(fd uintptr)
	writeErr     error
}

// longAgo is a deadline that interrupts a read.
var longAgo = time.Unix(0, 1)

func (u *upstream) sendUDP(a *attempt) {
	s, err := u.chooseSocket()
	if err != nil {
		a.failed(err)
		return
	}
	s.calls.add(a, s)
	s.open++
	a.tapQuery(s.conn)
	if err := s.write(a); err != nil {
		s.fail(err)
	}
}

func (u *upstream) chooseSocket() (*udpSocket, error) {
	set, s := u.set, u.socket
	fresh := s != nil && len(s.calls) < socketQueries && time.Since(s.born) < socketLife
	if !fresh && set.f.datagrams.take(&set.sockets.datagrams, 1, set.sockets.ofNamespace, s == nil) {
		set.f.metrics.connMisses.WithLabelValues(proxyName, u.series, "udp").Inc()
		if opened, err := u.openUDP(); s == nil || !errors.Is(err, errNoSocket) {
			return opened, err
		}
	}
	if s == nil || len(s.calls) >= maxSocketQueries {
		return nil, errNoSocket
	}
	u.countSharedSocket()
	return s, nil
}

func (u *upstream) openUDP() (*udpSocket, error) {
	set := u.set
	var local *net.UDPAddr
	if source := set.spec.Source; source.IsValid() {
		local = net.UDPAddrFromAddrPort(netip.AddrPortFrom(source, 0))
	}
	conn, err := net.DialUDP("udp", local, net.UDPAddrFromAddrPort(u.addr))
	if err != nil {
		set.f.datagrams.release(&set.sockets.datagrams, 1)
		return nil, orNoSocket(err)
	}
	s := &udpSocket{upstream: u, conn: conn, born: time.Now(), calls: make(calls, socketQueries)}
	s.writeScratch = func(fd uintptr) { _, s.writeErr = writeDatagram(int(fd), set.f.scratch) }
	s.raw, _ = conn.SyscallConn()                    // it fails only for a nil socket
	_ = conn.SetReadDeadline(s.born.Add(socketLife)) // here and below, it fails only once closed
	old := u.socket
	if u.socket = s; old != nil {
		old.closeIfDone()
	}
	set.f.spawn(s.serve)
	return s, nil
}

// write never waits: to a full socket, a query is lost.
func (s *udpSocket) write(a *attempt) error {
	f := s.set.f
	f.scratch = a.query.append(f.scratch[:0], a.id)
	_ = s.raw.Control(s.writeScratch) // it is open while it takes queries
	if errors.Is(s.writeErr, syscall.EAGAIN) || errors.Is(s.writeErr, syscall.ENOBUFS) {
		return nil
	}
	return os.NewSyscallError("write", s.writeErr)
}

func (s *udpSocket) drop(a *attempt) {
	s.calls[a.id] = nil
	s.open--
	s.closeIfDone()
}

func (s *udpSocket) closeIfDone() {
	if s.open == 0 && (s.socket != s || time.Since(s.born) >= socketLife) {
		_ = s.conn.SetReadDeadline(longAgo)
	}
}

// fail passes an error on to all open queries. The kernel does not say which of them it was for.
func (s *udpSocket) fail(err error) {
	if s.socket == s {
		s.socket = nil
	}
	s.closeIfDone()
	s.calls.failAll(s, func(a *attempt) { a.failed(err) })
}

// datagrams holds room for one datagram, which may be cut.
var datagrams = sync.Pool{New: func() any { return new([maxDatagram + 1]byte) }}

// serve reads replies. It holds a buffer only while there is something
// to read, so that waiting on a silent upstream costs little memory.
func (s *udpSocket) serve() {
	defer s.conn.Close()
	var buf *[maxDatagram + 1]byte
	var n int
	var readErr error
	read := func(fd uintptr) (done bool) {
		buf = datagrams.Get().(*[maxDatagram + 1]byte)
		if n, readErr = readDatagram(int(fd), buf[:]); readErr != nil {
			datagrams.Put(buf)
			buf = nil
		}
		return !errors.Is(readErr, syscall.EAGAIN)
	}
	for {
		switch {
		case s.raw.Read(read) != nil:
			if s.finish() {
				return
			}
		case readErr == nil:
			if n > maxDatagram {
				buf[2] |= wire.FlagTC >> 8
			}
			s.dispatch(buf[:n], s.calls, func(uint16) {})
			datagrams.Put(buf)
			buf = nil
		case !errors.Is(readErr, syscall.EINTR):
			s.set.f.locked(func() { s.fail(os.NewSyscallError("read", readErr)) })
		}
	}
}

// finish is called when a read is interrupted. It reports whether the socket is to be closed.
func (s *udpSocket) finish() bool {
	set := s.set
	set.f.mu.Lock()
	defer set.f.mu.Unlock()
	if s.open > 0 {
		_ = s.conn.SetReadDeadline(time.Time{})
		return false
	}
	if s.socket == s {
		s.socket = nil
	}
	set.f.datagrams.release(&set.sockets.datagrams, 1)
	return true
}
