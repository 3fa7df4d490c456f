package server

import (
	"net"
	"net/netip"

	"musterdns.io/muster/internal/wire"
)

// receiveBuffer holds about a thousand queries. The default of 256 is lost in one short pause.
const receiveBuffer = 1 << 20

// datagramCourier sends the reply of a parked request.
type datagramCourier struct {
	server  *Server
	conn    *net.UDPConn
	client  netip.AddrPort
	control []byte // says which address to reply from
}

func (c *datagramCourier) deliver(render func([]byte) []byte) {
	buf := buffers.Get().(*[2 + wire.MaxMessage]byte)
	defer buffers.Put(buf)
	if msg := render(buf[:]); msg != nil {
		if _, _, err := c.conn.WriteMsgUDPAddrPort(msg, c.control, c.client); err != nil {
			c.server.metrics.dropped[droppedSend].Inc()
		}
	}
}

func (c *datagramCourier) done() {}
