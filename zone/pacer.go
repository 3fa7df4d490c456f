package zone

import "time"

// pacer breaks up a walk of the whole zone, which would hold a core for tens of milliseconds.
type pacer struct{ steps int }

const (
	// stepsPerTurn take about half a millisecond. An endpoint is a step, and a Service's cache misses are several.
	stepsPerTurn    = 4096
	stepsPerService = 8
)

// walk is called before an entry is visited. It sleeps, because after a mere
// runtime.Gosched the scheduler would not look for queries and events that have come.
func (p *pacer) walk(e *entry) {
	if p.steps >= stepsPerTurn {
		p.steps = 0
		time.Sleep(100 * time.Microsecond)
	}
	p.steps += stepsPerService + len(e.byAddr())
}
