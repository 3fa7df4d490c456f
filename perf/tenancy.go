package perf

import (
	"context"
	"errors"
	"fmt"
	"time"

	"musterdns.io/muster/perf/load"
	"musterdns.io/muster/perf/synth"
)

const policyCount = 1000

// tenancyScenario sets --tenancy enforce beside off, with a Pod for each endpoint and a thousand policies. Every
// answer's code is checked against what its client may see, so a server that hid nothing would fail.
func tenancyScenario(ctx context.Context, b *bench) (Result, error) {
	bare, err := b.startStub(b.model)
	if err != nil {
		return Result{}, err
	}
	defer bare.Stop()
	api, err := b.startStub(b.model)
	if err != nil {
		return Result{}, err
	}
	defer api.Stop()
	tenants, err := b.model.LoadTenants(api, policyCount)
	if err != nil {
		return Result{}, err
	}
	openQueries, apartQueries, hidden := tenants.Queries(mixSize)
	open, openErr := load.NewWorkload(openQueries)
	apart, apartErr := load.NewWorkload(apartQueries)
	if err := errors.Join(openErr, apartErr); err != nil {
		return Result{}, err
	}

	contenders := []contender{{nil, apart, "enforce"}, {nil, open, "off"}, {nil, open, "off, with no Pods or policies"}}
	for i, p := range []program{
		b.stockMuster(api.Config, "--tenancy", "enforce", "--pod-cidr", synth.PodCIDR),
		b.stockMuster(api.Config, "--tenancy", "off", "--pod-cidr", synth.PodCIDR),
		b.stockMuster(bare.Config),
	} {
		if contenders[i].server, err = b.start(ctx, p); err != nil {
			return Result{}, err
		}
		defer contenders[i].server.Kill()
	}
	inForce := tenants.PolicyQueries(policyCount)
	for _, c := range contenders[:2] {
		for _, q := range inForce {
			// Readiness does not wait for policies.
			if err := load.Await(ctx, c.server.dns, q, recoveryPoll, time.Minute); err != nil {
				return Result{}, c.server.blame(fmt.Errorf("with tenancy %s, a policy is not in force: %w", c.label, err))
			}
		}
	}
	if err := warmUp(ctx, contenders...); err != nil {
		return Result{}, err
	}
	rows, err := b.compare(ctx, contenders...)
	if err != nil {
		return Result{}, err
	}
	return Result{Rows: rows, Figures: []Figure{
		atMost("CPU per query, --tenancy enforce / off", rows[0].CPUMicros/rows[1].CPUMicros, 1.1),
		figure("CPU per query, enforce / off with no Pods or policies", rows[0].CPUMicros/rows[2].CPUMicros),
		figure("Pods", float64(b.size.Endpoints)),
		figure("Policies seen to be in force", float64(len(inForce))),
		figure("Queries whose answer enforce hides, %", 100*float64(hidden)/mixSize),
		under("Queries lost with enforce, %", rows[0].LossPercent, maxLossPercent),
	}}, b.profile(ctx, "tenancy", contenders[0])
}
