package perf

import (
	"context"
	"time"

	"musterdns.io/muster/perf/load"
)

// cacheScenario sets Muster's cache hits beside its own cluster answers, and other forwarders' hits.
func cacheScenario(ctx context.Context, b *bench) (Result, error) {
	queries := outsideQueries()
	hits, err := load.NewWorkload(queries)
	if err != nil {
		return Result{}, err
	}
	world, err := startUpstream(queries)
	if err != nil {
		return Result{}, err
	}
	defer world.stop()

	var contenders []contender
	for _, p := range []program{b.muster("--upstream", world.address.String()), dnsmasq(world.address, hits), unbound(world.address, hits)} {
		s, err := b.start(ctx, p)
		if err != nil {
			return Result{}, err
		}
		defer s.Kill()
		contenders = append(contenders, contender{s, hits, "cache hits"})
	}
	contenders = append(contenders, contender{contenders[0].server, b.mix, "cluster"})
	if err := warmUp(ctx, contenders...); err != nil {
		return Result{}, err
	}
	world.asked.Store(0)
	rows, err := b.compare(ctx, contenders...)
	if err != nil {
		return Result{}, err
	}
	ours, dnsmasqs, unbounds, cluster := rows[0], rows[1], rows[2], rows[3]
	// Misses are counted for the three together, and charged to the one that answered least.
	fewest := min(ours.QueriesPerSecond, dnsmasqs.QueriesPerSecond, unbounds.QueriesPerSecond) * (time.Duration(b.Rounds) * b.RoundTime).Seconds()
	return Result{Rows: rows, Figures: []Figure{
		atMost("CPU, Muster's cache hit / its cluster answer", ours.CPUMicros/cluster.CPUMicros, 1.2),
		figure("CPU per hit, Muster / dnsmasq", ours.CPUMicros/dnsmasqs.CPUMicros),
		figure("CPU per hit, Muster / Unbound", ours.CPUMicros/unbounds.CPUMicros),
		under("Queries that reached the upstream, %", 100*float64(world.asked.Load())/fewest, 1),
		under("Queries lost by Muster, %", max(ours.LossPercent, cluster.LossPercent), 1),
	}}, b.profile(ctx, "cache", contenders[0])
}
