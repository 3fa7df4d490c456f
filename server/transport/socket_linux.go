package transport

import (
	"errors"
	"net"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// udpSocket is a socket that is polled only while its worker has time to wait.
//
// The kernel calls back whoever polls a socket for each datagram that it sends or takes, and Go's
// netpoller never lets go of one. So the netpoller gets an epoll set, which the socket enters and leaves.
type udpSocket struct {
	// fd is open for as long as the set is, and so is used only in a call of conn's.
	fd   int
	set  *os.File
	conn syscall.RawConn
	// polled and event are the worker's.
	polled bool
	event  [1]unix.EpollEvent
}

// newUDPSocket takes the socket over from conn, which it closes.
func newUDPSocket(conn *net.UDPConn, wildcard bool, buffer int) (*udpSocket, error) {
	defer conn.Close()
	if err := errors.Join(conn.SetReadBuffer(buffer), conn.SetWriteBuffer(socketBuffer)); err != nil {
		return nil, err
	}
	set, err := newEpollSet()
	if err != nil {
		return nil, err
	}
	s := &udpSocket{set: set}
	s.conn, _ = set.SyscallConn() // it fails only for a nil file
	err = onSocket(conn, func(fd int) (err error) {
		if wildcard {
			err = reportDestinations(fd)
		}
		if err == nil {
			s.fd, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		}
		return err
	})
	if err != nil {
		return nil, errors.Join(err, set.Close())
	}
	return s, nil
}

func newEpollSet() (*os.File, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	err = unix.SetNonblock(fd, true)
	set := os.NewFile(uintptr(fd), "epoll")
	// Only a file that the netpoller has taken can have a deadline.
	if err = errors.Join(err, set.SetReadDeadline(time.Time{})); err != nil {
		return nil, errors.Join(err, set.Close())
	}
	return set, nil
}

func reportDestinations(fd int) error {
	// On a socket of both families this one reports IPv4 addresses too.
	if unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_RECVPKTINFO, 1) == nil {
		return nil
	}
	return unix.SetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_PKTINFO, 1)
}

// pollRetry is how soon a socket is read again when the kernel has no room to poll it.
const pollRetry = time.Millisecond

// startPolling reports whether the set will be ready once the socket has a datagram, also one that has come already.
func (s *udpSocket) startPolling(set uintptr) bool {
	if !s.polled {
		s.event[0] = unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLET}
		s.polled = unix.EpollCtl(int(set), unix.EPOLL_CTL_ADD, s.fd, &s.event[0]) == nil
		if !s.polled {
			time.Sleep(pollRetry)
		}
	}
	return s.polled
}

func (s *udpSocket) stopPolling(set uintptr) {
	s.polled = s.polled && unix.EpollCtl(int(set), unix.EPOLL_CTL_DEL, s.fd, nil) != nil
}

// takeEvent empties the set, so that the next datagram makes it ready anew. The socket must then be read.
func (s *udpSocket) takeEvent(set uintptr) {
	if s.polled {
		_, _, _ = unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, set, uintptr(unsafe.Pointer(&s.event)), 1, 0, 0, 0)
	}
}

// send sends some of the count datagrams from first on, and never waits. A call through the
// scheduler would wake its monitor thread, if the process has been idle.
func (s *udpSocket) send(first *mmsghdr, count int) (int, syscall.Errno) {
	n, _, errno := unix.RawSyscall6(unix.SYS_SENDMMSG, uintptr(s.fd), uintptr(unsafe.Pointer(first)), uintptr(count), unix.MSG_DONTWAIT, 0, 0)
	return int(n), errno
}

// use calls do with the socket, unless that is closed.
func (s *udpSocket) use(do func(fd int) error) error {
	return control(s.conn, func(int) error { return do(s.fd) })
}

func (s *udpSocket) close() {
	// This waits for the calls that have begun, and fails the second time.
	if s.set.Close() == nil {
		_ = unix.Close(s.fd)
	}
}

// kernelDrops returns how many datagrams the kernel dropped because the socket's queue was full.
func (s *udpSocket) kernelDrops() uint32 {
	var info [unix.SK_MEMINFO_VARS]uint32
	size := uint32(unsafe.Sizeof(info))
	_ = s.use(func(fd int) error { // a closed socket has no more to report
		_, _, _ = unix.Syscall6(unix.SYS_GETSOCKOPT, uintptr(fd), unix.SOL_SOCKET, unix.SO_MEMINFO,
			uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&size)), 0)
		return nil
	})
	return info[unix.SK_MEMINFO_DROPS]
}

func control(conn syscall.RawConn, do func(fd int) error) error {
	var err error
	unusable := conn.Control(func(fd uintptr) { err = do(int(fd)) })
	return errors.Join(unusable, err)
}

func onSocket(conn syscall.Conn, do func(fd int) error) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	return control(raw, do)
}

func sharePort(_, _ string, conn syscall.RawConn) error {
	return control(conn, func(fd int) error { return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1) })
}

// queuedBytes returns what the kernel holds for a connection's client.
func queuedBytes(conn *net.TCPConn) (bytes int) {
	_ = onSocket(conn, func(fd int) (err error) { // a closed one has none
		bytes, err = unix.IoctlGetInt(fd, unix.SIOCOUTQ)
		return err
	})
	return bytes
}

// promptWriter writes to one connection without waiting, and after its first write without allocating.
type promptWriter struct {
	raw  syscall.RawConn
	call func(fd uintptr)
	data []byte
	sent int
}

// write returns how much the connection took. After an error that is nothing.
func (w *promptWriter) write(conn *net.TCPConn, data []byte) int {
	if w.raw == nil {
		w.raw, _ = conn.SyscallConn() // it fails only for a nil connection
		w.call = func(fd uintptr) { w.sent, _ = unix.Write(int(fd), w.data) }
	}
	w.data, w.sent = data, 0
	_ = w.raw.Control(w.call)
	w.data = nil
	return max(w.sent, 0)
}
