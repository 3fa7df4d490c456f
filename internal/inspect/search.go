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
	"musterdns.io/muster/internal/inspect/cluster"
)

// Search is what a workload's search list costs, and what it needs.
type Search struct {
	// Ndots is that of its pods, if they are known.
	Ndots *int `json:"ndots,omitempty"`
	// SafeNdots is the lowest under which every name that it was seen to find through its search list is still searched for.
	// It is missing if the pods have search domains of their own, whose use a server cannot see, or if one's agent has not been heard.
	SafeNdots *int `json:"safeNdots,omitempty"`
	// MostMissed is the name that it looks for most, of those that cause misses.
	MostMissed string `json:"mostMissed,omitempty"`
}

// searches is what the servers know of some pods' search lists.
type searches struct {
	dots   map[netip.Addr]int
	missed map[netip.Addr][]*adminapi.Query
	// unheard has the nodes whose agent has not said.
	unheard map[string]bool
}

// askSearches asks for pods by their addresses, since a server has a row only for those that have asked it in the last minute.
func (in *Inspector) askSearches(ctx context.Context, report *Top, servers []*server, pods []*cluster.Client) searches {
	type said struct {
		dots   []adminapi.Row
		missed []*adminapi.Query
	}
	askMissed := askKept(func(*server) []string { return []string{"search=true"} }, time.Duration(report.Traffic.Seconds*float64(time.Second)))
	answers := askEach(ctx, in, servers, func(ctx context.Context, s *server) (a said, err error) {
		var clients []netip.Addr
		for _, pod := range pods {
			if !s.isAgent() || pod.Node == s.Spec.NodeName {
				clients = append(clients, pod.Addrs...)
			}
		}
		if a.dots, err = s.admin.SearchDots(ctx, clients); err == nil {
			a.missed, err = askMissed(ctx, s)
		}
		return a, err
	})
	all, heard := searches{map[netip.Addr]int{}, map[netip.Addr][]*adminapi.Query{}, map[string]bool{}}, map[*server]bool{}
	for _, a := range answers {
		if heard[a.server] = a.err == nil; a.err != nil {
			report.Unanswered = append(report.Unanswered, Unanswered{a.server.name, a.err.Error()})
		}
		for _, row := range a.value.dots {
			all.dots[row.Client] = max(all.dots[row.Client], row.SearchDots)
		}
		for _, q := range a.value.missed {
			all.missed[q.Client] = append(all.missed[q.Client], q)
		}
	}
	for _, s := range in.servers {
		if s.isAgent() && !heard[s] {
			all.unheard[s.Spec.NodeName] = true
		}
	}
	return all
}

// podsOf returns all pods of each row's workload, also those that are silent now. A row whose pods could not be read is left out.
func (in *Inspector) podsOf(ctx context.Context, report *Top) map[*TopRow][]*cluster.Client {
	in.directory.Cluster = in.Cluster
	pods := map[*TopRow][]*cluster.Client{}
	for _, row := range report.Rows {
		if row.Namespace == "" {
			pods[row] = nil
		} else if all, err := in.directory.In(ctx, row.Namespace); err != nil {
			report.note("Some pods were not read: %v.", err)
		} else {
			pods[row] = slices.DeleteFunc(slices.Clone(all), func(pod *cluster.Client) bool { return pod.Workload != row.Name || pod.HostNetwork })
		}
	}
	return pods
}

// addSearch gives each row of workloads its Search.
func (in *Inspector) addSearch(ctx context.Context, report *Top, tops []answer[*adminapi.Top]) {
	var servers []*server
	for _, top := range tops {
		servers = append(servers, top.server)
	}
	podsByRow := in.podsOf(ctx, report)
	seen := in.askSearches(ctx, report, servers, slices.Concat(slices.Collect(maps.Values(podsByRow))...))
	for _, row := range report.Rows {
		row.Search = new(Search)
		pods, known := podsByRow[row]
		dots, counts := 0, map[string]uint64{}
		for _, pod := range pods {
			known = known && !pod.OwnSearches && !seen.unheard[pod.Node]
			if row.Search.Ndots == nil || pod.Ndots > *row.Search.Ndots {
				row.Search.Ndots = &pod.Ndots
			}
			for _, addr := range pod.Addrs {
				dots = max(dots, seen.dots[addr])
			}
		}
		for _, member := range row.members {
			dots = max(dots, member.searchDots)
			for _, q := range seen.missed[member.Client] {
				counts[searchedFor(q.Name, row.Namespace)] += q.Count
			}
		}
		if known {
			row.Search.SafeNdots = new(dots + 1) // musl searches only for a name with fewer dots than ndots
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
		lines = append(lines, "SAFE NDOTS is unknown for pods with search domains of their own, and for those whose agent was not asked or gave no answer.")
	}
	return lines
}
