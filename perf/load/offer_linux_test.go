package load

import (
	"errors"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/sys/unix"
)

// offerUntilAnswered tries again where an overloaded machine let no reply come in time.
func offerUntilAnswered(t *testing.T, server netip.AddrPort, w Workload) (got Offered, err error) {
	for err == nil && got.Answered == 0 {
		got, err = Offer(t.Context(), server, w, 200, brief)
	}
	return got, err
}

func TestOfferTimesAnswersAndCountsSheddingAsLoss(t *testing.T) {
	const hold = 2 * time.Millisecond
	var answered atomic.Int64
	server, w := serve(t, func(n int, _ netip.AddrPort, m *dns.Msg) bool {
		switch time.Sleep(hold); n % 4 {
		case 0:
			answered.Add(1)
		case 1:
			m.Rcode = dns.RcodeServerFailure
		case 2:
			m.Rcode = dns.RcodeRefused
		}
		return n%4 != 3
	})
	got, err := offerUntilAnswered(t, server, w)
	if err != nil || got.Answered > int(answered.Load()) || len(got.Micros) != got.Answered || got.Checked == 0 {
		t.Fatalf("with %d answers: %+v, %v", answered.Load(), got.Tally, err)
	}
	if quickest := slices.Min(got.Micros); quickest < float64(hold.Microseconds()) {
		t.Errorf("an answer that was held for %v took %v µs", hold, quickest)
	}
}

func TestOfferCatchesWrongAnswers(t *testing.T) {
	for want, spoil := range map[string]func(int, netip.AddrPort, *dns.Msg) bool{
		"NXDOMAIN instead of NOERROR": func(_ int, _ netip.AddrPort, m *dns.Msg) bool { m.Rcode = dns.RcodeNameError; return true },
		"got [] instead of":           func(_ int, _ netip.AddrPort, m *dns.Msg) bool { m.Answer = nil; return true },
	} {
		server, w := serve(t, spoil)
		if _, err := offerUntilAnswered(t, server, w); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestOfferUsesANewSocketForEachQuery(t *testing.T) {
	var mu sync.Mutex
	ports := map[netip.AddrPort]bool{}
	server, w := serve(t, func(_ int, from netip.AddrPort, _ *dns.Msg) bool {
		mu.Lock()
		defer mu.Unlock()
		ports[from] = true
		return true
	})
	g, err := newOpenLoop(server, w.FromNewSockets(), 1, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer g.sockets.close()
	const queries = 2 * sourcePorts
	for range queries {
		g.due = time.Now()
		if err := g.sendDue(g.due); err != nil {
			t.Fatal(err)
		}
		if _, err := unix.Poll([]unix.PollFd{{Fd: int32(g.sockets[g.turn]), Events: unix.POLLIN}}, 5000); err != nil && !errors.Is(err, unix.EINTR) {
			t.Fatal(err)
		}
	}
	mu.Lock()
	defer mu.Unlock()
	if len(ports) < queries*9/10 { // The kernel may choose a port again.
		t.Errorf("%d queries came from %d ports", queries, len(ports))
	}
}

func TestNewNamesMustComeFromTheUpstream(t *testing.T) {
	u, err := StartUpstream()
	if err != nil {
		t.Fatal(err)
	}
	defer u.Stop()
	w, err := NewNames(u, "example.", 20)
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(Verify(t.Context(), u.Address, w, 20), u.confirmMisses(20)); err != nil {
		t.Errorf("asked directly: %v", err)
	}
	if err := u.confirmMisses(20); err == nil {
		t.Error("answers that it never gave passed as misses")
	}
	if slices.Equal(w.queries[0].Answers, w.queries[1].Answers) {
		t.Errorf("two names have the address %s", w.queries[0].Answers)
	}
}

func TestFollowWaitsForTheRightAnswer(t *testing.T) {
	const lag = 30 * time.Millisecond
	added := Query{Name: "new.example.", Type: dns.TypeA}
	var made atomic.Pointer[time.Time]
	server, w := serve(t, func(_ int, _ netip.AddrPort, m *dns.Msg) bool {
		if m.Question[0].Name == added.Name {
			if m.Answer = nil; time.Since(*made.Load()) < lag {
				m.Rcode = dns.RcodeNameError
			}
		}
		return true
	})
	change := Change{added, func() { made.Store(new(time.Now())) }}
	delays, _, err := Follow(t.Context(), server, w, 100, []Change{change, change})
	if err != nil || len(delays) != 2 || slices.Min(delays) < lag {
		t.Errorf("changes that took %v: %v, %v", lag, delays, err)
	}
}

func TestQueriesComeFromTheirSources(t *testing.T) {
	var mu sync.Mutex
	seen := map[netip.Addr]bool{}
	server, _ := serve(t, func(_ int, from netip.AddrPort, _ *dns.Msg) bool {
		mu.Lock()
		defer mu.Unlock()
		seen[from.Addr()] = true
		return true
	})
	first, second := srvQuery, srvQuery
	first.From, second.From = netip.MustParseAddr("127.64.0.1"), netip.MustParseAddr("127.65.1.2")
	w, err := NewWorkload([]Query{first, second})
	if err != nil {
		t.Fatal(err)
	}
	for tally := (Tally{}); tally.Answered < 2; {
		if tally, err = Saturate(t.Context(), server, w, brief/5); err != nil {
			t.Fatal(err)
		}
	}
	mu.Lock()
	defer mu.Unlock()
	if len(seen) != 2 || !seen[first.From] || !seen[second.From] {
		t.Errorf("queries came from %v", seen)
	}
	outside := srvQuery
	outside.From = netip.MustParseAddr("192.0.2.1")
	for _, queries := range [][]Query{{first, srvQuery}, {srvQuery, first}, {outside}} {
		if _, err := NewWorkload(queries); err == nil {
			t.Errorf("sources %v to %v were accepted", queries[0].From, queries[len(queries)-1].From)
		}
	}
}
