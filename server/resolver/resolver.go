package resolver

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/forward"
	"musterdns.io/muster/internal/policy"
	"musterdns.io/muster/server/telemetry"
	"musterdns.io/muster/zone"
)

// Options are the settings that last as long as a Resolver.
type Options struct {
	// Order has the directives, in the order in which they see a query.
	Order []Install
	// CacheBytes bounds the cache of forwarded answers.
	CacheBytes int64
	// PodTimeout is how long a query waits for the watch to learn of its Pod.
	PodTimeout time.Duration
	// ProbeRcode gives the code for a status probe with an ID.
	ProbeRcode func(id uint16) int
	// Version is what the chaos directive tells.
	Version string
	// NoLoopProbes is as in [forward.Options].
	NoLoopProbes bool

	// Log must not block.
	Log      *slog.Logger
	Registry prometheus.Registerer
}

// Resolver holds what outlives a reload: the cache, the upstreams' connections and the requests that wait.
type Resolver struct {
	options      Options
	report       *telemetry.Reporter
	policyReport *policy.Reporter
	audit        *listAudit
	forwarder    *forward.Forwarder
	podWaiters   podWaiters
	// parked counts the requests that wait for an upstream or the Pod watch.
	parked atomic.Int32

	// ctx ends when the resolver closes.
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	applying sync.Mutex
	pipeline atomic.Pointer[Pipeline]
	kept     map[any]*kept // see Kept
}

// New returns a resolver that answers nothing until [Resolver.Apply] is called.
func New(options Options, report *telemetry.Reporter) *Resolver {
	r := &Resolver{options: options, report: report, policyReport: policy.NewReporter(options.Log), audit: newListAudit()}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	r.forwarder = forward.New(forward.Options{
		CacheBytes: options.CacheBytes, Log: options.Log, OnPanic: report.Panics.Inc, Resolve: r.resolveHost, NoLoopProbes: options.NoLoopProbes,
	})
	r.pipeline.Store(new(Pipeline))
	options.Registry.MustRegister(r.policyReport, r.audit.queries, r.forwarder, telemetry.Collector(r.collect))
	return r
}

// Apply compiles a configuration, with a zone for each of its sources, and puts it in force if serve takes it. After
// an error the one before stays whole. Cached answers that both have in common are kept.
func (r *Resolver) Apply(c *config.Config, zones map[config.Source]*zone.Zone, serve func(*Pipeline) error) error {
	r.applying.Lock()
	defer r.applying.Unlock()
	next, err := r.compile(c, zones)
	if err != nil {
		return err
	}
	if err := serve(next); err != nil {
		next.close()
		return err
	}
	r.followPolicies(next)
	r.startTasks(next)
	r.pipeline.Swap(next).close()
	return nil
}

// Pipeline returns the one in force. It is empty before the first Apply, and after Close.
func (r *Resolver) Pipeline() *Pipeline { return r.pipeline.Load() }

// Parked returns how many requests wait.
func (r *Resolver) Parked() int { return int(r.parked.Load()) }

// FailParked ends all waits, now and from now on, so that their clients ask elsewhere. The sockets should still be open.
func (r *Resolver) FailParked() {
	r.cancel()
	r.forwarder.Close()
	for deadline := time.Now().Add(time.Second); r.Parked() > 0 && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
}

// Close comes after [Resolver.FailParked], once no more queries arrive.
func (r *Resolver) Close() {
	r.applying.Lock()
	r.pipeline.Swap(new(Pipeline)).close()
	r.applying.Unlock()
	r.running.Wait()
}

func (r *Resolver) collect(out chan<- prometheus.Metric) {
	p := r.Pipeline()
	for _, collect := range p.collectors {
		collect(out)
	}
	for _, h := range p.handlers {
		var specs []*config.Block
		for _, b := range h.blocks {
			specs = append(specs, b.Block)
		}
		telemetry.CollectFeatures(out, h.noBlock.Label, specs)
	}
	telemetry.CollectZones(out, p.Authorities, p.Synced())
}
