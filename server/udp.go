package server

import (
	"net"
	"net/netip"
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

func (c *datagramCourier) deliver(msg []byte) {
	if _, _, err := c.conn.WriteMsgUDPAddrPort(msg, c.control, c.client); err != nil {
		c.server.metrics.dropped[droppedSend].Inc()
	}
}

func (c *datagramCourier) done() {}
