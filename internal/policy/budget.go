package policy

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
)

// The budget of all DNSPolicies together, and what a policy takes of it: a little more than it can hold of the heap.
// Replicas of different releases must agree, so these are not measured.
const (
	budget       = 24 << 20
	objectWeight = 2 << 10
	byteWeight   = 3
	entryWeight  = 384
	// forwardWeight is for an entry that names servers, each of which has state of its own.
	forwardWeight = 3 << 10
)

// These stand for a spec that is not kept. No API server sends one, since they are not JSON.
const (
	oversized  = "(too large)"
	overBudget = "(over budget)"
	awaited    = "(awaited)" // it was over the budget, and has to be read again
	surplus    = "(too many)"
)

var standIns = []string{oversized, overBudget, awaited, surplus}

func weigh(specJSON string) int {
	weight := objectWeight + byteWeight*len(specJSON)
	var given spec
	_ = decode([]byte(specJSON), &given) // what cannot be read has no entries
	for key, raw := range given {
		var entries []json.RawMessage
		_ = decode(raw, &entries) // likewise
		if strings.EqualFold(key, "stubDomains") || strings.EqualFold(key, "upstreams") {
			weight += forwardWeight * len(entries)
		} else {
			weight += entryWeight * len(entries)
		}
	}
	return weight
}

// Fit takes the text from those of the policies that [Admit] holds which are past the budget, and [Compile]
// then reports them. It returns whether one is within the budget again, and so has to be read anew.
func Fit(held []Dated) (incomplete bool) {
	over := pastBudget(held)
	for i := range held {
		switch p := &held[i]; {
		case over[i]:
			p.Spec = overBudget
		case p.Spec == overBudget || p.Spec == awaited:
			p.Spec, incomplete = awaited, true
		}
	}
	return incomplete
}

// FitPart is [Fit] for a list that is still coming. The rest of it may free room, by displacing a younger
// policy. So that the next list at the latest has every text, it spares what was within the budget in last.
func FitPart(held, last []Dated) {
	for i, over := range pastBudget(held) {
		if !over {
			continue
		}
		if at, found := slices.BinarySearchFunc(last, held[i], byAge); !found || last[at].Spec == overBudget || last[at].weight != held[i].weight {
			held[i].Spec = overBudget
		}
	}
}

// pastBudget leaves out the heaviest policy of the heaviest namespace until the others fit.
// So a namespace within an equal share of the budget loses nothing, whatever the others write.
func pastBudget(held []Dated) (over []bool) {
	var order []int
	total := 0
	for i, p := range held {
		if p.Namespace != "" {
			order, total = append(order, i), total+p.weight
		}
	}
	if over = make([]bool, len(held)); total <= budget {
		return over
	}
	// A policy's level is its namespace's weight once the heavier ones have gone. Among equals the younger goes first.
	slices.SortFunc(order, func(a, b int) int { return cmp.Or(cmp.Compare(held[a].weight, held[b].weight), cmp.Compare(a, b)) })
	level, sums := make([]int, len(held)), map[string]int{}
	for _, i := range order {
		sums[held[i].Namespace] += held[i].weight
		level[i] = sums[held[i].Namespace]
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Or(cmp.Compare(level[b], level[a]), cmp.Compare(b, a)) })
	for ; total > budget; order = order[1:] {
		over[order[0]], total = true, total-held[order[0]].weight
	}
	return over
}
