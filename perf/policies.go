package perf

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"musterdns.io/muster/perf/load"
	"musterdns.io/muster/perf/report"
	"musterdns.io/muster/perf/stub"
	"musterdns.io/muster/perf/synth"
)

// policiesScenario sets a server with a thousand allow-lists beside one with no policy, which reads no Pods either. The queries
// are cache hits, which are the cheapest that a list has a say in. Each list is first seen to refuse a name.
func policiesScenario(ctx context.Context, b *bench) (report.Result, error) {
	hosts := outsideQueries()
	outside, err := startUpstream(hosts)
	if err != nil {
		return report.Result{}, err
	}
	defer outside.stop()
	allowed, allowedErr := load.NewWorkload(synth.ListedQueries(hosts, mixSize))
	refused, refusedErr := load.NewWorkload(synth.UnlistedQueries(hosts))
	if err := errors.Join(allowedErr, refusedErr); err != nil {
		return report.Result{}, err
	}

	// With the stock cache the entries would expire during the run.
	corefile := strings.Replace(forwardingCorefile(outside.address.String()), "cache 30", "cache 3600", 1)
	targets := []target{{nil, allowed, "cache hits, with 1,000 allow-lists"}, {nil, allowed, "cache hits, with no policy"}}
	for i, loadPolicies := range []func(*stub.Server) error{
		func(api *stub.Server) error { return synth.LoadLists(api, hosts) },
		func(*stub.Server) error { return nil },
	} {
		api, err := b.startStub(b.model)
		if err != nil {
			return report.Result{}, err
		}
		defer api.Stop()
		if err := errors.Join(synth.LoadListedPods(api), loadPolicies(api)); err != nil {
			return report.Result{}, err
		}
		muster := b.musterOn(corefile, api.Config, "--pod-cidr", synth.PodCIDR)
		if targets[i].server, err = b.start(ctx, muster); err != nil {
			return report.Result{}, err
		}
		defer targets[i].server.Kill()
	}
	if err := load.Verify(ctx, targets[0].server.dns, refused, synth.ListedNamespaces); err != nil {
		return report.Result{}, targets[0].server.wrapError(fmt.Errorf("a list is not in force: %w", err))
	}
	if err := warmUp(ctx, targets...); err != nil {
		return report.Result{}, err
	}
	rows, err := b.compare(ctx, targets...)
	if err != nil {
		return report.Result{}, err
	}
	return report.Result{Rows: rows, Figures: []report.Figure{
		report.AtMost("CPU per query, with the policies / without", cpuRatio(rows[0], rows[1]), 1.1),
		report.AtMost("Steady RSS, with the policies - without, MB", rows[0].SteadyRSSMegabytes-rows[1].SteadyRSSMegabytes, 5),
		report.Under("Queries lost with the policies, %", rows[0].LossPercent, maxLossPercent),
	}}, b.profile(ctx, "policies", targets[0])
}
