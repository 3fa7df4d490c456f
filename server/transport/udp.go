package transport

import "time"

// BatchSize is the most datagrams in a Batch.
const BatchSize = 32

// socketBuffer holds a few thousand datagrams. The default of 256 is lost in one short pause.
const socketBuffer = 1 << 20

// receiveBuffer returns the buffer for each of an address's sockets. One core
// alone also runs the collector and the lookups, and so pauses longest.
func receiveBuffer(sockets int) int { return max(socketBuffer, 4*socketBuffer/sockets) }

// dispatcher gives a socket's batches to a Worker of the service in force.
type dispatcher struct {
	listener *listener
	socket   int
	service  *Service
	worker   Worker
}

func (d *dispatcher) dispatch(batch *Batch) {
	if service := d.listener.service.Load(); service != d.service {
		d.service, d.worker = service, service.Handler.NewWorker(d.socket)
	}
	now := time.Now()
	d.listener.transport.noteQuery(now)
	d.worker.ServeBatch(batch, now)
}
