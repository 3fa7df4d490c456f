package server

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/test/cases"
	"musterdns.io/muster/internal/test/testdns"
	"musterdns.io/muster/internal/test/testmuster"
)

const web = "web.shop.svc.cluster.local A"

func framed(t *testing.T, question string, id int) []byte {
	query := cases.Query(question)
	query.Id = uint16(id)
	msg := pack(t, query)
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
	if reply, _ := receive(t, conn); len(reply.Answer) != 1 {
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
	f := start(t, "")
	c := f.config("--upstream", upstream.Addr.String())
	c.Blocks[0].Forwards[0].Timeout = patience
	f.apply(c)

	conn := f.dial("tcp")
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
		if reply, _ := receive(t, conn); int(reply.Id) != id || len(reply.Answer) != 1 {
			t.Fatalf("reply %d is %v", id, reply)
		}
	}
	close(release)
	if reply, _ := receive(t, conn); reply.Id != 0 || cases.Summary(reply) != "NOERROR | A 192.0.2.1" {
		t.Fatalf("got %v", reply)
	}
	awaitClose(t, conn)
}

// The listener closes between a connection's accept and its entry in the list, and so cannot interrupt it.
func TestAConnectionAcceptedAsItsListenerClosesEnds(t *testing.T) {
	f := start(t, "")
	c := f.config()
	c.Blocks[0].TCP.Read = time.Hour
	f.apply(c)
	tcp, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	l := &listener{server: f.Server, tcp: tcp}
	l.table.Store(f.routing.Load().main)
	f.addr = tcp.Addr().String()
	client := f.dial("tcp")
	accepted, err := tcp.AcceptTCP()
	if l.close(); err != nil {
		t.Fatal(err)
	}
	l.serveTCP(accepted)
	awaitClose(t, client)
}

func TestASilentUpstreamDoesNotBlockItsConnection(t *testing.T) {
	f := start(t, "")
	f.patient("--upstream", testdns.Start(t, testdns.Silent).Addr.String())
	conn := f.dial("tcp")
	var burst []byte
	for id := range 1000 {
		burst = append(burst, framed(t, fmt.Sprintf("n%d.test A", id), id)...)
	}
	write(t, conn, append(burst, framed(t, web, 1000)...))
	for reply, _ := receive(t, conn); reply.Id != 1000; reply, _ = receive(t, conn) {
		if reply.Rcode != dns.RcodeRefused {
			t.Fatalf("the cluster's answer waited for %v", reply)
		}
	}
}

func TestAClientThatDoesNotReadIsCutOffAndHoldsNoPlaces(t *testing.T) {
	text := strings.Repeat(`"`+strings.Repeat("x", 255)+`" `, 200)
	f := start(t, "")
	c := f.config("--upstream", testdns.Start(t, func(q *testdns.Query) *dns.Msg { return q.Reply(dns.RcodeSuccess, q.Name()+" 0 TXT "+text) }).Addr.String())
	c.Blocks[0].TCP.Write, c.Blocks[0].TCP.Idle, c.Blocks[0].Forwards[0].Timeout = time.Hour, time.Hour, patience
	f.apply(c)
	conn := f.dial("tcp")
	if err := conn.Conn.(*net.TCPConn).SetReadBuffer(4096); err != nil {
		t.Fatal(err)
	}
	id := 0
	testmuster.Eventually(t, func() error {
		if f.conns.evicted.Load() == 0 && f.parked.Load() < 20 {
			for range 20 {
				id++
				_, _ = conn.Conn.Write(framed(t, fmt.Sprintf("n%d.test TXT", id), id)) // it fails once cut off
			}
		}
		if evicted, parked, owed := f.conns.evicted.Load(), f.parked.Load(), f.conns.owed.Load(); evicted != 1 || parked > 0 || owed > 0 {
			return fmt.Errorf("%d connections were closed, %d requests wait, and %d bytes are held", evicted, parked, owed)
		}
		return nil
	})
}

func TestAtTheLimitTheLongestIdleConnectionIsClosed(t *testing.T) {
	f := start(t, "")
	c := f.config()
	c.Blocks[0].TCP.Idle = time.Hour
	f.apply(c)
	f.conns.mu.Lock()
	f.conns.limit = 3
	f.conns.mu.Unlock()

	var conns []*dns.Conn
	for range 3 {
		conns = append(conns, f.dial("tcp"))
		askOn(t, conns[len(conns)-1])
	}
	askOn(t, conns[0]) // the oldest, but no longer the longest idle
	askOn(t, f.dial("tcp"))
	awaitClose(t, conns[1])
	askOn(t, conns[0])
	askOn(t, conns[2])
}

func TestAnAnswerOverTCPAllocatesNothing(t *testing.T) {
	f := start(t, "")
	client := f.dial("tcp")
	askOn(t, client)
	query, reply := framed(t, web, 1), make([]byte, 512)
	// The race detector makes pools drop a quarter of what they are given, which the average rounds away.
	if allocs := testing.AllocsPerRun(200, func() {
		write(t, client, query)
		if _, err := client.Conn.Read(reply); err != nil {
			t.Fatal(err)
		}
	}); allocs > 0 {
		t.Errorf("%v allocations", allocs)
	}
}

func TestDeadlines(t *testing.T) {
	f := start(t, headless("big", 4000))
	c := f.config()
	c.Blocks[0].TCP.Read, c.Blocks[0].TCP.Idle, c.Blocks[0].TCP.Write = time.Second, time.Second, time.Second
	f.apply(c)

	silent, idle, partial, deaf := f.dial("tcp"), f.dial("tcp"), f.dial("tcp"), f.dial("tcp")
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
		if n := f.conns.count(); n > 0 {
			return fmt.Errorf("%d connections are open, though one client reads nothing", n)
		}
		return nil
	})
}

func TestMaxQueriesClosesAfterTheLastReply(t *testing.T) {
	f := start(t, "")
	c := f.config()
	c.Blocks[0].TCP.MaxQueries, c.Blocks[0].TCP.Idle = 2, time.Hour
	f.apply(c)
	conn := f.dial("tcp")
	write(t, conn, append(append(framed(t, web, 1), framed(t, web, 2)...), framed(t, web, 3)...))
	receive(t, conn)
	receive(t, conn)
	if _, err := conn.ReadMsg(); !errors.Is(err, io.EOF) {
		t.Errorf("got %v, want an orderly close", err)
	}
}
