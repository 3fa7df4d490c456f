package report

import (
	"fmt"
	"math"
)

// Figure is a measurement or a ratio, which may have a bar to meet.
type Figure struct {
	Name   string  `json:"name"`
	Value  float64 `json:"value"`
	Bar    string  `json:"bar,omitempty"`
	Missed bool    `json:"missed"`
	// Absent names the peer for want of which there is no value.
	Absent string `json:"absent,omitempty"`
}

// NewFigure returns a figure that has no bar.
func NewFigure(name string, value float64) Figure {
	// JSON has no way to write these.
	if math.IsNaN(value) || math.IsInf(value, 0) {
		return Figure{Name: name + " (not a number)", Missed: true}
	}
	return Figure{Name: name, Value: value}
}

func bar(name string, value float64, relation string, limit float64, met bool) Figure {
	f := NewFigure(name, value)
	f.Bar, f.Missed = fmt.Sprintf("%s %g", relation, limit), f.Missed || !met
	return f
}

// Under returns a figure that must be below the limit.
func Under(name string, value, limit float64) Figure {
	return bar(name, value, "under", limit, value < limit)
}

// AtMost returns a figure that must not exceed the limit.
func AtMost(name string, value, limit float64) Figure {
	return bar(name, value, "at most", limit, value <= limit)
}

// AtLeast returns a figure that must reach the limit.
func AtLeast(name string, value, limit float64) Figure {
	return bar(name, value, "at least", limit, value >= limit)
}

// WithoutBars returns the figures with nothing to meet.
func WithoutBars(figures []Figure) (plain []Figure) {
	for _, f := range figures {
		plain = append(plain, Figure{Name: f.Name, Value: f.Value, Absent: f.Absent})
	}
	return plain
}
