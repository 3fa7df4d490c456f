package node

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"syscall"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/sys/unix"
)

const (
	probePatience  = 500 * time.Millisecond
	centrePatience = time.Second
)

// dialTaken returns a socket whose datagrams go the way of taken ones. Setting the mark needs
// CAP_NET_ADMIN, so that nobody else on the node can renew a lease.
func (t target) dialTaken(port uint16) (net.Conn, error) {
	dialer := net.Dialer{
		LocalAddr: &net.UDPAddr{IP: familyOf(t.addr).loopback.AsSlice()},
		Control: func(_, _ string, conn syscall.RawConn) (err error) {
			failed := conn.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_MARK, markTaken) })
			return errors.Join(failed, err)
		},
	}
	return dialer.Dial("udp", netip.AddrPortFrom(t.addr, port).String())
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
	if err := conn.SetReadDeadline(time.Now().Add(probePatience)); err != nil {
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

// centreAnswers asks the Service for a cluster name. Like all of the node's own queries, this one is not intercepted.
func centreAnswers(ctx context.Context, service []netip.Addr, domain string) bool {
	client, query := dns.Client{Timeout: centrePatience}, new(dns.Msg).SetQuestion("dns-version."+domain, dns.TypeTXT)
	for range 2 { // one lost datagram is no outage
		for _, addr := range service {
			reply, _, err := client.ExchangeContext(ctx, query, netip.AddrPortFrom(addr, dnsPort).String())
			if err == nil && len(reply.Answer) > 0 {
				return true
			}
		}
	}
	return false
}
