//go:build !linux

package server

import (
	"errors"
	"net"
	"syscall"
	"time"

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

func (l *listener) serveUDP(socket *udpSocket, _ int) {
	in := make([]byte, wire.MaxQuery+1)
	var req request
	for {
		n, client, err := socket.conn.ReadFromUDPAddrPort(in)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil || !req.read(in[:n], client, false, time.Now()) {
			continue
		}
		l.server.heard(req.start)
		t, courier := l.table.Load(), &datagramCourier{l.server, func(msg []byte) error {
			_, err := socket.conn.WriteToUDPAddrPort(msg, client)
			return err
		}}
		if msg := t.respondApart(&req); msg != nil {
			courier.deliver(msg)
		} else if req.pending != nil {
			t.park(&req, courier)
		}
	}
}
