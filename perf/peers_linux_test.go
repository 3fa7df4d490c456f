package perf

import (
	"testing"

	"musterdns.io/muster/perf/load"
	"musterdns.io/muster/perf/synth"
)

func startPeer(t *testing.T, p program) *server {
	t.Helper()
	cores, err := allowedCores()
	must(t, err)
	b := &bench{dir: t.TempDir(), serverCore: cores[0]}
	s, err := b.start(t.Context(), p)
	must(t, err)
	t.Cleanup(s.Kill)
	return s
}

func TestKnotGivesTheMixItsAnswersFromTheZoneFiles(t *testing.T) {
	const count = 5000
	model, err := synth.Generate(synth.Size{Services: 300, Endpoints: 6000})
	must(t, err)
	mix, err := load.NewWorkload(model.Queries(count))
	must(t, err)
	s := startPeer(t, knot(model))
	must(t, load.Verify(t.Context(), s.dns, mix, count))
}

func TestForwardersCacheEveryKindOfAnswer(t *testing.T) {
	queries := outsideQueries()[:60]
	hits, err := load.NewWorkload(queries)
	must(t, err)
	outside, err := startUpstream(queries)
	must(t, err)
	defer outside.stop()
	for _, p := range []program{dnsmasq(outside.address, hits), unbound(outside.address, hits)} {
		s := startPeer(t, p)
		must(t, load.Verify(t.Context(), s.dns, hits, len(queries)))
		if outside.asked.Swap(0) == 0 {
			t.Errorf("%s's misses were not counted", p.name)
		}
		must(t, load.Verify(t.Context(), s.dns, hits, len(queries)))
		// A loaded machine may see a late retry or two, but a kind of answer is ten queries or more.
		if missed := outside.asked.Swap(0); missed >= 10 {
			t.Errorf("%s asked %d questions again", p.name, missed)
		}
	}
}
