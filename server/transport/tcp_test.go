package transport_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/miekg/dns"
	"go.uber.org/goleak"

	"musterdns.io/muster/internal/test/cases"
	"musterdns.io/muster/internal/test/testdns"
	"musterdns.io/muster/internal/test/testmuster"
	"musterdns.io/muster/internal/test/testserver"
	"musterdns.io/muster/server/transport"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const web = "web.shop.svc.cluster.local A"

func framed(t *testing.T, question string, id int) []byte {
	query := cases.Query(question)
	query.Id = uint16(id)
	msg := testserver.Pack(t, query)
	return append(binary.BigEndian.AppendUint16(nil, uint16(len(msg))), msg...)
}

func write(t *testing.T, conn *dns.Conn, raw []byte) {
	t.Helper()
	if _, err := conn.Conn.Write(raw); err != nil {
		t.Fatal(err)
	}
}

func askOn(t *testing.T, conn *dns.Conn) {
	t.Helper()
	write(t, conn, framed(t, web, 1))
	if reply, _ := testserver.Receive(t, conn); len(reply.Answer) != 1 {
		t.Fatalf("got %v", reply)
	}
}

func awaitClose(t *testing.T, conn *dns.Conn) {
	t.Helper()
	if _, err := io.Copy(io.Discard, conn.Conn); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal("the connection stayed open")
	}
}

func TestPipelinedQueriesDoNotWaitForASlowOne(t *testing.T) {
	release := make(chan struct{})
	upstream := testdns.Start(t, testdns.Gate(release, testdns.Address("192.0.2.1", 60)))
	f := testserver.StartFlags(t, "")
	c := f.Configure("--upstream", upstream.Addr.String())
	c.Blocks[0].Forwards[0].Timeout = testserver.Timeout
	f.Use(c)

	conn := f.Dial("tcp")
	first := framed(t, "slow.test A", 0)
	write(t, conn, first[:1]) // the length in two pieces
	time.Sleep(10 * time.Millisecond)
	burst := first[1:]
	for id := 1; id <= 1001; id++ {
		burst = append(burst, framed(t, web, id)...)
	}
	write(t, conn, burst)
	// The client has no more to say, and is still owed every reply.
	if err := conn.Conn.(*net.TCPConn).CloseWrite(); err != nil {
		t.Fatal(err)
	}
	for id := 1; id <= 1001; id++ {
		if reply, _ := testserver.Receive(t, conn); int(reply.Id) != id || len(reply.Answer) != 1 {
			t.Fatalf("reply %d is %v", id, reply)
		}
	}
	close(release)
	if reply, _ := testserver.Receive(t, conn); reply.Id != 0 || cases.Summary(reply) != "NOERROR | A 192.0.2.1" {
		t.Fatalf("got %v", reply)
	}
	awaitClose(t, conn)
}

func TestASilentUpstreamDoesNotBlockItsConnection(t *testing.T) {
	f := testserver.StartFlags(t, "")
	f.UsePatiently("--upstream", testdns.Start(t, testdns.Silent).Addr.String())
	conn := f.Dial("tcp")
	var burst []byte
	for id := range 1000 {
		burst = append(burst, framed(t, fmt.Sprintf("n%d.test A", id), id)...)
	}
	write(t, conn, append(burst, framed(t, web, 1000)...))
	for reply, _ := testserver.Receive(t, conn); reply.Id != 1000; reply, _ = testserver.Receive(t, conn) {
		if reply.Rcode != dns.RcodeRefused {
			t.Fatalf("the cluster's answer waited for %v", reply)
		}
	}
}

func TestAClientThatDoesNotReadIsCutOffAndHoldsNoPlaces(t *testing.T) {
	text := strings.Repeat(`"`+strings.Repeat("x", 255)+`" `, 200)
	f := testserver.StartFlags(t, "")
	c := f.Configure("--upstream", testdns.Start(t, func(q *testdns.Query) *dns.Msg { return q.Reply(dns.RcodeSuccess, q.Name()+" 0 TXT "+text) }).Addr.String())
	c.Blocks[0].TCP.Write, c.Blocks[0].TCP.Idle, c.Blocks[0].Forwards[0].Timeout = time.Hour, time.Hour, testserver.Timeout
	f.Use(c)
	conn := f.Dial("tcp")
	if err := conn.Conn.(*net.TCPConn).SetReadBuffer(4096); err != nil {
		t.Fatal(err)
	}
	id := 0
	testmuster.Eventually(t, func() error {
		if f.Evicted() == 0 && f.Parked() < 20 {
			for range 20 {
				id++
				_, _ = conn.Conn.Write(framed(t, fmt.Sprintf("n%d.test TXT", id), id)) // it fails once cut off
			}
		}
		if evicted, parked, backlog := f.Evicted(), f.Parked(), f.Backlog(); evicted != 1 || parked > 0 || backlog > 0 {
			return fmt.Errorf("%d connections were closed, %d requests wait, and %d bytes are held", evicted, parked, backlog)
		}
		return nil
	})
}

func TestAtTheLimitTheLongestIdleConnectionIsClosed(t *testing.T) {
	f := testserver.StartFlags(t, "")
	c := f.Configure()
	c.Blocks[0].TCP.Idle = time.Hour
	f.Use(c)
	f.SetConnectionLimit(3)

	var conns []*dns.Conn
	for range 3 {
		conns = append(conns, f.Dial("tcp"))
		askOn(t, conns[len(conns)-1])
	}
	askOn(t, conns[0]) // the oldest, but no longer the longest idle
	askOn(t, f.Dial("tcp"))
	awaitClose(t, conns[1])
	askOn(t, conns[0])
	askOn(t, conns[2])
}

func TestAnAnswerOverTCPAllocatesNothing(t *testing.T) {
	f := testserver.StartFlags(t, "")
	client := f.Dial("tcp")
	askOn(t, client)
	query, reply := framed(t, web, 1), make([]byte, 512)
	// The race detector makes pools drop a quarter of what they are given, which the average rounds away.
	if allocs := testmuster.Allocations(func() {
		write(t, client, query)
		if _, err := client.Conn.Read(reply); err != nil {
			t.Fatal(err)
		}
	}); allocs > 0 {
		t.Errorf("%v allocations", allocs)
	}
}

func TestDeadlines(t *testing.T) {
	f := testserver.StartFlags(t, testserver.Headless("big", 4000))
	c := f.Configure()
	c.Blocks[0].TCP.Read, c.Blocks[0].TCP.Idle, c.Blocks[0].TCP.Write = time.Second, time.Second, time.Second
	f.Use(c)

	silent, idle, partial, deaf := f.Dial("tcp"), f.Dial("tcp"), f.Dial("tcp"), f.Dial("tcp")
	write(t, idle, framed(t, web, 1))
	write(t, partial, framed(t, web, 1)[:9])
	var burst []byte
	for id := range 500 {
		burst = append(burst, framed(t, "big.a.svc.cluster.local A", id)...)
	}
	write(t, deaf, burst)
	for _, conn := range []*dns.Conn{silent, idle, partial} {
		awaitClose(t, conn)
	}
	testmuster.Eventually(t, func() error {
		if n := f.Connections(); n > 0 {
			return fmt.Errorf("%d connections are open, though one client reads nothing", n)
		}
		return nil
	})
}

func TestMaxQueriesClosesAfterTheLastReply(t *testing.T) {
	f := testserver.StartFlags(t, "")
	c := f.Configure()
	c.Blocks[0].TCP.MaxQueries, c.Blocks[0].TCP.Idle = 2, time.Hour
	f.Use(c)
	conn := f.Dial("tcp")
	write(t, conn, append(append(framed(t, web, 1), framed(t, web, 2)...), framed(t, web, 3)...))
	testserver.Receive(t, conn)
	testserver.Receive(t, conn)
	if _, err := conn.ReadMsg(); !errors.Is(err, io.EOF) {
		t.Errorf("got %v, want an orderly close", err)
	}
}
func TestManyConnectionsAreAllKept(t *testing.T) {
	f := testserver.StartFlags(t, "")
	c := f.Configure()
	c.Blocks[0].TCP.Idle = time.Hour
	f.Use(c)
	conns := make([]*dns.Conn, 1500)
	for i := range conns {
		conns[i] = f.Dial("tcp")
		askOn(t, conns[i])
	}
	for _, conn := range conns {
		askOn(t, conn)
	}
}

// No write blocks here: each client leaves less unread than its socket holds.
func TestUnreadRepliesAreBounded(t *testing.T) {
	f := testserver.StartFlags(t, testserver.Headless("big", 2000))
	c := f.Configure()
	c.Blocks[0].TCP.Idle, c.Blocks[0].TCP.Write = time.Hour, time.Hour
	f.Use(c)
	reader := f.Dial("tcp")
	dialer := net.Dialer{Control: func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) { _ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVBUF, 1) })
	}}
	askOn(t, reader)
	for range 2 * transport.MaxUnread / (2000 * 16) {
		conn, err := dialer.Dial("tcp", f.Addr)
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		write(t, &dns.Conn{Conn: conn}, framed(t, "big.a.svc.cluster.local A", 1))
		askOn(t, reader)
	}
	testmuster.Eventually(t, func() error {
		held := f.QueuedBytes()
		if held > transport.MaxUnread || f.Evicted() == 0 {
			return fmt.Errorf("the kernel holds %d bytes, and %d connections were closed", held, f.Evicted())
		}
		return nil
	})
}
