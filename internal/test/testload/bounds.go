package testload

import (
	"fmt"
	"time"
)

// inFlight is the longest that a query is taken to wait in an agent's queue on a busy machine.
const inFlight = 100 * time.Millisecond

// OnlyInFlight checks that every lost query was at a server when it was killed, or came before its process was gone.
func (r Report) OnlyInFlight(killed, gone time.Time) error {
	for _, loss := range r.Lost {
		if loss.Sent.Before(killed.Add(-inFlight)) || loss.Sent.After(gone) {
			return fmt.Errorf("a query was lost %s after the signal, and the process was gone after %s", loss.Sent.Sub(killed), gone.Sub(killed))
		}
	}
	return nil
}

// AtMostTwoSeconds checks what a frozen server has cost. It must have cost something, or else it was not the one asked.
func (r Report) AtMostTwoSeconds() error {
	if len(r.Lost) == 0 || r.Outage() > 2*time.Second {
		return fmt.Errorf("%d queries were lost within %s", len(r.Lost), r.Outage())
	}
	return nil
}

// NoLoss checks that every query was answered.
func (r Report) NoLoss() error {
	if len(r.Lost) > 0 {
		return fmt.Errorf("%d queries were lost", len(r.Lost))
	}
	return nil
}
