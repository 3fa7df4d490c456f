package testdns

import (
	"crypto/tls"
	"encoding/binary"
	"io"
	"net"

	"github.com/miekg/dns"
)

// Writes go unchecked here: a client that has gone is no fault of the upstream's.

func (u *Upstream) serveUDP(conn *net.UDPConn) {
	buf := make([]byte, dns.MaxMsgSize)
	for {
		n, from, err := conn.ReadFromUDPAddrPort(buf)
		if err != nil {
			return
		}
		write := func(msg []byte) { _, _ = conn.WriteToUDPAddrPort(msg, from) }
		u.dispatch(buf[:n], &Query{Proto: "udp", From: from, Write: write, Hangup: func() {}})
	}
}

func (u *Upstream) accept(listener net.Listener, proto string) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		u.mu.Lock()
		u.conns++
		u.sockets = append(u.sockets, conn)
		if u.closed() {
			conn.Close()
		}
		if proto == "tls" {
			conn = tls.Server(conn, u.tls)
		}
		u.mu.Unlock()
		u.running.Go(func() { u.serveStream(conn, proto) })
	}
}

func (u *Upstream) serveStream(conn net.Conn, proto string) {
	defer conn.Close()
	from := conn.RemoteAddr().(*net.TCPAddr).AddrPort()
	write := func(msg []byte) {
		_, _ = conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(msg))), msg...))
	}
	for {
		var size uint16
		if binary.Read(conn, binary.BigEndian, &size) != nil {
			return
		}
		msg := make([]byte, size)
		if _, err := io.ReadFull(conn, msg); err != nil {
			return
		}
		u.dispatch(msg, &Query{Proto: proto, From: from, Write: write, Hangup: func() { conn.Close() }})
	}
}

func (u *Upstream) dispatch(msg []byte, q *Query) {
	q.Msg, q.Done = new(dns.Msg), u.done
	if q.Unpack(msg) != nil || len(q.Question) != 1 {
		return
	}
	handler := u.note(q)
	u.running.Go(func() {
		reply := handler(q)
		if reply == nil {
			return
		}
		if q.Proto == "udp" {
			size := dns.MinMsgSize
			if opt := q.IsEdns0(); opt != nil {
				size = int(opt.UDPSize())
			}
			reply.Truncate(size)
		}
		q.Write(Pack(reply))
	})
}

// Pack returns m in wire form, compressed. It panics if the test built a bad message.
func Pack(m *dns.Msg) []byte {
	m.Compress = true
	msg, err := m.Pack()
	if err != nil {
		panic(err)
	}
	return msg
}
