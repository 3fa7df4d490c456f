package inspect

import (
	"fmt"

	"musterdns.io/muster/internal/adminapi"
)

// Traffic is the queries of all servers that answered. Each has counted for its own one to two minutes, and Seconds is the longest.
type Traffic struct {
	Seconds   float64 `json:"seconds"`
	PerSecond float64 `json:"perSecond"`
	adminapi.Counts

	// These are for each second too. Rows are sorted by rates, since one server may have counted for twice as long as another.
	failures, wait, misses float64
}

func (t *Traffic) add(counts adminapi.Counts, seconds float64) {
	period := max(seconds, 1)
	t.merge(&Traffic{
		Seconds: seconds, PerSecond: float64(counts.Queries) / period, Counts: counts,
		failures: float64(counts.Errors+counts.NXDomain) / period, wait: counts.WaitSeconds / period, misses: float64(counts.SearchMisses) / period,
	})
}

func (t *Traffic) merge(other *Traffic) {
	t.Add(other.Counts)
	t.Seconds, t.PerSecond = max(t.Seconds, other.Seconds), t.PerSecond+other.PerSecond
	t.failures, t.wait, t.misses = t.failures+other.failures, t.wait+other.wait, t.misses+other.misses
}

func (t *Traffic) String() string {
	return fmt.Sprintf("%s in the last %.0f s (%s a second): %s search-list misses, %d NXDOMAIN, %s, %d slow.", plural(t.Queries, "query", "queries"),
		t.Seconds, perSecond(t.PerSecond), percent(t.SearchMisses, t.Queries), t.NXDomain, plural(t.Errors, "error", "errors"), t.Slow)
}
