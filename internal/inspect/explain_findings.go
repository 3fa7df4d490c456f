package inspect

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	discoveryv1 "k8s.io/api/discovery/v1"

	"musterdns.io/muster/internal/adminapi"
)

func (l *Lookup) resolves() bool { return l.Rcode == "NOERROR" && len(l.Answer) > 0 }

// interest ranks the steps of a search by how much they say about its outcome.
func (l *Lookup) interest() int {
	switch {
	case l.resolves():
		return 6
	case l.Service != nil:
		return 5
	case l.Query != nil && (l.Query.Source == "policy" || l.Query.Hidden):
		return 4
	case len(l.Suggestions) > 0:
		return 3
	case l.Rcode != "NXDOMAIN":
		return 2
	case l.Query == nil || !l.Query.Search:
		return 1
	}
	return 0
}

// conclude picks the decisive lookup, and says what a person should know of it.
func (in *Inspector) conclude(ctx context.Context, name string, r *Explanation) {
	for i := range r.Lookups {
		if r.Lookups[i].interest() > r.Lookups[r.Decisive].interest() {
			r.Decisive = i
		}
	}
	l := &r.Lookups[r.Decisive]
	var advice string
	if l.Service.Readiness() != "" && in.Cluster != nil {
		advice = in.countEndpoints(ctx, l.Service, &r.Coverage)
	}
	for _, finding := range l.Findings() {
		r.find(sentence(finding))
	}
	if advice != "" {
		r.find(advice)
	}
	if !l.resolves() {
		return
	}
	searched := len(r.Lookups) > 1 && !strings.EqualFold(l.Name, name+".")
	if at := slices.IndexFunc(r.Lookups[:r.Decisive], func(l Lookup) bool { return l.Rcode != "NXDOMAIN" }); at >= 0 {
		r.find(fmt.Sprintf("A pod with musl, as on Alpine, stops at %s, and gets no answer.", withoutDot(r.Lookups[at].Name)))
	} else if searched && strings.Count(name, ".") >= r.Ndots {
		r.find(fmt.Sprintf("A pod with musl, as on Alpine, gets no answer: it does not search for a name with %s or more.", plural(r.Ndots, "dot", "dots")))
	}
	if !searched && r.Decisive > 0 {
		r.find(fmt.Sprintf("Each lookup first costs %s. A final dot avoids that: %s", plural(r.Decisive, "search-list miss", "search-list misses"), l.Name))
	}
}

// countEndpoints reads how many endpoints are not ready, which an agent is not told. It returns what to look at next.
func (in *Inspector) countEndpoints(ctx context.Context, service *adminapi.Service, coverage *Coverage) string {
	all, err := in.Cluster.Slices(ctx, service.Namespace, service.Name)
	if err != nil {
		coverage.note("The Service's endpoints were not read: %v.", err)
		return ""
	}
	var names []string
	for _, slice := range all {
		for _, e := range slice.Endpoints {
			if e.Conditions.Ready == nil || *e.Conditions.Ready {
				return "The API server has a ready endpoint for it. Ask again, and if this stays, run kubectl muster status."
			}
			names = append(names, endpointName(&e))
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)
	if service.NotReady = len(names); len(names) == 0 {
		return fmt.Sprintf("No running pod matches its selector. See kubectl -n %s describe service %s", service.Namespace, service.Name)
	}
	return "Not ready: " + someOf(names) + "."
}

func endpointName(e *discoveryv1.Endpoint) string {
	if e.TargetRef != nil {
		return strings.ToLower(e.TargetRef.Kind) + "/" + e.TargetRef.Name
	}
	return strings.Join(e.Addresses, " ")
}

// Print writes the explanation for a person.
func (r *Explanation) Print(out io.Writer) {
	l := &r.Lookups[r.Decisive]
	printLine(out, "Client:  %s", r.Client)
	if r.showsIdentity {
		printLine(out, "Seen as: %s", l.Client)
	}
	printLine(out, "Server:  %s", strings.TrimSuffix(r.Server+", "+r.ServerRole, ", "))
	if len(r.Search) > 0 {
		printLine(out, "Search:  %s, with ndots:%d", strings.Join(r.Search, " "), r.Ndots)
	}
	rows := [][]string{{"NAME", "RCODE", "TOOK", "DETAIL"}}
	for _, l := range r.Lookups {
		if q := l.Query; q != nil {
			rows = append(rows, []string{withoutDot(l.Name), l.Rcode, took(q.Seconds), detail(q)})
		} else {
			rows = append(rows, []string{withoutDot(l.Name), l.Rcode, "-", ""})
		}
	}
	fmt.Fprintln(out)
	new(table).print(out, rows)
	var steps []string
	for i, step := range l.Steps {
		steps = append(steps, fmt.Sprintf("%3d. %s", i+1, step))
	}
	for _, record := range l.Answer {
		steps = append(steps, "     "+record)
	}
	printParagraph(out, steps)
	printParagraph(out, r.Findings)
	printParagraph(out, r.lines())
}
