package load

import "time"

// Tally is what became of the queries of one call of Saturate.
type Tally struct {
	Sent, Answered int
	// Checked is how many of the answers were decoded and compared with the truth.
	Checked int
	Elapsed time.Duration
	// Waited is the part of Elapsed in which the generator had nothing to do. When there is little
	// of it, the rate is the generator's limit and not the server's.
	Waited time.Duration
}
