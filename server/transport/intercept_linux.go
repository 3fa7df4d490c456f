package transport

import (
	"net"
	"net/netip"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// shareForeignAddress lets a socket use an address that no interface has. It
// is also how the node's rules tell an agent's sockets from any other.
func shareForeignAddress(network, address string, conn syscall.RawConn) error {
	level, option := unix.SOL_IP, unix.IP_TRANSPARENT
	if strings.HasSuffix(network, "6") {
		level, option = unix.SOL_IPV6, unix.IPV6_TRANSPARENT
	}
	if err := control(conn, func(fd int) error { return unix.SetsockoptInt(fd, level, option, 1) }); err != nil {
		return err
	}
	return sharePort(network, address, conn)
}

// leaveGroup connects a socket to a peer that sends nothing. It keeps its queue, and can still reply to anyone.
func leaveGroup(socket *udpSocket, bound netip.Addr) error {
	const discard = 9
	var peer unix.Sockaddr = &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: discard}
	if bound.Is6() {
		peer = &unix.SockaddrInet6{Addr: netip.IPv6Loopback().As16(), Port: discard}
	}
	return socket.use(func(fd int) error { return unix.Connect(fd, peer) })
}

func attach(listener *net.TCPListener, option int, program ...unix.SockFilter) error {
	return onSocket(listener, func(fd int) error {
		return unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, option, &unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]})
	})
}

// steerToSecond gives a port's connections to the second of its listeners. With only one, the kernel ignores that.
func steerToSecond(listener *net.TCPListener) error {
	return attach(listener, unix.SO_ATTACH_REUSEPORT_CBPF, unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: 1})
}

// ignoreSYNs lets handshakes finish, and none begin. A client that is ignored tries again, where one that is reset fails.
func ignoreSYNs(listener *net.TCPListener) error {
	const flagsAt, syn = 13, 0x02
	return attach(listener, unix.SO_ATTACH_FILTER,
		unix.SockFilter{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_ABS, K: flagsAt},
		unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JSET | unix.BPF_K, K: syn, Jf: 1},
		unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: 0},
		unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: ^uint32(0)},
	)
}

// unaccepted returns the length of the accept queue.
func unaccepted(listener *net.TCPListener) (n uint32) {
	_ = onSocket(listener, func(fd int) error { // a closed listener has none
		info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
		if err == nil {
			n = info.Unacked
		}
		return err
	})
	return n
}
