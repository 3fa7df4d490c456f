package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strconv"

	"musterdns.io/muster/internal/adminapi"
)

// What top can group by.
const (
	ByPod       = "pod"
	ByWorkload  = "workload"
	ByNamespace = "namespace"
	ByName      = "name"
	ByUpstream  = "upstream"
	BySearch    = "search"
)

// What top can sort by.
const (
	ByQueries  = "queries"
	ByFailures = "failures"
	ByWait     = "wait"
	ByMisses   = "misses"
)

// Groupings and Orders list them.
var (
	Groupings = []string{ByPod, ByWorkload, ByNamespace, ByName, ByUpstream, BySearch}
	Orders    = []string{ByQueries, ByFailures, ByWait, ByMisses}
)

// TopOptions say which table to make.
type TopOptions struct {
	By string
	// Sort may be empty, for the order that suits By.
	Sort      string
	Namespace string
	// Limit bounds the rows, unless it is zero.
	Limit int
}

// Top is who asks most, fails most and waits longest.
type Top struct {
	By      string    `json:"by"`
	Sort    string    `json:"sort"`
	Traffic Traffic   `json:"traffic"`
	Rows    []*TopRow `json:"rows"`
	Coverage
}

// TopRow is one group of queries. Which of the first fields it has depends on the grouping.
type TopRow struct {
	Client    netip.Addr `json:"client,omitzero"`
	Namespace string     `json:"namespace,omitempty"`
	// Name is that of the pod, the workload, the name asked, or the upstream's domain.
	Name     string `json:"name,omitempty"`
	Upstream string `json:"upstream,omitempty"`
	Clients  int    `json:"clients,omitempty"`
	Traffic
	Search *Search `json:"search,omitempty"`

	searchDots int
	members    []*TopRow
}

// mergeRows adds up what the servers have counted.
func mergeRows(tops []answer[*adminapi.Top]) (rows []*TopRow) {
	byKey := map[adminapi.Row]*TopRow{}
	for _, top := range tops {
		for _, from := range top.value.Rows {
			key := adminapi.Row{Client: from.Client, Name: from.Name, Upstream: from.Upstream}
			row := byKey[key]
			if row == nil {
				row = &TopRow{Client: from.Client, Upstream: from.Upstream}
				byKey[key], rows = row, append(rows, row)
			}
			row.add(from.Counts, top.value.Seconds)
			row.Namespace, row.Name, row.searchDots = cmp.Or(row.Namespace, from.Namespace), cmp.Or(row.Name, from.Name, from.Pod), max(row.searchDots, from.SearchDots)
		}
	}
	return rows
}

func sortRows(rows []*TopRow, order string) []*TopRow {
	weight := map[string]func(*TopRow) float64{
		ByQueries:  func(r *TopRow) float64 { return r.PerSecond },
		ByFailures: func(r *TopRow) float64 { return r.failures },
		ByWait:     func(r *TopRow) float64 { return r.wait },
		ByMisses:   func(r *TopRow) float64 { return r.misses },
	}[order]
	slices.SortFunc(rows, func(a, b *TopRow) int {
		return cmp.Or(cmp.Compare(weight(b), weight(a)), cmp.Compare(b.Queries, a.Queries), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), a.Client.Compare(b.Client))
	})
	return rows
}

func (o *TopOptions) byClient() bool { return o.By != ByName && o.By != ByUpstream }

func (o *TopOptions) check() error {
	switch {
	case !slices.Contains(Groupings, o.By):
		return fmt.Errorf("--by %q: choose from %v", o.By, Groupings)
	case o.Sort != "" && !slices.Contains(Orders, o.Sort):
		return fmt.Errorf("--sort %q: choose from %v", o.Sort, Orders)
	case o.Limit < 0:
		return errors.New("--limit is below 0")
	case o.Namespace != "" && !o.byClient():
		return fmt.Errorf("--by %s counts all clients together: leave out -n, or use tail -n %s", o.By, o.Namespace)
	}
	return nil
}

// Top makes one table.
func (in *Inspector) Top(ctx context.Context, o TopOptions) (*Top, error) {
	if err := o.check(); err != nil {
		return nil, err
	}
	report := &Top{By: o.By, Sort: cmp.Or(o.Sort, map[string]string{ByUpstream: ByWait, BySearch: ByMisses}[o.By], ByQueries)}
	_, nodes, err := in.clientsIn(ctx, Scope{Namespace: o.Namespace})
	if err != nil {
		return nil, err
	}
	servers, err := in.choose(ctx, nodes, &report.Coverage)
	if err != nil {
		return nil, err
	}
	by := o.By
	if o.byClient() {
		by = adminapi.ByClient
	}
	tops, err := answered(askEach(ctx, in, servers, func(ctx context.Context, s *server) (*adminapi.Top, error) { return s.admin.Top(ctx, by) }), &report.Coverage)
	if err != nil {
		return nil, err
	}
	rows := report.total(tops, &o)
	limit := func() { rows = sortRows(rows, report.Sort)[:min(len(rows), cmp.Or(o.Limit, len(rows)))] }
	if o.By == ByPod && o.Namespace == "" {
		limit() // so that few need a name
	}
	if o.byClient() {
		rows = in.groupClients(ctx, report, rows, &o)
	}
	limit()
	if report.Rows = append([]*TopRow{}, rows...); o.By == BySearch {
		in.addSearch(ctx, report, tops)
	}
	return report, nil
}

// total sums all servers' queries, and returns their rows.
func (r *Top) total(tops []answer[*adminapi.Top], o *TopOptions) []*TopRow {
	for _, top := range tops {
		r.Traffic.add(top.value.Total, top.value.Seconds)
	}
	rows, inRows := mergeRows(tops), uint64(0)
	for _, row := range rows {
		inRows += row.Queries
	}
	if all := r.Traffic.Queries; o.byClient() && inRows < all-all/20 {
		r.note("%s of all queries are in no row: they came from more light clients than a server keeps apart.", percent(all-inRows, all))
	}
	return rows
}

// groupClients names the clients, and puts those of a workload or a namespace together. One that is no Pod stays alone.
func (in *Inspector) groupClients(ctx context.Context, report *Top, clients []*TopRow, o *TopOptions) (rows []*TopRow) {
	if o.Namespace == "" {
		var addrs []netip.Addr
		for _, c := range clients {
			addrs = append(addrs, c.Client)
		}
		in.lookUp(ctx, addrs, &report.Coverage)
	} else {
		report.Traffic = Traffic{Seconds: report.Traffic.Seconds}
	}
	groups := map[[2]string]*TopRow{}
	for _, c := range clients {
		key := in.nameClient(c, o.By)
		if o.Namespace != "" {
			if c.Namespace != o.Namespace {
				continue
			}
			report.Traffic.merge(&c.Traffic)
		}
		if o.By == ByPod {
			rows = append(rows, c)
			continue
		}
		if groups[key] == nil {
			groups[key] = &TopRow{Namespace: key[0], Name: key[1]}
			rows = append(rows, groups[key])
		}
		group := groups[key]
		group.merge(&c.Traffic)
		group.Clients, group.members = group.Clients+1, append(group.members, c)
	}
	if in.Cluster == nil && len(clients) > 0 && !slices.ContainsFunc(clients, func(c *TopRow) bool { return c.Namespace != "" }) {
		report.note(noPodsKnown)
	}
	return rows
}

const noPodsKnown = "With --admin, a client has a name only if the server watches Pods."

// nameClient gives a client's row its pod, and returns the namespace and the name of its group.
func (in *Inspector) nameClient(row *TopRow, by string) [2]string {
	workload := "pod/" + row.Name
	switch pod := in.directory.At(row.Client); {
	case pod != nil && pod.HostNetwork:
		row.Namespace, row.Name = "", "node/"+pod.Node
	case pod != nil:
		row.Namespace, row.Name, workload = pod.Namespace, pod.Name, pod.Workload
	case row.Name == "":
		row.Name, workload = row.Client.String(), row.Client.String()
	}
	switch {
	case row.Namespace == "":
		return [2]string{"", row.Name}
	case by == ByNamespace:
		return [2]string{row.Namespace, ""}
	}
	return [2]string{row.Namespace, workload}
}

// Print writes the table for a person.
func (r *Top) Print(out io.Writer) {
	printLine(out, "%s", &r.Traffic)
	fmt.Fprintln(out)
	counts := []string{"QUERIES", "PER SEC", "SEARCH MISSES", "NXDOMAIN", "ERRORS", "SLOW", "MEAN WAIT", "LONGEST"}
	rows := [][]string{map[string][]string{
		ByPod: append([]string{"NAMESPACE", "POD"}, counts...), ByWorkload: append([]string{"NAMESPACE", "WORKLOAD", "PODS"}, counts...),
		ByNamespace: append([]string{"NAMESPACE", "PODS"}, counts...), ByName: append([]string{"NAME"}, counts...),
		ByUpstream: append([]string{"UPSTREAM", "DOMAIN"}, counts...),
		BySearch:   {"NAMESPACE", "WORKLOAD", "QUERIES", "SEARCH MISSES", "NDOTS", "SAFE NDOTS", "MOST MISSED"},
	}[r.By]}
	for _, row := range r.Rows {
		rows = append(rows, row.cells(r.By))
	}
	new(table).print(out, rows)
	if r.By == BySearch {
		printParagraph(out, searchAdvice(r.Rows))
	}
	printParagraph(out, r.lines())
}

func (r *TopRow) cells(by string) []string {
	namespace, clients := cmp.Or(r.Namespace, "-"), strconv.Itoa(r.Clients)
	if by == BySearch {
		return append([]string{namespace, r.Name, number(r.Queries), percent(r.SearchMisses, r.Queries)}, r.Search.cells()...)
	}
	return append(map[string][]string{
		ByPod: {namespace, r.Name}, ByWorkload: {namespace, r.Name, clients}, ByNamespace: {cmp.Or(r.Namespace, "("+r.Name+")"), clients},
		ByName: {withoutDot(r.Name)}, ByUpstream: {r.Upstream, withoutDot(r.Name)},
	}[by], number(r.Queries), perSecond(r.PerSecond), percent(r.SearchMisses, r.Queries), number(r.NXDomain), number(r.Errors), number(r.Slow), took(r.MeanWait()), took(r.LongestSeconds))
}
