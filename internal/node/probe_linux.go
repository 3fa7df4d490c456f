package node

import (
	"errors"
	"net"
	"net/netip"
	"syscall"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/sys/unix"
)

const probeTimeout = 500 * time.Millisecond

// dialTaken returns a socket whose datagrams go the way of taken ones. Setting the mark needs
// CAP_NET_ADMIN, so that nobody else on the node can renew a lease.
func (t target) dialTaken(port uint16) (net.Conn, error) {
	to := netip.AddrPortFrom(t.addr, port)
	dialer := net.Dialer{
		LocalAddr: &net.UDPAddr{IP: probeSource(to)},
		Control: func(_, _ string, conn syscall.RawConn) (err error) {
			failed := conn.Control(func(fd uintptr) {
				// While the routes are missing, no gateway may get a probe.
				err = errors.Join(unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_MARK, markTaken), unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_DONTROUTE, 1))
			})
			return errors.Join(failed, err)
		},
	}
	return dialer.Dial("udp", to.String())
}

// probeSource returns an address of the node's at which a reply arrives. Over IPv4 that is the one that its other clients
// would use: KUBE-FIREWALL, of the kubelet and of kube-proxy, drops untracked packets to 127.0.0.0/8 from outside that range.
func probeSource(to netip.AddrPort) net.IP {
	if to.Addr().Is6() {
		return net.IPv6loopback
	}
	conn, err := net.DialUDP("udp4", nil, net.UDPAddrFromAddrPort(to)) // this sends nothing
	if err != nil {
		return net.IPv4(127, 0, 0, 1) // the node has no route there
	}
	defer conn.Close()
	return conn.LocalAddr().(*net.UDPAddr).IP
}

// probe asks whichever worker, of whichever agent, a new port leads to. Its opcode
// gets a reply under any configuration, and is neither logged nor counted.
func (t target) probe() error {
	conn, err := t.dialTaken(dnsPort)
	if err != nil {
		return err
	}
	defer conn.Close()
	header := [12]byte{2: dns.OpcodeStatus << 3}
	if _, err := conn.Write(header[:]); err != nil {
		return err
	}
	if err := conn.SetReadDeadline(time.Now().Add(probeTimeout)); err != nil {
		return err
	}
	_, err = conn.Read(header[:])
	return err
}

func (t target) renewLease() error {
	conn, err := t.dialTaken(nobodysPort)
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = conn.Write([]byte{0})
	return err
}
