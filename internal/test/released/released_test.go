// Package released_test checks that the Go packages, the CRDs and the chart's values keep what the
// last release promised. Each is listed a fact to a line, and compared with its list in testdata,
// which only make baselines writes. buf does the same for the protos.
package released_test

import (
	"flag"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "record what there is now as released")

// A line is "SUBJECT: FACT". Most facts are promises, which must stay. One that starts with this word
// restricts users instead: it may go, or be eased, and only a new subject may have a new one.
const needs = "needs "

// breaks returns what users of the released lines would lose under the present ones.
func breaks(released, present []string) (lost []string) {
	subjects := map[string][]string{}
	for _, line := range released {
		subject, fact, _ := strings.Cut(line, ": ")
		subjects[subject] = append(subjects[subject], fact)
		if !strings.HasPrefix(fact, needs) && !slices.Contains(present, line) {
			lost = append(lost, "gone or changed: "+line)
		}
	}
	for _, line := range present {
		subject, fact, _ := strings.Cut(line, ": ")
		if old, known := subjects[subject]; known && strings.HasPrefix(fact, needs) &&
			!slices.ContainsFunc(old, func(old string) bool { return noStricter(fact, old) }) {
			lost = append(lost, "new or stricter: "+line)
		}
	}
	return lost
}

// noStricter knows bounds such as "needs maxItems 4". Any other restriction must be the same.
func noStricter(now, old string) bool {
	keyword, nowText, _ := strings.Cut(strings.TrimPrefix(now, needs), " ")
	oldText, same := strings.CutPrefix(old, needs+keyword+" ")
	a, errNow := strconv.ParseFloat(nowText, 64)
	b, errOld := strconv.ParseFloat(oldText, 64)
	if !same || errNow != nil || errOld != nil {
		return now == old
	}
	return a == b || strings.HasPrefix(keyword, "max") && a > b || strings.HasPrefix(keyword, "min") && a < b
}

func compare(t *testing.T, path string, present []string) {
	t.Helper()
	present = slices.Compact(slices.Sorted(slices.Values(present)))
	if *update {
		must(t, os.WriteFile(path, []byte(strings.Join(present, "\n")+"\n"), 0o644))
	}
	text, err := os.ReadFile(path)
	must(t, err)
	released := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\r' || r == '\n' })
	if len(released) == 0 {
		t.Fatalf("%s is empty", path)
	}
	if lost := breaks(released, present); len(lost) > 0 {
		t.Errorf("this breaks what was released (see docs/reference/stability.md):\n%s", strings.Join(lost, "\n"))
	}
}

// wantBreak checks the verdict on one change.
func wantBreak(t *testing.T, change string, want bool, before, after []string) {
	t.Helper()
	if slices.Equal(slices.Sorted(slices.Values(before)), slices.Sorted(slices.Values(after))) {
		t.Errorf("%s: the list is the same", change)
	} else if lost := breaks(before, after); (len(lost) > 0) != want {
		t.Errorf("%s: want a break to be %v, got %q", change, want, lost)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
