package forward

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/test/testdns"
	"musterdns.io/muster/internal/wire"
)

func TestAMissAllocatesLittle(t *testing.T) {
	conn, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	go func() { // an upstream that allocates nothing
		for buf := make([]byte, ednsSize); ; {
			n, from, err := conn.ReadFromUDPAddrPort(buf)
			if err != nil {
				return
			}
			buf[2] |= wire.FlagQR >> 8
			_, _ = conn.WriteToUDPAddrPort(buf[:n], from)
		}
	}()
	spec := ordered()
	spec.Upstreams = append(spec.Upstreams, testdns.At(conn.LocalAddr().(*net.UDPAddr).AddrPort()))
	g, q, results := newRig(t, Options{}).group(spec, nil), question(www, dns.TypeA), make(chan Result, 1)
	resume := func(result Result) { results <- result }
	allocations := testing.AllocsPerRun(1000, func() {
		_, pending := g.Lookup(q, pod, time.Now(), nil)
		pending.Then(time.Time{}, resume)
		equal(t, "code", (<-results).Rcode, dns.RcodeSuccess)
	})
	// The key, the client's account and the reply. The rest is a share of a socket, and what the race detector takes from pools.
	if allocations > 8 {
		t.Errorf("a miss takes %v allocations", allocations)
	}
}

// Flights and Pendings serve one query after another, beside others that timers and connections still hold.
func TestEveryLookupGetsItsOwnAnswer(t *testing.T) {
	address := func(n int) string { return fmt.Sprintf("198.18.%d.%d", n/256, n%256) }
	u := testdns.Start(t, func(q *testdns.Query) *dns.Msg {
		var n int
		_, _ = fmt.Sscanf(q.Name(), "n%d.", &n) // a probe has none
		m := testdns.Address(address(n), 300)(q)
		m.Truncated = n%7 == 0 && q.Proto == "udp"
		return m
	})
	g := newRig(t, Options{Stagger: 300 * time.Microsecond}).group(ordered(u), nil)
	var clients sync.WaitGroup
	for client := range byte(4) {
		clients.Go(func() {
			random, results := rand.New(rand.NewPCG(uint64(client), 0)), make(chan Result, 1)
			for i := range 500 {
				n, deadline := i+random.IntN(3), time.Time{}
				if i%5 == 0 {
					deadline = time.Now().Add(time.Duration(random.IntN(300)) * time.Microsecond)
				}
				_, pending := g.start(numbered(n), podAt(client))
				pending.Then(deadline, func(result Result) { results <- result })
				got := summary(t, numbered(n), <-results)
				whole, cut := "NOERROR "+address(n), n%7 == 0 // a slow connection leaves a UDP client with the truncated reply
				if got != whole && (!cut || got != whole+" truncated") && (deadline.IsZero() || got != "SERVFAIL") {
					t.Errorf("%s got %s", numbered(n), got)
				}
			}
		})
	}
	clients.Wait()
}
