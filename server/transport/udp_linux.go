package transport

import "golang.org/x/sys/unix"

const (
	// maxSockets bounds the workers of one address.
	maxSockets = 64
	// yieldAfter is how many datagrams a loop takes in a row. One that
	// never paused would starve the probes and watches on its core.
	yieldAfter = 8 * BatchSize
)

// udpLoop reads one socket.
type udpLoop struct {
	dispatcher
	batch Batch
}

func (l *listener) newUDPLoop(socket *udpSocket, number int) *udpLoop {
	loop := &udpLoop{dispatcher: dispatcher{listener: l, socket: number}}
	loop.batch.init(socket, l.transport.dropped)
	return loop
}

func (l *listener) serveUDP(socket *udpSocket, number int) {
	yielder := newYielder()
	defer yielder.close()
	for run := l.newUDPLoop(socket, number).run; socket.conn.Read(run) == nil; {
		yielder.yield()
	}
}

// run answers until the socket is empty, and returns false to wait in the
// netpoller; or until it is time to yield.
func (l *udpLoop) run(set uintptr) bool {
	socket := l.batch.socket
	socket.takeEvent(set)
	for taken := 0; taken < yieldAfter; {
		n, errno := l.batch.receive()
		if errno != 0 {
			return errno != unix.EAGAIN || !socket.startPolling(set)
		}
		l.dispatch(&l.batch)
		// A short batch has emptied the queue, and the next datagram wakes the netpoller.
		if n < BatchSize && socket.polled {
			return false
		}
		taken += n
	}
	socket.stopPolling(set)
	return true
}
