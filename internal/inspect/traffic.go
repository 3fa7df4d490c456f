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
}

func (t *Traffic) add(counts adminapi.Counts, seconds float64) {
	t.merge(&Traffic{seconds, float64(counts.Queries) / max(seconds, 1), counts})
}

func (t *Traffic) merge(other *Traffic) {
	t.Add(other.Counts)
	t.Seconds, t.PerSecond = max(t.Seconds, other.Seconds), t.PerSecond+other.PerSecond
}

func (t *Traffic) String() string {
	return fmt.Sprintf("%s in the last %.0f s (%s a second): %s search-list misses, %d NXDOMAIN, %s, %d slow.", plural(t.Queries, "query", "queries"),
		t.Seconds, perSecond(t.PerSecond), percent(t.SearchMisses, t.Queries), t.NXDomain, plural(t.Errors, "error", "errors"), t.Slow)
}
