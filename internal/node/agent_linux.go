package node

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"musterdns.io/muster/internal/sleep"
)

const (
	// leaseTime is the longest that a frozen agent keeps queries from others.
	leaseTime = 1500 * time.Millisecond
	// renewPeriod lets one probe time out without the lease ending.
	renewPeriod = 400 * time.Millisecond
)

// Agent keeps a node's queries coming for as long as its server answers them.
type Agent struct {
	options Options
	keepers []*keeper
	stop    context.CancelFunc
	running sync.WaitGroup
	left    sync.Once

	intercepting *prometheus.GaugeVec
	releases     *prometheus.CounterVec
	repairs      prometheus.Counter
}

// Start writes the node's rules, which take nothing yet, and takes queries once there is a zone.
func Start(options Options) (*Agent, error) {
	a := &Agent{
		options: options,
		intercepting: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "muster_node_intercepting", Help: "1 while this agent takes the node's queries to an address.",
		}, []string{"address"}),
		releases: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "muster_node_releases_total", Help: "Times that this agent has let the node's queries go to the central replicas.",
		}, []string{"reason"}),
		repairs: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "muster_node_repairs_total", Help: "Times that the node's rules or routes were found changed, and put back.",
		}),
	}
	for _, reason := range []state{unanswered, stale, blocked} {
		a.releases.WithLabelValues(string(reason))
	}
	for _, addr := range slices.Compact(slices.SortedFunc(slices.Values(options.Intercept), netip.Addr.Compare)) {
		t := target{addr: addr, own: !slices.Contains(options.Service, addr)}
		if err := t.checkNotIPVS(); err != nil {
			return nil, err
		}
		_, err := t.ensure()
		if t.own && errors.Is(err, os.ErrPermission) {
			t.byICMP = true
			_, err = t.ensure()
		}
		if err != nil {
			return nil, err
		}
		if t.byICMP {
			options.Log.Warn("rules may not rewrite packets here, so without an agent pods get only ICMP errors, which Linux limits",
				"address", addr, "mend", "clear the sysctls net.ipv4.icmp_ratemask and net.ipv6.icmp.ratemask")
		}
		a.keepers = append(a.keepers, &keeper{target: t, agent: a, log: options.Log.With("address", addr), state: waiting})
		a.intercepting.WithLabelValues(addr.String())
	}
	if len(options.Service) == 0 {
		options.Log.Warn("without --dns-service this agent never stands aside, however old its zone is")
	}
	options.Registry.MustRegister(a.intercepting, a.releases, a.repairs)
	ctx, stop := context.WithCancel(context.Background())
	a.stop = stop
	a.running.Go(func() { a.run(ctx) })
	return a, nil
}

// ensure writes what is missing, and returns what was. Rules that are right are left alone, since another agent may be using them.
func (t target) ensure() (damage, err error) {
	if _, damage = t.readRules(); damage != nil {
		if err := t.writeRules(); err != nil {
			return damage, err
		}
	}
	added, err := t.writeRoutes()
	if added && damage == nil {
		damage = errors.New("a route or routing rule is missing")
	}
	return damage, err
}

func (a *Agent) run(ctx context.Context) {
	for !a.options.Ready() {
		if !sleep.For(ctx, 20*time.Millisecond) {
			return
		}
	}
	for reported := ""; ; {
		err := a.options.Server.Intercept()
		if err == nil {
			break
		}
		if err.Error() != reported {
			reported = err.Error()
			a.options.Log.Error("not intercepting; trying again each second", "error", err)
		}
		if !sleep.For(ctx, time.Second) {
			return
		}
	}
	for _, k := range a.keepers {
		a.running.Go(func() { k.run(ctx) })
	}
}

// Leave hands new queries to the next agent, or else to the central replicas. Open connections
// stay with the server. The rules stay too: the next agent may be using them. A nil Agent does nothing.
func (a *Agent) Leave() {
	if a == nil {
		return
	}
	a.left.Do(func() {
		a.stop()
		a.running.Wait()
		err := a.options.Server.RetireUDP()
		for _, k := range a.keepers {
			a.intercepting.WithLabelValues(k.addr.String()).Set(0)
			// Only another agent can answer now. Without one, new connections must go elsewhere before the listener closes.
			if k.state == intercepting && k.probe() != nil {
				err = errors.Join(err, k.endLease())
			}
		}
		if err = errors.Join(err, a.options.Server.RetireTCP()); err != nil {
			a.options.Log.Warn("queries may be lost as this agent leaves", "error", err)
		}
		a.options.Log.Info("taking no new queries")
	})
}
