package perf

import (
	"context"
	"strings"

	"musterdns.io/muster/perf/load"
	"musterdns.io/muster/perf/report"
	"musterdns.io/muster/perf/stub"
	"musterdns.io/muster/perf/synth"
)

// feature is a row of the features scenario: a Corefile, and what to ask of it.
type feature struct {
	// name completes "CPU per query, ... / an ordinary query".
	name string
	// corefile has the verbs of stockCorefile.
	corefile string
	// queries adds to the stub what the feature needs, and returns the questions.
	queries func(model *synth.Cluster, api *stub.Server) ([]load.Query, error)
	// most is the bar for the ratio.
	most float64
	// ordinary, unless it is nil, stands in for ordinaryQueries. The kernel takes longer over replies to many addresses.
	ordinary func(model *synth.Cluster, api *stub.Server) ([]load.Query, error)
}

var features = []feature{
	{"a clusterset.local name", clustersetCorefile, clustersetQueries, 1.2, nil},
	{"through views by address", addressViews, ordinaryQueries, 1.2, nil},
	{"through views by Pod", podViews, queriesFromPods, 1.2, queriesFromPods},
}

// ordinaryQueries are what each feature is compared with, under the stock Corefile.
func ordinaryQueries(model *synth.Cluster, _ *stub.Server) ([]load.Query, error) {
	return model.ForwardQueries(mixSize), nil
}

// clustersetCorefile is what Cilium's setup job makes of the stock one.
var clustersetCorefile = strings.NewReplacer("cluster.local", "cluster.local clusterset.local", "%[6]s", "multicluster clusterset.local\n%[6]s").Replace(stockCorefile)

func clustersetQueries(model *synth.Cluster, api *stub.Server) ([]load.Query, error) {
	imports, err := model.LoadImports(api)
	return imports.ForwardQueries(mixSize), err
}

// featuresScenario sets a query through each optional feature beside an ordinary one. Each has a server of its own.
func featuresScenario(ctx context.Context, b *bench) (report.Result, error) {
	api, err := b.startStub(b.model)
	if err != nil {
		return report.Result{}, err
	}
	defer api.Stop()
	all := append([]feature{{name: "an ordinary query", corefile: stockCorefile, queries: ordinaryQueries}}, features...)
	against := make([]int, len(features)) // the row that each is compared with
	for i, f := range features {
		if f.ordinary != nil {
			against[i], all = len(all), append(all, feature{name: "the queries " + f.name + ", with the stock Corefile", corefile: stockCorefile, queries: f.ordinary})
		}
	}
	targets := make([]target, len(all))
	for i, f := range all {
		queries, err := f.queries(b.model, api)
		if err != nil {
			return report.Result{}, err
		}
		targets[i].label = f.name
		if targets[i].workload, err = load.NewWorkload(queries); err != nil {
			return report.Result{}, err
		}
	}
	for i, f := range all {
		if targets[i].server, err = b.start(ctx, b.musterOn(f.corefile, api.Config)); err != nil {
			return report.Result{}, err
		}
		defer targets[i].server.Kill()
	}
	if err := warmUp(ctx, targets...); err != nil {
		return report.Result{}, err
	}
	result := report.Result{}
	if result.Rows, err = b.compare(ctx, targets...); err != nil {
		return report.Result{}, err
	}
	for i, f := range features {
		ratio := cpuRatio(result.Rows[1+i], result.Rows[against[i]])
		result.Figures = append(result.Figures, report.AtMost("CPU per query, "+f.name+" / an ordinary query", ratio, f.most))
	}
	return result, nil
}
