package perf

import "context"

// clusterScenario sets Muster's cluster answers beside an authoritative server's, and the socket limit.
func clusterScenario(ctx context.Context, b *bench) (Result, error) {
	muster, err := b.start(ctx, b.muster())
	if err != nil {
		return Result{}, err
	}
	defer muster.Kill()
	knotServer, err := b.start(ctx, knot(b.model))
	if err != nil {
		return Result{}, err
	}
	defer knotServer.Kill()
	echoProgram, err := echo(b.mix.Echoed())
	if err != nil {
		return Result{}, err
	}
	echoServer, err := b.start(ctx, echoProgram)
	if err != nil {
		return Result{}, err
	}
	defer echoServer.Kill()

	contenders := []contender{{muster, b.mix, "cluster"}, {knotServer, b.mix, "cluster"}, {echoServer, b.mix.Echoed(), "cluster"}}
	if err := warmUp(ctx, contenders...); err != nil {
		return Result{}, err
	}
	rows, err := b.compare(ctx, contenders...)
	if err != nil {
		return Result{}, err
	}
	ours, knots, echos := rows[0], rows[1], rows[2]
	return Result{Rows: rows, Figures: []Figure{
		under("CPU per query, Muster / Knot", ours.CPUMicros/knots.CPUMicros, 1),
		figure("CPU per query, Muster / UDP echo", ours.CPUMicros/echos.CPUMicros),
		under("Muster's peak RSS, MB", ours.PeakRSSMegabytes, 85),
		figure("Peak RSS, Muster / Knot", ours.PeakRSSMegabytes/knots.PeakRSSMegabytes),
		under("Queries lost by Muster, %", ours.LossPercent, 1),
	}}, b.profile(ctx, "cluster", contenders[0])
}
