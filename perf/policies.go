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

// policiesScenario sets a server with a thousand allow-lists and ten thousand Ingress hosts beside one with no policy, which reads no Pods either. The queries
// are cache hits, which are the cheapest that a list has a say in, and then the hosts. Each list is first seen to refuse a name.
func policiesScenario(ctx context.Context, b *bench) (report.Result, error) {
	hosts := outsideQueries()
	outside, err := startUpstream(hosts)
	if err != nil {
		return report.Result{}, err
	}
	defer outside.stop()
	allowed, allowedErr := load.NewWorkload(synth.ListedQueries(hosts, mixSize))
	refused, refusedErr := load.NewWorkload(synth.UnlistedQueries(hosts))
	inside, insideErr := load.NewWorkload(synth.HostQueries(mixSize))
	if err := errors.Join(allowedErr, refusedErr, insideErr); err != nil {
		return report.Result{}, err
	}

	// With the stock cache the entries would expire during the run.
	corefile := strings.Replace(forwardingCorefile(outside.address.String()), "cache 30", "cache 3600", 1)
	targets := []target{{nil, allowed, "cache hits, with 1,000 allow-lists and 10,000 hosts"}, {nil, allowed, "cache hits, with no policy"}}
	for i, loadPolicies := range []func(*stub.Server) error{
		func(api *stub.Server) error {
			return errors.Join(synth.LoadLists(api, hosts, synth.HostsDomain), synth.LoadHosts(api))
		},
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
	targets = append(targets, target{targets[0].server, inside, "Ingress hosts, with the same policies"})
	if err := warmUp(ctx, targets...); err != nil {
		return report.Result{}, err
	}
	rows, err := b.compare(ctx, targets...)
	if err != nil {
		return report.Result{}, err
	}
	return report.Result{Rows: rows, Figures: []report.Figure{
		report.AtMost("CPU per query, with the policies / without", cpuRatio(rows[0], rows[1]), 1.1),
		report.AtMost("CPU per query, an Ingress host / a cache hit without policies", cpuRatio(rows[2], rows[1]), 1.1),
		report.AtMost("Steady RSS, with the policies - without, MB", rows[0].SteadyRSSMegabytes-rows[1].SteadyRSSMegabytes, 5),
		report.Under("Queries lost with the policies, %", rows[0].LossPercent, maxLossPercent),
	}}, b.profile(ctx, "policies", targets[0])
}
