package transport

import "golang.org/x/sys/unix"

const (
	// maxSockets bounds the workers of one address.
	maxSockets = 64
	// A turn is the datagrams that a loop takes in a row. One that never paused would starve the probes and watches on its
	// core. The first is short, so that a burst does not hold up a change. They grow while the loop is saturated, since each pause has a cost.
	firstTurn   = BatchSize
	longestTurn = 8 * BatchSize
)

// udpLoop reads one socket.
type udpLoop struct {
	dispatcher
	batch Batch
	turn  int
}

func (l *listener) newUDPLoop(socket *udpSocket, number int) *udpLoop {
	loop := &udpLoop{dispatcher: dispatcher{listener: l, socket: number}, turn: firstTurn}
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
	socket, turn := l.batch.socket, l.turn
	socket.takeEvent(set)
	l.turn = firstTurn
	for taken := 0; taken < turn; {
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
	if l.turn = min(turn+BatchSize, longestTurn); turn == longestTurn {
		socket.stopPolling(set)
	}
	return true
}
