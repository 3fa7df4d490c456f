package server

// socketBuffer holds a few thousand datagrams. The default of 256 is lost in one short pause.
const socketBuffer = 1 << 20

// receiveBuffer returns the buffer for each of an address's sockets. One core
// alone also runs the collector and the lookups, and so pauses longest.
func receiveBuffer(sockets int) int { return max(socketBuffer, 4*socketBuffer/sockets) }

// datagramCourier sends the reply of a parked request.
type datagramCourier struct {
	server *Server
	send   func(msg []byte) error
}

func (c *datagramCourier) deliver(msg []byte) {
	if c.send(msg) != nil {
		c.server.metrics.dropped.Inc()
	}
}

func (c *datagramCourier) done() {}
