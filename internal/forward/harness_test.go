package forward

import (
	"bytes"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/miekg/dns"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/test/testdns"
	"musterdns.io/muster/internal/wire"
)

func TestMain(m *testing.M) {
	// The fuzzing engine listens for signals.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("os/signal.NotifyContext.func1"))
}

const (
	// never is a wait that no test sees the end of.
	never = time.Hour
	// soon is a timeout that a test means to run out.
	soon = 100 * time.Millisecond

	www = "www.example.test."
)

var pod = podAt(1)

func podAt(n byte) netip.Addr { return netip.AddrFrom4([4]byte{10, 1, 0, n}) }

// rig is a Forwarder with a clock that a test moves forward.
type rig struct {
	*Forwarder
	t     testing.TB
	ahead time.Duration

	logMu  sync.Mutex
	logged bytes.Buffer
}

// newRig turns the second try off unless asked, so that a busy machine cannot change a count.
func newRig(t testing.TB, options Options) *rig {
	r := &rig{t: t}
	options.Log = slog.New(slog.NewTextHandler(r, nil))
	if options.Stagger == 0 {
		options.Stagger = never
	}
	r.Forwarder = New(options)
	t.Cleanup(func() {
		r.Close()
		if n := r.metric("muster_forward_panics_total"); n > 0 && options.OnPanic == nil {
			t.Errorf("%v panics:\n%s", n, &r.logged)
		}
	})
	return r
}

func (r *rig) Write(line []byte) (int, error) {
	r.logMu.Lock()
	defer r.logMu.Unlock()
	return r.logged.Write(line)
}

func (r *rig) awaitLog(text string) {
	r.t.Helper()
	eventually(r.t, "the log says "+text, func() bool {
		r.logMu.Lock()
		defer r.logMu.Unlock()
		return strings.Contains(r.logged.String(), text)
	})
}

// metric sums the series of that name that have all the labels, each given as name=value.
func (r *rig) metric(name string, labels ...string) (sum float64) {
	r.t.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(r.Forwarder)
	families, err := registry.Gather()
	if err != nil {
		r.t.Fatal(err)
	}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			matched := 0
			for _, pair := range m.GetLabel() {
				if slices.Contains(labels, pair.GetName()+"="+pair.GetValue()) {
					matched++
				}
			}
			if family.GetName() == name && matched == len(labels) {
				sum += m.GetCounter().GetValue() + m.GetGauge().GetValue() + float64(m.GetHistogram().GetSampleCount())
			}
		}
	}
	return sum
}

func (r *rig) awaitMetric(want float64, name string, labels ...string) {
	r.t.Helper()
	eventually(r.t, fmt.Sprint(name, labels, " is ", want), func() bool { return r.metric(name, labels...) == want })
}

// awaitIdle waits until no lookup is in flight.
func (r *rig) awaitIdle() {
	r.t.Helper()
	r.awaitMetric(0, "muster_forward_lookups")
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

// ordered returns settings that ask the upstreams in order, and give them ample time.
func ordered(upstreams ...*testdns.Upstream) config.Forward {
	spec := config.NewForward(wire.Root, nil)
	for _, u := range upstreams {
		spec.Upstreams = append(spec.Upstreams, u.Config())
	}
	spec.Policy, spec.Timeout, spec.Health.Interval = config.Ordered, 30*time.Second, 5*time.Millisecond
	return spec
}

// caching returns the default cache settings, changed. There is no prefetch, and
// a refresh is never too slow, unless the change says so.
func caching(changes ...func(*config.Cache)) *config.Cache {
	cache := config.NewCache()
	cache.Prefetch.Hits, cache.Stale.After = 0, 2*never
	for _, change := range changes {
		change(&cache)
	}
	return &cache
}

// asker is a group, with ways to query it.
type asker struct {
	*Group
	rig *rig
}

func (r *rig) group(spec config.Forward, cache *config.Cache) asker {
	r.t.Helper()
	g, err := r.Group(spec, cache, Labels{Server: "dns://:53", Zones: "."})
	if err != nil {
		r.t.Fatal(err)
	}
	return asker{g, r}
}

// simple starts one upstream, and a group for it.
func simple(t testing.TB, handler testdns.Handler, cache *config.Cache) (*rig, asker, *testdns.Upstream) {
	u, r := testdns.Start(t, handler), newRig(t, Options{})
	return r, r.group(ordered(u), cache), u
}

func question(name string, qtype uint16) Question {
	return Question{Name: []byte(wire.MustName(name)), Type: qtype, Class: dns.ClassINET, EDNS: true}
}

func (a asker) start(name string, client netip.Addr) (Result, *Pending) {
	return a.Lookup(question(name, dns.TypeA), client, time.Now().Add(a.rig.ahead), nil)
}

func (a asker) resolve(q Question) Result {
	result, pending := a.Lookup(q, pod, time.Now().Add(a.rig.ahead), nil)
	if pending != nil {
		return pending.Wait(a.rig.t.Context())
	}
	return result
}

func (a asker) ask(name string) Result { return a.resolve(question(name, dns.TypeA)) }

// expect asks for name's addresses, and compares the [summary].
func (a asker) expect(name, want string) Result {
	a.rig.t.Helper()
	result := a.ask(name)
	if got := summary(a.rig.t, name, result); got != want {
		a.rig.t.Fatalf("%s: got %q (error: %v), want %q", name, got, result.Err, want)
	}
	return result
}

// render builds the reply that a TCP client would get.
func render(t testing.TB, name string, result Result) *dns.Msg {
	t.Helper()
	var q wire.Query
	q.Parse(testdns.Pack(new(dns.Msg).SetQuestion(name, dns.TypeA)))
	var reply wire.Reply
	reply.Reset(nil, &q, wire.MaxMessage)
	if reply.Rcode = result.Rcode; result.Records != nil {
		reply.AddRecords(result.Records, wire.Asked, wire.Render{TTL: result.TTL, SetTTL: result.SetTTL})
	}
	m := new(dns.Msg)
	if err := m.Unpack(reply.Finish()); err != nil {
		t.Fatal(err)
	}
	return m
}

// summary is the code, each address or other record's type, and "cached" if it was.
func summary(t testing.TB, name string, result Result) string {
	t.Helper()
	m := render(t, name, result)
	words := []string{dns.RcodeToString[m.Rcode]}
	for _, rr := range slices.Concat(m.Answer, m.Ns, m.Extra) {
		if a, ok := rr.(*dns.A); ok {
			words = append(words, a.A.String())
		} else {
			words = append(words, dns.Type(rr.Header().Rrtype).String())
		}
	}
	if result.Truncated {
		words = append(words, "truncated")
	}
	if result.Cached {
		words = append(words, "cached")
	}
	return strings.Join(words, " ")
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// Upstreams that tests tell apart by their answers.
var (
	one = testdns.Address("192.0.2.1", 300)
	two = testdns.Address("192.0.2.2", 300)
)

func nxdomain(q *testdns.Query) *dns.Msg { return q.Deny(dns.RcodeNameError, 300) }

func numbered(i int) string { return fmt.Sprintf("n%d.example.test.", i) }
