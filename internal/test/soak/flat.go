package soak

import (
	"fmt"
	"slices"
)

// fewestReadings gives each third two, so that one busy moment decides nothing.
const fewestReadings = 6

// checkGrowth compares the least of the last third of a series with the least of the first. Work in
// progress only ever adds to a reading, while a leak raises them all.
func checkGrowth(series []float64, margin float64) error {
	if len(series) < fewestReadings {
		return fmt.Errorf("%d readings show nothing", len(series))
	}
	third := len(series) / 3
	if early, late := slices.Min(series[:third]), slices.Min(series[len(series)-third:]); late > early+margin {
		return fmt.Errorf("grew from %.0f to %.0f, by more than %.0f: %.0f", early, late, margin, series)
	}
	return nil
}
