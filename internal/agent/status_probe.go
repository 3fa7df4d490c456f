package agent

import (
	"hash/crc32"
	"net"
	"net/netip"
	"time"

	"github.com/miekg/dns"
)

// A status probe is a bare header, which no server logs or counts. Its ID is a hash of the sender's node.
// An agent with --same-node replies NOTAUTH if that is not its own, and all else reply NOTIMP. Two nodes
// with the same hash only pass for each other.

// statusTimeout lets the three tries of a readiness check end within the kubelet's timeout of a second.
const statusTimeout = 250 * time.Millisecond

func nodeID(node string) uint16 { return uint16(crc32.ChecksumIEEE([]byte(node))) }

// ProbeRcode returns the code that a status probe with an ID gets.
func (s *SameNode) ProbeRcode(id uint16) int {
	if id != s.id {
		return dns.RcodeNotAuth
	}
	return dns.RcodeNotImplemented
}

// probeStatus sends a probe from a new port, until it has a reply or has made its tries.
func (s *SameNode) probeStatus(to netip.AddrPort, tries int) (reply *dns.Msg, err error) {
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(to))
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	client, probe := dns.Client{Timeout: statusTimeout}, dns.Msg{MsgHdr: dns.MsgHdr{Id: s.id, Opcode: dns.OpcodeStatus}}
	for range tries {
		reply, _, err = client.ExchangeWithConn(&probe, &dns.Conn{Conn: conn})
		if err == nil {
			break
		}
	}
	return reply, err
}

// sourceFor returns this Pod's address towards another, or the zero value if it has no route there. It sends nothing.
func sourceFor(to netip.AddrPort) netip.Addr {
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(to))
	if err != nil {
		return netip.Addr{}
	}
	defer conn.Close()
	return conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap()
}
