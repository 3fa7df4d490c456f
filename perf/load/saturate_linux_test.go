package load

import (
	"net"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/miekg/dns"
)

// serve answers with rightReply, as changed by spoil, which may also withhold it.
func serve(t *testing.T, spoil func(n int, from netip.AddrPort, reply *dns.Msg) (send bool)) (netip.AddrPort, Workload) {
	t.Helper()
	conn, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	var serving sync.WaitGroup
	t.Cleanup(func() { conn.Close(); serving.Wait() })
	serving.Go(func() {
		buffer := make([]byte, ednsSize)
		for n := 0; ; n++ {
			size, from, err := conn.ReadFromUDPAddrPort(buffer)
			var request dns.Msg
			if err != nil || request.Unpack(buffer[:size]) != nil {
				return
			}
			if reply := rightReply(&request); spoil(n, from, reply) {
				packet, _ := reply.Pack()
				_, _ = conn.WriteToUDPAddrPort(packet, from)
			}
		}
	})
	w, err := NewWorkload([]Query{srvQuery})
	if err != nil {
		t.Fatal(err)
	}
	return conn.LocalAddr().(*net.UDPAddr).AddrPort(), w
}

const brief = 500 * time.Millisecond

func TestSaturateCountsLoss(t *testing.T) {
	server, w := serve(t, func(n int, _ netip.AddrPort, _ *dns.Msg) bool { return n%2 == 0 })
	tally, err := Saturate(t.Context(), server, w, brief)
	if err != nil || tally.Checked == 0 || tally.Answered == 0 || tally.Answered > tally.Sent/2 {
		t.Errorf("with every other reply withheld: %+v, %v", tally, err)
	}
}

func TestGeneratorsCatchWrongAnswers(t *testing.T) {
	for want, spoil := range map[string]func(int, netip.AddrPort, *dns.Msg) bool{
		"SERVFAIL instead of NOERROR": func(_ int, _ netip.AddrPort, m *dns.Msg) bool { m.Rcode = dns.RcodeServerFailure; return true },
		"NXDOMAIN instead of NOERROR": func(_ int, _ netip.AddrPort, m *dns.Msg) bool { m.Rcode = dns.RcodeNameError; return true },
		"got [] instead of":           func(_ int, _ netip.AddrPort, m *dns.Msg) bool { m.Answer = nil; return true },
	} {
		server, w := serve(t, spoil)
		verifyErr := Verify(t.Context(), server, w, 1)
		trickled, trickleErr := Trickle(t.Context(), server, w, 10, brief)
		_, saturateErr := Saturate(t.Context(), server, w, brief)
		errs := []error{verifyErr, saturateErr}
		if !strings.HasPrefix(want, "SERVFAIL") {
			errs = append(errs, trickleErr)
		} else if trickleErr != nil || trickled.Shed == 0 || trickled.Shed != trickled.Sent {
			t.Errorf("SERVFAIL is not counted as shed: %+v, %v", trickled, trickleErr)
		}
		for _, err := range errs {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	}
}

func TestTrickleCountsLoss(t *testing.T) {
	server, w := serve(t, func(n int, _ netip.AddrPort, _ *dns.Msg) bool { return n != 0 })
	if got, err := Trickle(t.Context(), server, w, 20, brief); err != nil || got.TimedOut != 1 || got.Lost() != 1 {
		t.Errorf("with one reply withheld: %+v, %v", got, err)
	}
}

func TestFloodVariesNamesAndClients(t *testing.T) {
	type arrival struct {
		name   string
		client netip.Addr
	}
	arrivals := make(chan arrival, 100)
	server, _ := serve(t, func(_ int, from netip.AddrPort, m *dns.Msg) bool {
		arrivals <- arrival{m.Question[0].Name, from.Addr()}
		return false
	})
	sent, err := Flood(t.Context(), server, "example.", 100, brief)
	if err != nil || sent == 0 || sent > 50 {
		t.Fatalf("sent %d: %v", sent, err)
	}
	names, clients := map[string]bool{}, map[netip.Addr]bool{}
	for range sent {
		a := <-arrivals
		names[a.name], clients[a.client] = true, true
	}
	if len(names) != sent || len(clients) != sent {
		t.Errorf("%d queries had %d names and %d clients", sent, len(names), len(clients))
	}
}
