package load

import (
	"slices"
	"time"
)

const (
	headerSize = 12
	// Decoding every reply would make the generator the limit. The interval is a prime, so that it
	// does not keep meeting the same queries.
	checkEvery = 251
	maxSamples = 20_000
)

// Tally is what became of the queries of one call of a generator.
type Tally struct {
	Sent, Answered int
	// Checked is how many of the answers were decoded and compared with the truth.
	Checked int
	Elapsed time.Duration
	// Waited is the part of Elapsed in which Saturate had nothing to do. When there is little
	// of it, the rate is the generator's limit and not the server's.
	Waited time.Duration
}

// Add counts another call in.
func (t *Tally) Add(other Tally) {
	t.Sent, t.Answered, t.Checked = t.Sent+other.Sent, t.Answered+other.Answered, t.Checked+other.Checked
	t.Elapsed, t.Waited = t.Elapsed+other.Elapsed, t.Waited+other.Waited
}

// LossPercent is the share of the queries that got no answer.
func (t Tally) LossPercent() float64 { return 100 * float64(t.Sent-t.Answered) / float64(t.Sent) }

// Rate is the answers a second.
func (t Tally) Rate() float64 { return float64(t.Answered) / t.Elapsed.Seconds() }

// Offered is what became of an open-loop load. Elapsed runs until the last answer, so a server that
// queues what it cannot keep up with gains nothing.
type Offered struct {
	Tally
	// Skipped is the share of the time, from 0 to 1, that the generator could not keep up with.
	Skipped float64
	// Micros has each answered query's latency.
	Micros []float64
}

// Change is something that makes a server answer a query which it denied before.
type Change struct {
	Query Query
	// Make returns once the change is on its way to the server.
	Make func()
}

type sample struct {
	query int
	reply []byte
}

// samples are replies that are kept until the load is over, and then checked in full.
type samples []sample

func (s *samples) offer(answered, query int, reply []byte) {
	if answered%checkEvery == 0 && len(*s) < maxSamples {
		*s = append(*s, sample{query, slices.Clone(reply)})
	}
}

func (s samples) check(w Workload) error {
	for _, one := range s {
		if err := w.check(one.query, one.reply); err != nil {
			return err
		}
	}
	return nil
}
