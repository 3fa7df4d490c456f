package transport_test

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"runtime"
	"testing"
	"time"

	"musterdns.io/muster/internal/test/cases"
	"musterdns.io/muster/internal/test/testdns"
	"musterdns.io/muster/internal/test/testserver"
)

func TestWildcardRepliesFromTheAddressAsked(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has all of 127.0.0.0/8, and Muster's PKTINFO")
	}
	upstream := testdns.Start(t, testdns.Address("192.0.2.1", 0))
	f := testserver.StartFlags(t, "", "--listen", ":0", "--upstream", upstream.Addr.String())
	for _, host := range []string{"127.0.0.1", "127.0.0.77", "::1"} {
		// A connected socket takes no reply from another address.
		cases.Check(t, netip.AddrPortFrom(netip.MustParseAddr(host), f.Addrs()[0].Port()).String(), `
			web.shop.svc.cluster.local A => NOERROR | A 10.96.1.10
			example.test A => NOERROR | A 192.0.2.1`)
	}
}

// Bursts fill batches, and large replies fill the room for them.
func TestEachQueryOfABurstGetsItsOwnReply(t *testing.T) {
	f := testserver.StartFlags(t, testserver.Headless("big", 600))
	conn := f.Dial("udp")
	if err := conn.Conn.(*net.UDPConn).SetReadBuffer(1 << 20); err != nil {
		t.Fatal(err)
	}
	for round := range 20 {
		want := map[uint16]string{}
		for i := range 50 {
			query := testserver.EDNS(fmt.Sprintf("w-%d.big.a.svc.cluster.local A", i), 65000)
			if i%5 == round%5 {
				query = testserver.EDNS("big.a.svc.cluster.local A", 65000)
			}
			query.Id = uint16(i)
			want[query.Id] = query.Question[0].Name
			testserver.Send(t, conn, testserver.Pack(t, query))
		}
		for range 50 {
			reply, _ := testserver.Receive(t, conn)
			if n := len(reply.Answer); n != 1 && n != 600 || reply.Answer[n-1].Header().Name != want[reply.Id] {
				t.Fatalf("asked for %s, got %v", want[reply.Id], reply.Question)
			}
			delete(want, reply.Id)
		}
	}
}

// A rollout must end even if the queries never do (coredns#5834).
func TestADrainEndsAtItsCapButNotBeforeTheLameduck(t *testing.T) {
	const never, short, long = time.Hour, 10 * time.Millisecond, 100 * time.Millisecond
	for _, c := range []struct{ least, longest time.Duration }{{short, long}, {long, short}} {
		f := testserver.StartFlags(t, "")
		ctx, cancel := context.WithTimeout(t.Context(), testserver.Timeout)
		began := time.Now()
		f.Drain(ctx, c.least, never, c.longest)
		if took := time.Since(began); ctx.Err() != nil || took < long {
			t.Errorf("with a lameduck of %v and a cap of %v, it took %v", c.least, c.longest, took)
		}
		cancel()
	}
}
