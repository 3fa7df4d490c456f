package resolver

import (
	"errors"
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/forward"
	"musterdns.io/muster/internal/logqueue"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/server/telemetry"
	"musterdns.io/muster/zone"
)

// block is a server block at work on one address.
type block struct {
	*config.Block
	// Address is where it is served, and Label is that as the server label of metrics.
	Address config.Listen
	Label   string
	// Authority is nil if the block serves no cluster.
	Authority *zone.Authority

	handler *Handler
	stages  []placedStage
	// entry is the first stage that the target of a CNAME meets. Those before it see a request once.
	entry     int
	observers []Observer
	forwards  []forwardLine
	series    *telemetry.Series // nil if its queries are not counted
	tap       Tap               // or nil
	transfers bool              // see AcceptTransfers

	// view is nil if the block takes all names in its zone. undecided stands in for the block while that cannot tell.
	view      View
	undecided *block
	viewKey   forward.ViewKey
	// These count the queries that its metadata had no Pod for. They are nil without the directive.
	unlabelled, failedUnknown prometheus.Counter
}

type placedStage struct {
	Stage
	rank int
	// yields is set for a stage that is skipped for a name that a policy overrides.
	yields bool
}

// after returns the first stage that comes later in the order than a rank, which this block need not have.
func (b *block) after(rank int) int {
	at := 0
	for at < len(b.stages) && b.stages[at].rank <= rank {
		at++
	}
	return at
}

// Observer sees a request after its last run, unless that was only explained. A dropped request has no msg.
type Observer func(req *Request, reply *wire.Reply, msg []byte)

// Install gives a block what one directive needs there, if anything.
type Install func(b *Builder) error

// InstallSettings is the Install of a directive whose settings are its stage.
func InstallSettings[S interface {
	config.Settings
	Stage
}](b *Builder) error {
	if stage, ok := config.Find[S](b.Block); ok {
		b.AddStage(stage)
	}
	return nil
}

// Builder is a server block while the directives install themselves in it, in their order.
type Builder struct {
	*block
	// Log is the server's own, and QueryLog takes whole lines. Neither blocks.
	Log      *slog.Logger
	QueryLog *logqueue.Queue
	Version  string

	pipeline *Pipeline
	rank     int
}

// AddStage adds a stage.
func (b *Builder) AddStage(stage Stage) {
	b.stages = append(b.stages, placedStage{stage, b.rank, false})
}

// AddYieldingStage adds a stage that does not see the names for which a DNS policy has a rule.
func (b *Builder) AddYieldingStage(stage Stage) {
	b.stages = append(b.stages, placedStage{stage, b.rank, true})
}

// AddObserver adds an observer of the requests that the block takes, wherever their CNAMEs lead.
func (b *Builder) AddObserver(observer Observer) { b.observers = append(b.observers, observer) }

// OnClose has a function called when the configuration is no longer in force.
func (b *Builder) OnClose(release func()) { b.pipeline.closers = append(b.pipeline.closers, release) }

// AddCollector adds metrics that last as long as the configuration.
func (b *Builder) AddCollector(collect telemetry.Collector) {
	b.pipeline.collectors = append(b.pipeline.collectors, collect)
}

// Counters returns counters that outlive reloads.
func (b *Builder) Counters(name, help string, labels ...string) *prometheus.CounterVec {
	return register(b, prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels))
}

// Gauges returns gauges that outlive reloads.
func (b *Builder) Gauges(name, help string, labels ...string) *prometheus.GaugeVec {
	return register(b, prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, labels))
}

// register returns the metrics that an earlier configuration has registered in their place, if any.
func register[C prometheus.Collector](b *Builder, metrics C) C {
	err := b.handler.resolver.options.Registry.Register(metrics)
	if registered, ok := errors.AsType[prometheus.AlreadyRegisteredError](err); ok {
		return registered.ExistingCollector.(C)
	}
	return metrics
}

// Shared returns the one value that a configuration has for a key. A Corefile's block is installed once for
// each of its zones and addresses, which may be thousands, so a directive shares all that grows with its settings.
func Shared[K comparable, V any](b *Builder, key K, create func() V) V {
	value, ok := b.pipeline.shared[key].(V)
	if !ok {
		value = create()
		b.pipeline.shared[key] = value
	}
	return value
}

// ZoneTexts returns the text of each zone of a directive's lines, which spares formatting one each time that a metric names it.
// There must be a line.
func ZoneTexts[Line any](b *Builder, lines []Line, zonesOf func(Line) []wire.Name) map[wire.Name]string {
	return Shared(b, &lines[0], func() map[wire.Name]string {
		texts := map[wire.Name]string{}
		for _, line := range lines {
			for _, zone := range zonesOf(line) {
				texts[zone] = zone.String()
			}
		}
		return texts
	})
}
