package diff

import (
	"cmp"
	"errors"
	"maps"
	"net/netip"
	"slices"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/diff/replay"
)

// Report is the outcome of a comparison.
type Report struct {
	Against string `json:"against"`
	// Questions is the sum of Same, Deliberate and Unexpected, and also of Origins.
	Questions  int            `json:"questions"`
	Same       int            `json:"same"`
	Deliberate int            `json:"deliberate"`
	Unexpected int            `json:"unexpected"`
	Origins    map[Origin]int `json:"origins"`
	// Rotating counts those of Same whose upstream gives other records from one query to the next.
	Rotating int `json:"rotating"`
	// Traffic is nil unless a log was replayed.
	Traffic *replay.Traffic `json:"traffic,omitempty"`
	// Causes are in order: the unexpected first, and then those that most real queries meet.
	Causes []*Cause `json:"causes"`
	// Notes say what was not compared, and have the configuration's warnings.
	Notes []string `json:"notes"`
}

// Cause is one reason for differences.
type Cause struct {
	ID   string `json:"id"`
	Text string `json:"text"`
	// Deliberate is true for a difference that the manual lists, or that a setting of Muster's own asks for.
	Deliberate bool `json:"deliberate"`
	Weight
	// Differences are in order, the most asked first.
	Differences []Difference `json:"differences"`
}

// Difference is a question that got two answers.
type Difference struct {
	// Name is an address for a reverse name.
	Name   string `json:"name"`
	Type   string `json:"type"`
	Origin Origin `json:"origin"`
	Theirs string `json:"theirs"`
	Muster string `json:"muster"`
	// Steps are how Muster came to its answer, as muster explain shows them.
	Steps []string `json:"steps,omitempty"`
	Weight
}

// Weight is how much of the replayed traffic meets a difference.
type Weight struct {
	Queries int `json:"queries"`
	Clients int `json:"clients"`
	// Heaviest are the few clients that asked most.
	Heaviest []Client `json:"heaviest,omitempty"`
}

// Client is one that asked.
type Client struct {
	Addr netip.Addr `json:"address"`
	// Pod is NAMESPACE/POD: the one in the log, or else the one that has the address now.
	Pod     string `json:"pod,omitempty"`
	Queries int    `json:"queries"`
}

// Err returns why the comparison fails, or nil.
func (r *Report) Err() error {
	if r.Unexpected > 0 {
		return errors.New("some differences are unexpected")
	}
	return nil
}

func newReport(o Options, m *muster, outcomes []*outcome) *Report {
	r := &Report{Against: o.Against.Addr, Questions: len(outcomes), Origins: map[Origin]int{}, Traffic: o.Traffic, Causes: []*Cause{}, Notes: []string{}}
	causes, askers := map[reason]*Cause{}, map[*Cause][]replay.Asker{}
	for _, q := range outcomes {
		r.Origins[q.origin]++
		switch {
		case q.unexpected():
			r.Unexpected++
		case len(q.differences) > 0:
			r.Deliberate++
		case q.rotates:
			r.Rotating++
		}
		for _, d := range q.differences {
			cause := causes[d.reason]
			if cause == nil {
				cause = &Cause{ID: d.reason.id, Text: d.reason.text, Deliberate: d.reason.deliberate}
				causes[d.reason], r.Causes = cause, append(r.Causes, cause)
			}
			var steps []string
			for _, step := range d.ours.how.Steps {
				steps = append(steps, o.Flags.Machine().Shown(step))
			}
			if err := d.ours.how.Err; err != nil {
				steps = append(steps, o.Flags.Machine().Shown("failed: "+err.Error()))
			}
			askers[cause], cause.Differences = append(askers[cause], d.askers...), append(cause.Differences, Difference{
				Name: q.shownName(), Type: dns.Type(q.Type).String(), Origin: q.origin,
				Theirs: d.theirs.String(), Muster: d.ours.String(), Steps: steps, Weight: weigh(m, d.askers),
			})
		}
	}
	r.Same = r.Questions - r.Unexpected - r.Deliberate
	for _, cause := range r.Causes {
		cause.Weight = weigh(m, askers[cause])
		slices.SortStableFunc(cause.Differences, func(a, b Difference) int { return heavierFirst(a.Weight, b.Weight) })
	}
	slices.SortStableFunc(r.Causes, func(a, b *Cause) int { return cmp.Or(a.rank()-b.rank(), heavierFirst(a.Weight, b.Weight)) })
	return r
}

// rank puts the PTR guard, which loses answers, before the other deliberate causes.
func (c *Cause) rank() int {
	switch {
	case !c.Deliberate:
		return 0
	case c.ID == unproven.id || c.ID == hijack.id:
		return 1
	}
	return 2
}

func heavierFirst(a, b Weight) int { return cmp.Or(b.Queries-a.Queries, b.Clients-a.Clients) }

func weigh(m *muster, askers []replay.Asker) (w Weight) {
	const named = 5
	clients := map[netip.Addr]Client{}
	for _, a := range askers {
		w.Queries += a.Queries
		if before := clients[a.Addr]; a.Addr.IsValid() {
			clients[a.Addr] = Client{a.Addr, cmp.Or(a.Pod, before.Pod), before.Queries + a.Queries}
		}
	}
	sorted := slices.SortedFunc(maps.Values(clients), func(a, b Client) int { return cmp.Or(b.Queries-a.Queries, a.Addr.Compare(b.Addr)) })
	for _, client := range sorted[:min(len(sorted), named)] {
		client.Pod = cmp.Or(client.Pod, m.podAt(client.Addr))
		w.Heaviest = append(w.Heaviest, client)
	}
	w.Clients = len(clients)
	return w
}
