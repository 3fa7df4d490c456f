package main

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/userfile"
	"musterdns.io/muster/zone"
)

const (
	// quickFollow is how often files are read if that is cheap. CoreDNS's interval is long because its reloads are not.
	quickFollow = 2 * time.Second
	// syncRetry is the least pause before a new configuration's own watches are checked again.
	syncRetry = 100 * time.Millisecond
	// syncPatience is how long a new configuration's own watches may take before that is reported.
	syncPatience = 30 * time.Second
)

// reloader replaces the configuration when its files change, or on request. It
// runs on the main goroutine, so a reload and a shutdown never overlap.
//
// Its log lines begin as CoreDNS's do, since scripts wait for them and alerts match them.
type reloader struct {
	*process
	poller *userfile.Poller

	edited  bool      // the last look saw a change, which had yet to settle
	wanted  bool      // a reload was asked for, and has neither succeeded nor failed
	syncing time.Time // since when the next configuration has waited for its feeds
	begun   bool      // "Reloading" was logged, and "Reloading complete" has yet to follow
	failure string    // what was last reported

	failures prometheus.Counter
	healthy  prometheus.Gauge
	version  *prometheus.GaugeVec
}

func newReloader(p *process, registry *prometheus.Registry) *reloader {
	r := &reloader{
		process: p, poller: userfile.NewPoller(),
		failures: prometheus.NewCounter(prometheus.CounterOpts{Name: "coredns_reload_failed_total", Help: "Reloads that failed."}),
		healthy: prometheus.NewGauge(prometheus.GaugeOpts{
			Name: "muster_config_last_reload_successful", Help: "0 while the configuration on disk is one that would not start.",
		}),
		version: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "coredns_reload_version_info", Help: "The digest of the configuration in force.",
		}, []string{"hash", "value"}),
	}
	registry.MustRegister(r.failures, r.healthy, r.version)
	r.healthy.Set(1)
	r.showDigest()
	r.schedule(0)
	return r
}

func (r *reloader) request() {
	r.log.Info("SIGUSR1: Reloading")
	r.wanted, r.begun = true, false
	r.look()
}

// schedule sets the next look, and keeps looking to a hundredth of the time.
func (r *reloader) schedule(cost time.Duration) {
	pause := max(quickFollow, 100*cost)
	if r.config.Follow > 0 || !r.wanted {
		pause = min(pause, r.config.Follow)
	}
	r.poller.Schedule(pause)
}

// look reads the configuration, and puts it in force if it is new or wanted.
func (r *reloader) look() {
	start := time.Now()
	next, err := r.flags.Load()
	cost, state := time.Since(start), ""
	if err != nil {
		state = err.Error()
	} else {
		state = next.Digest
	}
	if !r.poller.Stable(state) && !r.wanted {
		r.edited = true
		return
	}

	// The mending of a failed reload is a reload, even if it brings back what is in force.
	due := err != nil || r.wanted || r.begun || next.Digest != r.config.Digest
	if due && (r.edited || !r.begun) {
		r.log.Info("Reloading")
		r.begun, r.failure = true, ""
	}
	r.edited = false

	if due && err == nil {
		if err = r.replace(next); errors.Is(err, errSyncing) && time.Since(r.syncing) < syncPatience {
			r.poller.Schedule(max(syncRetry, 10*cost))
			return
		}
	}
	signalled := r.wanted
	if !errors.Is(err, errSyncing) {
		r.wanted, r.syncing = false, time.Time{}
		r.feeds.keepOnly(r.zones)
	}
	if err != nil {
		r.failed(err, signalled)
	} else if due {
		r.succeeded()
	}
	r.schedule(cost)
}

var errSyncing = errors.New("its watches have not synced")

// replace applies a configuration. One that needs other watches waits for them, so that no cluster name fails meanwhile.
func (r *reloader) replace(next *config.Config) error {
	zones, err := r.feeds.open(next)
	if err != nil {
		return err
	}
	if synced(r.zones) && !synced(zones) {
		if r.syncing.IsZero() {
			r.syncing = time.Now()
		}
		both := maps.Clone(zones)
		maps.Copy(both, r.zones)
		r.feeds.keepOnly(both)
		return errSyncing
	}
	if err := r.apply(next, zones); err != nil {
		return err
	}
	r.level.Set(r.usualLevel())
	return nil
}

func synced(zones map[config.Source]*zone.Zone) bool {
	for _, z := range zones {
		if !z.Synced() {
			return false
		}
	}
	return true
}

func (r *reloader) succeeded() {
	r.begun = false
	r.healthy.Set(1)
	r.showDigest()
	r.log.Info("Reloading complete")
}

// failed reports a failure once, though every look tries again.
func (r *reloader) failed(err error, signalled bool) {
	if err.Error() == r.failure {
		return
	}
	r.failure = err.Error()
	r.failures.Inc()
	r.healthy.Set(0)
	if errors.Is(err, errSyncing) {
		err = fmt.Errorf("%w: %s", err, strings.Join(r.feeds.waiting(), "; "))
	}
	r.log.Error("Restart failed: " + err.Error())
	cause := "plugin/reload: Corefile changed but reload failed: "
	if signalled {
		cause = "SIGUSR1: reload failed: "
	}
	r.log.Error(cause + err.Error() + "; the configuration before stays in force")
}

// showDigest names the configuration in force, if it came from files.
func (r *reloader) showDigest() {
	digest := r.config.Digest
	if digest == "" {
		return
	}
	r.version.Reset()
	r.version.WithLabelValues("sha512", digest).Set(1)
	r.log.Info("plugin/reload: Running configuration SHA512 = " + digest)
}
