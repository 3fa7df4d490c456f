package inspect

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"musterdns.io/muster/internal/adminapi"
)

// Search is what a workload's search list costs, and what it needs.
type Search struct {
	// Ndots is that of its pods, if they are known.
	Ndots *int `json:"ndots,omitempty"`
	// SafeNdots is the lowest under which every name that it was seen to find through its search list is still searched for.
	// It is missing if the pods have search domains of their own, whose use a server cannot see.
	SafeNdots *int `json:"safeNdots,omitempty"`
	// MostMissed is the name that it looks for most, of those that cause misses.
	MostMissed string `json:"mostMissed,omitempty"`
}

// addSearch gives each row of workloads its Search.
func (in *Inspector) addSearch(ctx context.Context, report *Top, tops []answer[*adminapi.Top]) {
	var servers []*server
	for _, top := range tops {
		servers = append(servers, top.server)
	}
	missed := map[netip.Addr][]*adminapi.Query{}
	// A server that fails now only leaves an example out.
	for _, a := range askEach(ctx, in, servers, askKept(func(*server) []string { return []string{"search=true"} }, time.Duration(report.Traffic.Seconds*float64(time.Second)))) {
		for _, q := range a.value {
			missed[q.Client] = append(missed[q.Client], q)
		}
	}
	for _, row := range report.Rows {
		row.Search = new(Search)
		dots, unknown, counts := 0, false, map[string]uint64{}
		for _, member := range row.members {
			dots = max(dots, member.searchDots)
			if pod := in.directory.At(member.Client); pod != nil && !pod.HostNetwork {
				unknown = unknown || pod.OwnSearches
				if row.Search.Ndots == nil || pod.Ndots > *row.Search.Ndots {
					row.Search.Ndots = &pod.Ndots
				}
			}
			for _, q := range missed[member.Client] {
				counts[searchedFor(q.Name, row.Namespace)] += q.Count
			}
		}
		// musl searches only for a name with fewer dots than ndots.
		if safe := dots + 1; !unknown {
			row.Search.SafeNdots = new(min(safe, *cmp.Or(row.Search.Ndots, &safe)))
		}
		delete(counts, "")
		for _, name := range slices.Sorted(maps.Keys(counts)) {
			if counts[name] > counts[row.Search.MostMissed] {
				row.Search.MostMissed = name
			}
		}
	}
}

// searchedFor returns the name that a pod was given, if a miss is the first step of its search.
func searchedFor(name, namespace string) string {
	if at := strings.LastIndex(name, "."+namespace+".svc."); at > 0 {
		return name[:at]
	}
	return ""
}

func (s *Search) cells() []string {
	text := func(n *int, otherwise string) string {
		if n == nil {
			return otherwise
		}
		return strconv.Itoa(*n)
	}
	return []string{text(s.Ndots, "-"), text(s.SafeNdots, "unknown"), cmp.Or(s.MostMissed, "-")}
}

func searchAdvice(rows []*TopRow) (lines []string) {
	for _, row := range rows {
		if s := row.Search; lines == nil && row.SearchMisses > 0 && s.SafeNdots != nil && s.Ndots != nil && *s.SafeNdots < *s.Ndots {
			lines = []string{
				fmt.Sprintf(`To cut the misses of %s, give its pods dnsConfig: {options: [{name: ndots, value: "%d"}]}`, row.Name, *s.SafeNdots),
				"SAFE NDOTS holds on musl too, for the names that these pods were seen to use. A name that they use seldom may need more.",
			}
		}
	}
	if slices.ContainsFunc(rows, func(row *TopRow) bool { return row.Search.SafeNdots == nil }) {
		lines = append(lines, "SAFE NDOTS is unknown for pods with search domains of their own.")
	}
	return lines
}
