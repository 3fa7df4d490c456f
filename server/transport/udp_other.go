//go:build !linux

package transport

import (
	"errors"
	"net"
	"net/netip"
	"syscall"

	"github.com/prometheus/client_golang/prometheus"

	"musterdns.io/muster/internal/wire"
)

// Other systems get one plain socket, which is enough to try Muster out.
const maxSockets = 1

func sharePort(string, string, syscall.RawConn) error { return nil }

func queuedBytes(*net.TCPConn) int { return 0 }

type promptWriter struct{}

func (promptWriter) write(*net.TCPConn, []byte) int { return 0 }

type udpSocket struct{ conn *net.UDPConn }

func newUDPSocket(conn *net.UDPConn, _ bool, buffer int) (*udpSocket, error) {
	if err := conn.SetReadBuffer(buffer); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return &udpSocket{conn}, nil
}

func (s *udpSocket) close() { _ = s.conn.Close() }

func (*udpSocket) kernelDrops() uint32 { return 0 }

// Batch is one datagram here. The methods are those of Linux's.
type Batch struct {
	conn    *net.UDPConn
	dropped prometheus.Counter
	query   []byte
	client  netip.AddrPort
	reply   [wire.MaxMessage]byte
}

func (b *Batch) Len() int                  { return 1 }
func (b *Batch) Query(int) []byte          { return b.query }
func (b *Batch) Client(int) netip.AddrPort { return b.client }
func (b *Batch) Buffer() []byte            { return b.reply[:] }
func (b *Batch) Reply(i int, msg []byte)   { b.ReplyLater(i).Write(msg) }
func (b *Batch) Flush()                    {}

func (b *Batch) ReplyLater(int) ResponseWriter {
	return datagramWriter{b.conn, b.client, b.dropped}
}

// datagramWriter is the ResponseWriter of a datagram.
type datagramWriter struct {
	conn    *net.UDPConn
	client  netip.AddrPort
	dropped prometheus.Counter
}

func (w datagramWriter) Write(msg []byte) {
	if _, err := w.conn.WriteToUDPAddrPort(msg, w.client); err != nil {
		w.dropped.Inc()
	}
}

func (datagramWriter) Close() {}

func (l *listener) serveUDP(socket *udpSocket, number int) {
	in := make([]byte, wire.MaxQuery+1)
	d, batch := dispatcher{listener: l, socket: number}, &Batch{conn: socket.conn, dropped: l.transport.dropped}
	for {
		n, client, err := socket.conn.ReadFromUDPAddrPort(in)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err == nil {
			batch.query, batch.client = in[:n], client
			d.dispatch(batch)
		}
	}
}
