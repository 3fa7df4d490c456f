package server

import (
	"encoding/binary"
	"net/netip"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"musterdns.io/muster/internal/wire"
)

const batchSize = 32

// mmsghdr is the kernel's struct of that name.
type mmsghdr struct {
	unix.Msghdr
	length uint32
}

// slot is the room for one datagram.
type slot struct {
	from    unix.RawSockaddrInet6 // or Inet4, which is smaller
	in, out unix.Iovec
	control struct {
		unix.Cmsghdr
		data [24]byte // a Pktinfo of either family, padded
	}
	// Being longer than the longest query, it lets a datagram that was cut be seen as too long.
	data [wire.MaxQuery + 8]byte
}

// batch is the datagrams of one recvmmsg, and the replies for one sendmmsg.
type batch struct {
	in, out  [batchSize]mmsghdr
	received int
	queued   int
	slots    [batchSize]slot
}

func (b *batch) init() {
	for i := range b.slots {
		s, h := &b.slots[i], &b.in[i]
		s.in.Base = &s.data[0]
		s.in.SetLen(len(s.data))
		h.Name, h.Iov, h.Control = (*byte)(unsafe.Pointer(&s.from)), &s.in, (*byte)(unsafe.Pointer(&s.control))
		h.SetIovlen(1)
	}
	b.received = batchSize
}

// receive takes what is queued, and never waits. Raw calls spare the scheduler's
// bookkeeping, which a socket that cannot block does not need.
func (b *batch) receive(fd uintptr) (int, syscall.Errno) {
	for i := range b.received {
		b.in[i].Namelen = unix.SizeofSockaddrInet6
		b.in[i].SetControllen(int(unsafe.Sizeof(b.slots[i].control)))
	}
	b.received = 0
	n, _, errno := unix.RawSyscall6(unix.SYS_RECVMMSG, fd, uintptr(unsafe.Pointer(&b.in)), batchSize, unix.MSG_DONTWAIT, 0, 0)
	if errno == 0 {
		b.received = int(n)
	}
	return b.received, errno
}

func (b *batch) message(i int) []byte { return b.slots[i].data[:b.in[i].length] }

func (b *batch) client(i int) netip.AddrPort {
	from := &b.slots[i].from
	port := binary.BigEndian.Uint16((*[2]byte)(unsafe.Pointer(&from.Port))[:])
	if from.Family == unix.AF_INET {
		return netip.AddrPortFrom(netip.AddrFrom4((*unix.RawSockaddrInet4)(unsafe.Pointer(from)).Addr), port)
	}
	return netip.AddrPortFrom(netip.AddrFrom16(from.Addr), port)
}

// peer is client in the socket's own family, and with the interface that a link-local address needs.
func (b *batch) peer(i int) unix.Sockaddr {
	from, client := &b.slots[i].from, b.client(i)
	if from.Family == unix.AF_INET {
		return &unix.SockaddrInet4{Addr: client.Addr().As4(), Port: int(client.Port())}
	}
	return &unix.SockaddrInet6{Addr: from.Addr, Port: int(client.Port()), ZoneId: from.Scope_id}
}

// replyFrom returns the control message that sends a reply from the address that
// was asked. It names no interface: the way back may be another.
func (b *batch) replyFrom(i int) []byte {
	control, size := &b.slots[i].control, int(b.in[i].Controllen)
	if size == 0 {
		return nil
	}
	if control.Level == unix.IPPROTO_IP {
		(*unix.Inet4Pktinfo)(unsafe.Pointer(&control.data)).Ifindex = 0
	} else {
		(*unix.Inet6Pktinfo)(unsafe.Pointer(&control.data)).Ifindex = 0
	}
	return unsafe.Slice((*byte)(unsafe.Pointer(control)), size)
}

// queue adds the reply to datagram i. It must stay as it is until send.
func (b *batch) queue(i int, msg []byte) {
	s, h := &b.slots[i], &b.out[b.queued]
	s.out.Base = &msg[0]
	s.out.SetLen(len(msg))
	h.Msghdr = b.in[i].Msghdr
	h.Iov, h.Flags = &s.out, 0
	h.SetControllen(len(b.replyFrom(i)))
	b.queued++
}

// send sends the queued replies, and returns how many were lost.
func (b *batch) send(fd uintptr) (lost int) {
	for at := 0; at < b.queued; {
		n, _, errno := unix.RawSyscall6(unix.SYS_SENDMMSG, fd, uintptr(unsafe.Pointer(&b.out[at])), uintptr(b.queued-at), unix.MSG_DONTWAIT, 0, 0)
		switch errno {
		case 0:
			at += int(n)
		case unix.EINTR:
		default: // the call stops at the first message that fails, and the others may be fine
			at++
			lost++
		}
	}
	b.queued = 0
	return lost
}
