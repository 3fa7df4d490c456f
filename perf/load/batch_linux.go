package load

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"
)

const batchSize = 32

// mmsghdr is the kernel's struct of that name.
type mmsghdr struct {
	unix.Msghdr
	length uint32
}

// batch holds the datagrams of one recvmmsg or sendmmsg. It points into itself: never copy it.
type batch struct {
	headers [batchSize]mmsghdr
	vectors [batchSize]unix.Iovec
	peers   [batchSize]unix.RawSockaddrInet4
	buffers [batchSize][ednsSize]byte
	sources [batchSize]struct {
		unix.Cmsghdr
		unix.Inet4Pktinfo
	}
	stamps [batchSize]struct {
		unix.Cmsghdr
		unix.Timespec
	}
}

// newBatch returns a batch for a connected socket or, with peers, for one that has many.
func newBatch(withPeers bool) *batch {
	b := new(batch)
	for i := range b.headers {
		b.vectors[i].Base = &b.buffers[i][0]
		b.setLength(i, ednsSize)
		b.headers[i].Iov = &b.vectors[i]
		b.headers[i].SetIovlen(1)
		if withPeers {
			b.headers[i].Name = (*byte)(unsafe.Pointer(&b.peers[i]))
			b.headers[i].Namelen = unix.SizeofSockaddrInet4
		}
	}
	return b
}

// newSourcedBatch returns a batch for the server, whose datagrams are each given a source by setSource.
func newSourcedBatch(server netip.AddrPort) *batch {
	b := newBatch(true)
	for i := range b.headers {
		b.peers[i] = unix.RawSockaddrInet4{Family: unix.AF_INET, Addr: server.Addr().As4()}
		binary.BigEndian.PutUint16((*[2]byte)(unsafe.Pointer(&b.peers[i].Port))[:], server.Port())
		b.sources[i].Level, b.sources[i].Type = unix.IPPROTO_IP, unix.IP_PKTINFO
		b.sources[i].SetLen(unix.CmsgLen(unix.SizeofInet4Pktinfo))
		b.headers[i].Control = (*byte)(unsafe.Pointer(&b.sources[i]))
		b.headers[i].SetControllen(unix.CmsgLen(unix.SizeofInet4Pktinfo))
	}
	return b
}

func (b *batch) setSource(i int, address [4]byte) { b.sources[i].Spec_dst = address }

// newStampedBatch returns a batch for a socket with SO_TIMESTAMPNS, which stamps every datagram.
func newStampedBatch() *batch {
	b := newBatch(false)
	for i := range b.headers {
		b.headers[i].Control = (*byte)(unsafe.Pointer(&b.stamps[i]))
		b.headers[i].SetControllen(int(unsafe.Sizeof(b.stamps[i])))
	}
	return b
}

// arrival returns when datagram i reached its socket, in Unix nanoseconds.
func (b *batch) arrival(i int) int64 { return b.stamps[i].Nano() }

// setQuery makes datagram i a copy of the packet, with another id.
func (b *batch) setQuery(i int, packet []byte, id uint16) {
	b.setLength(i, copy(b.buffers[i][:], packet))
	binary.BigEndian.PutUint16(b.buffers[i][:], id)
}

// setLength sets how much of buffer i is to be sent, or may be received into.
func (b *batch) setLength(i, length int) { b.vectors[i].SetLen(length) }

// received returns datagram i of the last receive.
func (b *batch) received(i int) []byte { return b.buffers[i][:b.headers[i].length] }

// receive returns how many datagrams it read, which is zero if none came.
func (b *batch) receive(fd, flags int) (int, error) {
	n, errno := b.call(unix.SYS_RECVMMSG, fd, b.headers[:], flags)
	if errno != 0 && errno != unix.EAGAIN && errno != unix.EINTR {
		return 0, errno
	}
	return n, nil
}

// send sends the first count datagrams.
func (b *batch) send(fd, count int) error {
	for sent := 0; sent < count; {
		n, errno := b.call(unix.SYS_SENDMMSG, fd, b.headers[sent:count], 0)
		if errno != 0 && errno != unix.EINTR {
			return errno
		}
		sent += n
	}
	return nil
}

// call goes round Go's scheduler, whose costs are no part of the socket's limit.
func (*batch) call(trap uintptr, fd int, headers []mmsghdr, flags int) (int, unix.Errno) {
	n, _, errno := unix.RawSyscall6(trap, uintptr(fd), uintptr(unsafe.Pointer(&headers[0])), uintptr(len(headers)), uintptr(flags), 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), 0
}

// openSocket makes a UDP socket outside Go's poller, and binds or connects it by attach.
func openSocket(attach func(int, unix.Sockaddr) error, address *unix.SockaddrInet4) (int, error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	if err := attach(fd, address); err != nil {
		unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

// sockets are the ports that a generator sends from.
type sockets []int

func openSockets(count int, attach func(int, unix.Sockaddr) error, server netip.AddrPort) (sockets, error) {
	if err := requireLoopback(server); err != nil {
		return nil, err
	}
	var all sockets
	for range count {
		fd, err := openSocket(attach, sockaddr(server))
		if err != nil {
			all.close()
			return nil, fmt.Errorf("opening a socket: %w", err)
		}
		all = append(all, fd)
	}
	return all, nil
}

func (s sockets) close() {
	for _, fd := range s {
		unix.Close(fd)
	}
}

// anyLoopback attaches a socket to a port of every loopback address, and of no other.
func anyLoopback(fd int, _ unix.Sockaddr) error {
	if err := unix.BindToDevice(fd, "lo"); err != nil {
		return err
	}
	return unix.Bind(fd, &unix.SockaddrInet4{})
}

func connectStamped(fd int, server unix.Sockaddr) error {
	return errors.Join(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TIMESTAMPNS, 1), unix.Connect(fd, server))
}
