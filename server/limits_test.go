package server

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/test/cases"
	"musterdns.io/muster/internal/test/testdns"
	"musterdns.io/muster/internal/test/testmuster"
	"musterdns.io/muster/internal/wire"
)

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // which empties the pools
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestAParkedRequestIsSmallAndHasNoGoroutine(t *testing.T) {
	const waiters = 2000
	f := start(t, "")
	f.patient("--upstream", testdns.Start(t, testdns.Silent).Addr.String())
	table, courier := f.routing.Load().main, &datagramCourier{f.Server, func([]byte) error { return nil }}
	heap, goroutines := liveHeap(), runtime.NumGoroutine()
	for range waiters {
		var req request
		req.read(pack(t, cases.Query("example.test A")), netip.MustParseAddrPort("127.0.0.1:1"), false, time.Now())
		if msg := table.respondApart(&req); msg != nil {
			t.Fatalf("got %q before the upstream has answered", msg)
		}
		table.park(&req, courier)
	}
	if each, more := (liveHeap()-heap)/waiters, runtime.NumGoroutine()-goroutines; each > 2<<10 || more > waiters/10 {
		t.Errorf("each holds %d bytes, and there are %d more goroutines", each, more)
	}
}

func TestConnectionsFollowTheLimits(t *testing.T) {
	const spareOf170Mi = 106 << 20
	if ample, scarce := maxConnections(spareOf170Mi, 1<<20), maxConnections(spareOf170Mi, 1024); ample < 6000 || scarce != 512 {
		t.Errorf("170Mi holds %d connections, and %d with 1,024 descriptors", ample, scarce)
	}
}

func TestManyConnectionsAreAllKept(t *testing.T) {
	f := start(t, "")
	c := f.config()
	c.Blocks[0].TCP.Idle = time.Hour
	f.apply(c)
	conns := make([]*dns.Conn, 1500)
	for i := range conns {
		conns[i] = f.dial("tcp")
		askOn(t, conns[i])
	}
	for _, conn := range conns {
		askOn(t, conn)
	}
}

// No write blocks here: each client leaves less unread than its socket holds.
func TestUnreadRepliesAreBounded(t *testing.T) {
	f := start(t, headless("big", 2000))
	c := f.config()
	c.Blocks[0].TCP.Idle, c.Blocks[0].TCP.Write = time.Hour, time.Hour
	f.apply(c)
	reader := f.dial("tcp")
	dialer := net.Dialer{Control: func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) { _ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVBUF, 1) })
	}}
	askOn(t, reader)
	for range 2 * maxUnread / (2000 * 16) {
		conn, err := dialer.Dial("tcp", f.addr)
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		write(t, &dns.Conn{Conn: conn}, framed(t, "big.a.svc.cluster.local A", 1))
		askOn(t, reader)
	}
	testmuster.Eventually(t, func() error {
		f.conns.mu.Lock()
		defer f.conns.mu.Unlock()
		held := 0
		for s := range f.conns.open {
			held += queuedBytes(s.conn)
		}
		if held > maxUnread || f.conns.evicted.Load() == 0 {
			return fmt.Errorf("the kernel holds %d bytes, and %d connections were closed", held, f.conns.evicted.Load())
		}
		return nil
	})
}

func TestOnlyAWriteThatWaitsEvictsAnother(t *testing.T) {
	f := start(t, "")
	l := f.listeners[f.routing.Load().order[0]]
	closed := &stream{listener: l, conn: f.dial("tcp").Conn.(*net.TCPConn)}
	closed.abort()
	stalled := &stream{listener: l, conn: f.dial("tcp").Conn.(*net.TCPConn)}
	f.conns.add(stalled)
	for range maxWriting {
		f.conns.beginWrite(stalled, time.Now())
	}
	if closed.write([]byte{0, 0}); f.conns.evicted.Load() != 0 {
		t.Error("a reply that could not be sent took a place")
	}
	if askOn(t, f.dial("tcp")); f.conns.evicted.Load() != 0 {
		t.Error("a reply that was taken at once took a place")
	}
	slow := &stream{listener: l, conn: f.dial("tcp").Conn.(*net.TCPConn)}
	if slow.writeSlowly([]byte{0, 0}); f.conns.evicted.Load() != 1 {
		t.Errorf("a reply past the limit closed %d connections", f.conns.evicted.Load())
	}
}

func TestALongHTTPHeaderIsRefused(t *testing.T) {
	f := start(t, "")
	c := f.config()
	c.Endpoints = []config.Endpoint{{Kind: config.Health, Addr: "127.0.0.1:0"}}
	f.apply(c)
	f.addr = f.sites["127.0.0.1:0"].listener.Addr().String()
	for size, want := range map[int]int{maxHTTPRequest - 100: http.StatusOK, maxHTTPRequest: http.StatusRequestHeaderFieldsTooLarge} {
		conn := f.dial("tcp")
		write(t, conn, fmt.Appendf(nil, "GET /health HTTP/1.0\r\nAuthorization: %s\r\n\r\n", strings.Repeat("x", size)))
		response, err := http.ReadResponse(bufio.NewReader(conn.Conn), nil)
		if err != nil {
			t.Fatal(err)
		}
		if response.Body.Close(); response.StatusCode != want {
			t.Errorf("%d bytes: got %s", size, response.Status)
		}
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
