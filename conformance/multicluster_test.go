package conformance

import (
	"regexp"
	"testing"
)

func TestMusterPassesTheMultiClusterChecks(t *testing.T) {
	opts := againstMuster(t, "--clusterset-domain", "set.example.test")
	opts.ClustersetDomain, opts.Run = "Set.Example.Test.", regexp.MustCompile(`^mcs/`)
	report := mustRun(t, opts)
	if wantVerdicts(t, report, "", ""); len(report.Results) < 15 {
		t.Errorf("%d checks ran", len(report.Results))
	}
}
