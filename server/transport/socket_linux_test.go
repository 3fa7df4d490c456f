package transport

import (
	"errors"
	"net"
	"net/netip"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"musterdns.io/muster/internal/wire"
)

// awaitQueued waits until a socket holds so many datagrams, and leaves them there. A busy kernel may deliver them late, even on loopback.
func awaitQueued(t *testing.T, fd, datagrams int) {
	t.Helper()
	if err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_PEEK_OFF, 0); err != nil {
		t.Fatal(err)
	}
	buf := make([]byte, wire.MaxQuery)
	for deadline := time.Now().Add(testTimeout); datagrams > 0; {
		if _, _, err := unix.Recvfrom(fd, buf, unix.MSG_PEEK|unix.MSG_DONTWAIT); err == nil {
			datagrams--
		} else if time.Sleep(time.Millisecond); time.Now().After(deadline) {
			t.Fatalf("%d datagrams have not come: %v", datagrams, err)
		}
	}
}

// The worker's steps are taken one by one, and each wait is a real one in the netpoller.
func TestASocketIsPolledUnlessItsWorkerIsSaturated(t *testing.T) {
	l := idleListener(t)
	socket, client := l.udp[0], dial(t, "udp", l)
	if err := client.(*net.UDPConn).SetReadBuffer(socketBuffer); err != nil {
		t.Fatal(err)
	}
	if err := socket.set.SetReadDeadline(time.Now().Add(testTimeout)); err != nil {
		t.Fatal(err)
	}
	w := l.newUDPLoop(socket, 0)

	// The queries are sent once the worker has found the socket empty.
	wakeBy := func(queries int, saturated bool) (yields bool) {
		t.Helper()
		sent := false
		err := socket.conn.Read(func(set uintptr) bool {
			if yields = w.run(set); sent {
				return true
			} else if yields || !socket.polled {
				t.Fatalf("at an empty socket the worker yields: %v; the socket is polled: %v", yields, socket.polled)
			}
			for range queries {
				sendPing(t, client)
			}
			awaitQueued(t, socket.fd, queries)
			if sent = true; saturated {
				w.turn = longestTurn
			}
			return false
		})
		if err != nil {
			t.Fatalf("%d queries did not wake the worker: %v", queries, err)
		}
		return yields
	}
	for _, queries := range []int{1, 1, longestTurn, 1, firstTurn, longestTurn, longestTurn, firstTurn - 1} {
		saturated := queries == longestTurn
		if yields := wakeBy(queries, saturated); yields != (queries >= firstTurn) || socket.polled == saturated {
			t.Fatalf("after %d queries the worker yields: %v; the socket is polled: %v", queries, yields, socket.polled)
		}
		if want := map[int]int{longestTurn: longestTurn, firstTurn: 2 * firstTurn}[queries]; w.turn != max(want, firstTurn) {
			t.Fatalf("after %d queries the next turn is %d", queries, w.turn)
		}
		for range queries {
			receivePing(t, client)
		}
	}
}

// The kernel gives a socket's pending error to the next read, ahead of the datagrams that wait.
func TestASocketsErrorStrandsNoQuery(t *testing.T) {
	l := idleListener(t)
	socket, client := l.udp[0], dial(t, "udp", l)
	sendPing(t, client)
	awaitQueued(t, socket.fd, 1)

	// A socket that is connected to another peer refuses the server's datagram.
	refuser, err := net.Dial("udp", client.LocalAddr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer refuser.Close()
	to := netip.MustParseAddrPort(refuser.LocalAddr().String())
	if err := errors.Join(
		unix.SetsockoptInt(socket.fd, unix.SOL_IP, unix.IP_RECVERR, 1),
		unix.Sendto(socket.fd, []byte{0}, 0, &unix.SockaddrInet4{Addr: to.Addr().As4(), Port: int(to.Port())}),
	); err != nil {
		t.Fatal(err)
	}
	state := []unix.PollFd{{Fd: int32(socket.fd)}}
	for deadline := time.Now().Add(testTimeout); state[0].Revents&unix.POLLERR == 0; {
		if _, err := unix.Poll(state, 10); time.Now().After(deadline) {
			t.Fatalf("the socket has no error: %v", err)
		}
	}

	var serving sync.WaitGroup
	serving.Go(func() { l.serveUDP(socket, 0) })
	defer serving.Wait()
	defer socket.close()
	receivePing(t, client)
}

func TestAClosedSocketIsReleasedAndLentNoMore(t *testing.T) {
	socket := idleListener(t).udp[0]
	var before, after unix.Stat_t
	if err := socket.use(func(fd int) error { return unix.Fstat(fd, &before) }); err != nil {
		t.Fatal(err)
	}
	socket.close()
	if unix.Fstat(socket.fd, &after) == nil && after.Ino == before.Ino {
		t.Error("its descriptor is still open")
	}
	if socket.use(func(int) error { return nil }) == nil {
		t.Error("its descriptor, which may be another's by now, was lent out")
	}
}
