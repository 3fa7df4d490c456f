package mirror

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"
	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"musterdns.io/muster/internal/certs"
	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/test/cases"
	"musterdns.io/muster/internal/test/testmuster"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/zone"
)

var (
	quiet = slog.New(slog.DiscardHandler)
	// brisk never gives up on a peer within a test.
	brisk = timing{
		beat: 20 * time.Millisecond, silence: time.Hour, retry: 2 * time.Millisecond, longestRetry: 50 * time.Millisecond,
		rebalancePeriod: 2 * time.Hour, logBytes: 1 << 20,
	}
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func addrs(texts ...string) (all []netip.Addr) {
	for _, text := range texts {
		all = append(all, netip.MustParseAddr(text))
	}
	return all
}

func settingsWith(edit func(*zone.Authority)) Settings {
	a := zone.Authority{Domains: []wire.Name{wire.MustName("cluster.local")}, Reverse: config.ReverseZones, TTL: 30}
	edit(&a)
	return Settings{blocks: []servedBlock{{blockID: blockID{zone: wire.Root}, authority: a}}}
}

var plain = settingsWith(func(*zone.Authority) {})

func (s Settings) on(z *zone.Zone) *zone.Authority {
	a := s.blocks[0].authority
	a.Zone = z
	return &a
}

func setService(z *zone.Zone, name, addr string) {
	z.SetService(must(zone.NewService(zone.ServiceSpec{Namespace: "shop", Name: name, ClusterIPs: addrs(addr)})))
}

// syncedZone has the Services s0, s1 and so on.
func syncedZone(services int) *zone.Zone {
	z := zone.New()
	for i := range services {
		setService(z, fmt.Sprint("s", i), fmt.Sprintf("10.96.%d.%d", i/250, i%250+1))
	}
	z.MarkSynced()
	return z
}

func answer(question string, fill func(reply *wire.Reply, name []byte, qtype uint16)) *dns.Msg {
	asked := cases.Query(question).Question[0]
	var reply wire.Reply
	q := wire.Query{Type: asked.Qtype, Class: dns.ClassINET}
	q.SetName([]byte(wire.MustName(asked.Name)))
	reply.Reset(nil, &q, dns.MaxMsgSize)
	fill(&reply, q.Name(), q.Type)
	m := new(dns.Msg)
	if err := m.Unpack(reply.Finish()); err != nil {
		panic(err)
	}
	return m
}

func ask(a *zone.Authority, question string) *dns.Msg {
	return answer(question, func(reply *wire.Reply, name []byte, qtype uint16) { a.Answer(reply, name, wire.Asked, qtype) })
}

func lookUp(z *zone.Zone, service string) string {
	return cases.Summary(ask(plain.on(z), service+".shop.svc.cluster.local A"))
}

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	testmuster.Eventually(t, func() error {
		if !holds() {
			return errors.New("it never came to be that " + what)
		}
		return nil
	})
}

func count(c prometheus.Metric) float64 {
	var m dto.Metric
	_ = c.Write(&m)
	return m.GetCounter().GetValue() + m.GetGauge().GetValue()
}

// rig is a CA, and the timing of the replicas and agents that are started from it.
type rig struct {
	*testing.T
	timing
	ca  *certs.Authority
	dir string
}

func newRig(t *testing.T) *rig {
	return (&rig{T: t, timing: brisk}).under(must(certs.NewAuthority(time.Now())))
}

// under returns the rig with a folder of another CA's.
func (r rig) under(ca *certs.Authority) *rig {
	r.dir = r.TempDir()
	r.rewrite(ca)
	return &r
}

func (r *rig) rewrite(ca *certs.Authority) {
	if r.ca = ca; ca.WriteDir(r.dir, time.Now(), certs.PairLifetime) != nil {
		r.Fatal("cannot write the certificates")
	}
}

func (r *rig) side(role certs.Role) certs.Side { return must(certs.OpenSide(r.dir, role, quiet)) }

func (r *rig) replica(z *zone.Zone) *Server {
	c := must(listen(ServerOptions{Addr: "127.0.0.1:0", Certs: r.side(certs.Server), Log: quiet}, r.timing))
	r.Cleanup(c.Close)
	c.Publish(State{Zone: z, Settings: plain, Current: time.Now})
	return c
}

func (c *Server) usualBroadcast() *broadcast {
	return c.broadcasts.take(c.ctx, audience{version: spoken.newest}, c.logBytes)
}

type testAgent struct {
	*Client
	t        *testing.T
	zone     *zone.Zone
	settings atomic.Pointer[Settings]
}

func (r *rig) agent(addr string, edits ...func(*Client)) *testAgent {
	n := &testAgent{t: r.T, zone: zone.New()}
	n.Client = NewClient(ClientOptions{
		Addrs: []string{addr}, Name: "n1", Certs: r.side(certs.Client), Store: zone.NewSecondary(n.zone), Synced: n.zone.MarkSynced, Log: quiet,
		ApplySettings: func(s Settings) error {
			n.settings.Store(&s)
			return nil
		},
	})
	n.timing = r.timing
	for _, edit := range edits {
		edit(n.Client)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { n.Run(ctx) })
	r.Cleanup(func() { cancel(); running.Wait() })
	return n
}

func (n *testAgent) awaitAnswer(service, want string) {
	n.t.Helper()
	await(n.t, service+" gives "+want, func() bool { return lookUp(n.zone, service) == want })
}

func (n *testAgent) awaitFailure(text string) {
	n.t.Helper()
	testmuster.Eventually(n.t, func() error {
		if err := n.Failure(); err == nil || !strings.Contains(err.Error(), text) {
			return fmt.Errorf("want the failure %q, got: %w", text, err)
		}
		return nil
	})
}

func (n *testAgent) awaitSyncs(resyncs, resumes float64) {
	n.t.Helper()
	testmuster.Eventually(n.t, func() error {
		if a, b := count(n.metrics.syncs.WithLabelValues(startResync)), count(n.metrics.syncs.WithLabelValues(startResume)); a != resyncs || b != resumes {
			return fmt.Errorf("%v resyncs and %v resumes, want %v and %v", a, b, resyncs, resumes)
		}
		return nil
	})
}

// relay stands where a Service would, between agents and a replica.
type relay struct {
	addr string
	// frozen is locked to hold back what the replica sends.
	frozen sync.RWMutex

	mu     sync.Mutex
	target string
	conns  []net.Conn
}

func (r *rig) relay(target string) *relay {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	p := &relay{addr: listener.Addr().String(), target: target}
	r.Cleanup(func() { listener.Close(); p.point("") })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			p.connect(conn)
		}
	}()
	return p
}

func (p *relay) connect(agent net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.target == "" {
		agent.Close()
		return
	}
	replica, err := net.Dial("tcp", p.target)
	if err != nil {
		agent.Close()
		return
	}
	_ = replica.(*net.TCPConn).SetReadBuffer(256 << 10)
	p.conns = append(p.conns, agent, replica)
	go func() { _, _ = io.Copy(replica, agent); replica.Close() }()
	go func() { _, _ = io.Copy(thawed{p, agent}, replica); agent.Close() }()
}

type thawed struct {
	*relay
	to io.Writer
}

func (w thawed) Write(b []byte) (int, error) {
	w.frozen.RLock()
	defer w.frozen.RUnlock()
	return w.to.Write(b)
}

// point cuts every connection, and sends new ones to the target, or with none refuses them.
func (p *relay) point(target string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.conns {
		conn.Close()
	}
	p.target, p.conns = target, nil
}
