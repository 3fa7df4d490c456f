package synth

import (
	"math/rand/v2"

	"musterdns.io/muster/perf/load"
)

// FromAnyPod has each of the queries come from a Pod chosen at random.
func (t *Tenants) FromAnyPod(queries []load.Query) []load.Query {
	r := rand.New(rand.NewPCG(6, 6))
	for i := range queries {
		queries[i].From = pick(r, t.clients[pick(r, t.names)])
	}
	return queries
}
