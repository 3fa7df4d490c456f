package conformance

import (
	"io"
	"net"
	"net/netip"
	"sync"
	"testing"

	"github.com/miekg/dns"
)

// fault is a way to break a good server.
type fault struct {
	// edit spoils the reply m to the query q. Calls do not overlap.
	edit func(q, m *dns.Msg)

	answersResponses bool
	refusesTCP       bool
	closesAfterOne   bool // TCP: one query a connection
	wantsWholeWrites bool // TCP: a query must come in one read
}

// proxy stands in front of a server, on loopback, and adds a fault.
type proxy struct {
	fault
	t       *testing.T
	server  netip.AddrPort
	editing sync.Mutex
}

func startProxy(t *testing.T, server netip.AddrPort, f fault) netip.AddrPort {
	t.Helper()
	stream, packets := listenBoth(t)
	p := &proxy{fault: f, t: t, server: server}
	go p.servePackets(packets)
	go func() {
		for {
			client, err := stream.Accept()
			if err != nil {
				return
			}
			go p.serveStream(&conn{client, tcp})
		}
	}()
	return netip.MustParseAddrPort(stream.Addr().String())
}

// listenBoth opens one loopback port for TCP and UDP, until the test ends.
func listenBoth(t *testing.T) (net.Listener, net.PacketConn) {
	t.Helper()
	for range 100 {
		stream, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		packets, err := net.ListenPacket("udp", stream.Addr().String())
		if err == nil {
			t.Cleanup(func() { stream.Close(); packets.Close() })
			return stream, packets
		}
		stream.Close()
	}
	t.Fatal("no port is free for both TCP and UDP")
	return nil, nil
}

func (p *proxy) servePackets(packets net.PacketConn) {
	for {
		packet := make([]byte, 1024)
		n, client, err := packets.ReadFrom(packet)
		if err != nil {
			return
		}
		// In order, so that a reply that should not come is there before the next.
		if out := p.relay(udp, packet[:n]); out != nil {
			_, _ = packets.WriteTo(out, client) // The client asks again.
		}
	}
}

func (p *proxy) serveStream(client *conn) {
	defer client.Close()
	for !p.refusesTCP {
		packet, err := p.readQuery(client)
		if err != nil {
			return
		}
		if out := p.relay(tcp, packet); out == nil || client.send(out) != nil || p.closesAfterOne {
			return
		}
	}
}

func (p *proxy) readQuery(client *conn) ([]byte, error) {
	if !p.wantsWholeWrites {
		return client.read()
	}
	packet := make([]byte, 1024)
	n, err := client.Read(packet)
	if err == nil && (n < 2 || n != 2+int(be.Uint16(packet))) {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return nil, err
	}
	return packet[2:n], nil
}

func (p *proxy) relay(over network, packet []byte) []byte {
	const qr = 0x80
	if p.answersResponses {
		packet[2] &^= qr
	}
	if packet[2]&qr != 0 {
		return nil
	}
	var r reply
	err := link{p.server, over}.converse(p.t.Context(), func(c *conn) (err error) {
		r, err = c.exchange(packet)
		return err
	})
	if err != nil || p.edit == nil {
		return r.raw
	}
	q := new(dns.Msg)
	if q.Unpack(packet) != nil || len(q.Question) == 0 {
		q.Question = []dns.Question{{Name: "."}}
	}
	p.editing.Lock()
	defer p.editing.Unlock()
	p.edit(q, r.Msg)
	r.Compress = true
	return pack(r.Msg)
}
