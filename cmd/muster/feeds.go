package main

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/klog/v2"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/mirror"
	"musterdns.io/muster/watch"
	"musterdns.io/muster/zone"
)

// feeds holds a running feed for each source in use, so that a reload keeps its watches.
type feeds struct {
	log     *slog.Logger
	metrics *watch.Metrics

	// keeper is nil without --snapshot.
	keeper *mirror.Snapshotter

	mu      sync.Mutex
	running map[config.Source]*feed
	// On a node, these stand in for every source.
	mirrored *zone.Zone
	node     *mirror.Client
}

type feed struct {
	*watch.Feed
	zone *zone.Zone
	stop context.CancelFunc
}

func newFeeds(log *slog.Logger) *feeds {
	klog.SetSlogLogger(log)
	return &feeds{log: log, metrics: watch.NewMetrics(), running: map[config.Source]*feed{}}
}

// mirror makes a node's stream the only feed. It comes before all else.
func (f *feeds) mirror(z *zone.Zone, node *mirror.Client) {
	f.mirrored, f.node = z, node
}

// open returns the zone of each of a configuration's sources, and starts the feeds that are new.
func (f *feeds) open(c *config.Config) (map[config.Source]*zone.Zone, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	zones := map[config.Source]*zone.Zone{}
	for _, cluster := range c.Clusters() {
		if f.node != nil {
			zones[cluster.Source] = f.mirrored
			continue
		}
		if f.running[cluster.Source] == nil {
			z := zone.New()
			if f.keeper != nil && cluster.Source.Manifests == "" {
				z.Assume(f.keeper.LastPolicies())
			}
			w, err := watch.New(cluster.Source, z, f.log, f.metrics)
			if err != nil {
				return nil, err
			}
			// A feed outlives SIGTERM: the answers given while draining must be as fresh as any.
			ctx, stop := context.WithCancel(context.Background())
			go w.Run(ctx)
			f.running[cluster.Source] = &feed{w, z, stop}
		}
		zones[cluster.Source] = f.running[cluster.Source].zone
	}
	return zones, nil
}

// keepOnly stops the feeds of all other zones.
func (f *feeds) keepOnly(zones map[config.Source]*zone.Zone) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for source, feed := range f.running {
		if zones[source] == nil {
			feed.stop()
			delete(f.running, source)
		}
	}
}

// current returns the function that tells when an open source's zone was last known to be up to date.
func (f *feeds) current(source config.Source) func() time.Time {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.node != nil {
		return f.node.Current
	}
	return f.running[source].Current
}

// contact returns when all the feeds that read an API server were last known to follow it, if there are any.
// One that has not synced counts only if none has, since it may be a reload's, and not yet in use.
func (f *feeds) contact() (oldest time.Time, ok bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	anySynced := slices.ContainsFunc(slices.Collect(maps.Values(f.running)), func(feed *feed) bool { return feed.zone.Synced() })
	for source, feed := range f.running {
		if last := feed.Contact(); source.Manifests == "" && feed.zone.Synced() == anySynced && (!ok || last.Before(oldest)) {
			oldest, ok = last, true
		}
	}
	return oldest, ok
}

// waiting says what keeps any feed from having synced.
func (f *feeds) waiting() (reasons []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.node != nil {
		if err := f.node.Failure(); err != nil {
			reasons = append(reasons, "mirror: "+err.Error())
		}
	}
	for _, feed := range f.running {
		reasons = append(reasons, feed.Waiting()...)
	}
	return reasons
}
