package transport

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/wire"
)

const testTimeout = 30 * time.Second

// echo is a Handler that sends each message back.
type echo struct{}

func (echo) NewWorker(int) Worker { return echo{} }

func (echo) ServeTCP(_ *Conn, query, buf []byte, _ time.Time) []byte {
	return append(buf[:0], query...)
}

func (echo) ServeBatch(batch *Batch, _ time.Time) {
	for i := range batch.Len() {
		batch.Reply(i, append(batch.Buffer()[:0], batch.Query(i)...))
	}
	batch.Flush()
}

// idleListener returns a listener on loopback with one UDP socket. Nothing reads or accepts yet.
func idleListener(t *testing.T) *listener {
	t.Helper()
	transport := New(slog.New(slog.DiscardHandler), prometheus.NewRegistry())
	service := Service{
		Address: config.Listen{Addr: netip.MustParseAddr("127.0.0.1")}, Handler: echo{}, Sockets: 1, TCP: config.TCP{Read: time.Hour, Idle: time.Hour, Write: time.Hour},
	}
	listeners, err := transport.bind([]Service{service})
	if err != nil {
		t.Fatal(err)
	}
	transport.listeners = listeners
	t.Cleanup(transport.Close)
	listeners[0].service.Store(&service)
	return listeners[0]
}

func dial(t *testing.T, network string, l *listener) net.Conn {
	t.Helper()
	conn, err := net.Dial(network, l.addr.String())
	if err == nil {
		err = conn.SetDeadline(time.Now().Add(testTimeout))
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}

// ping is a message behind its length, which serves as a datagram too.
const ping = "\x00\x04ping"

func sendPing(t *testing.T, conn net.Conn) {
	t.Helper()
	if _, err := io.WriteString(conn, ping); err != nil {
		t.Fatal(err)
	}
}

func receivePing(t *testing.T, conn net.Conn) {
	t.Helper()
	got := make([]byte, len(ping))
	if _, err := io.ReadFull(conn, got); err != nil || string(got) != ping {
		t.Fatalf("got %q, %v", got, err)
	}
}

// The listener closes between a connection's accept and its entry in the list, and so cannot interrupt it.
func TestAConnectionAcceptedAsItsListenerClosesEnds(t *testing.T) {
	l := idleListener(t)
	client := dial(t, "tcp", l)
	accepted, err := l.tcp.AcceptTCP()
	if err != nil {
		t.Fatal(err)
	}
	l.close()
	l.serveTCP(accepted)
	if _, err := io.Copy(io.Discard, client); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal("the connection stayed open")
	}
}

func TestOnlyAWriteThatWaitsEvictsAnother(t *testing.T) {
	l := idleListener(t)
	l.serve()
	conns := &l.transport.conns
	newConn := func() *Conn { return &Conn{listener: l, tcp: dial(t, "tcp", l).(*net.TCPConn)} }
	closed, stalled := newConn(), newConn()
	closed.abort()
	conns.add(stalled)
	for range maxWriting {
		conns.beginWrite(stalled, time.Now())
	}
	closed.write([]byte{0, 0})
	if conns.evicted.Load() != 0 {
		t.Error("a reply that could not be sent took a place")
	}
	prompt := dial(t, "tcp", l)
	sendPing(t, prompt)
	receivePing(t, prompt)
	if conns.evicted.Load() != 0 {
		t.Error("a reply that was taken at once took a place")
	}
	newConn().writeSlowly([]byte{0, 0})
	if conns.evicted.Load() != 1 {
		t.Errorf("a reply past the limit closed %d connections", conns.evicted.Load())
	}
}

func TestConnectionsFollowTheLimits(t *testing.T) {
	const spareOf170Mi = 106 << 20
	if ample, scarce := maxConnections(spareOf170Mi, 1<<20), maxConnections(spareOf170Mi, 1024); ample < 6000 || scarce != 512 {
		t.Errorf("170Mi holds %d connections, and %d with 1,024 descriptors", ample, scarce)
	}
}

// FuzzReadMessage cuts a stream into messages, in whatever pieces it comes, as slicing it would.
func FuzzReadMessage(f *testing.F) {
	for _, size := range []int{0, 12, 1022, 1023, wire.MaxQuery, wire.MaxQuery + 1, wire.MaxQuery + 2} {
		f.Add(append(binary.BigEndian.AppendUint16(nil, uint16(size)), strings.Repeat("x", size)+"\x00\x01y\x00\x02z"...))
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		for _, source := range []io.Reader{bytes.NewReader(stream), iotest.OneByteReader(bytes.NewReader(stream))} {
			in, rest := bufio.NewReaderSize(source, 1024), stream
			for len(rest) >= 2 && len(rest) >= 2+int(binary.BigEndian.Uint16(rest)) {
				size := int(binary.BigEndian.Uint16(rest))
				if got, err := readMessage(in); err != nil || !bytes.Equal(got, rest[2:][:min(size, wire.MaxQuery+1)]) {
					t.Fatalf("a message of %d bytes gave %d, and %v", size, len(got), err)
				}
				rest = rest[2+size:]
			}
			if got, err := readMessage(in); err == nil {
				t.Fatalf("the unfinished %q gave %q", rest, got)
			}
		}
	})
}
