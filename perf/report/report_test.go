package report

import (
	"math"
	"slices"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestMissedBars(t *testing.T) {
	report := Report{Results: []Result{{Scenario: "s", Figures: []Figure{
		Under("a", 1, 1), Under("b", 0.9, 1), AtMost("c", 1, 1), AtMost("d", math.NaN(), 1), AtLeast("e", 0, 1), NewFigure("f", 9),
	}}}}
	want := []string{"missed: s: a is 1, not under 1", "missed: s: d (not a number) is 0, not at most 1", "missed: s: e is 0, not at least 1"}
	if got := report.Faults(); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	var text strings.Builder
	if err := report.WriteMarkdown(&text); err != nil || strings.Count(text.String(), "MISSED") != 3 {
		t.Errorf("%v\n%s", err, &text)
	}
}
