package report

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
)

// table is a heading, and then rows.
type table [][]string

// write writes nothing for a table with no rows.
func (t table) write(out io.Writer) {
	if len(t) < 2 {
		return
	}
	fmt.Fprintln(out)
	w := tabwriter.NewWriter(out, 0, 0, 1, ' ', 0)
	limited := false
	for _, cells := range slices.Insert(slices.Clone(t), 1, slices.Repeat([]string{"---"}, len(t[0]))) {
		line := strings.Join(cells, "\t| ")
		limited = limited || strings.Contains(line, limitedMark)
		fmt.Fprintf(w, "| %s\t|\n", line)
	}
	_ = w.Flush() // Tables are written to memory.
	if limited {
		fmt.Fprintln(out, "\n"+limitedMark+" The load generator was the limit: the server may be faster.")
	}
}

const limitedMark = "†"

// Number writes three digits, or all of the whole ones.
func Number(value float64) string {
	switch size := math.Abs(value); {
	case size >= 100 || value == math.Trunc(value):
		text := strconv.FormatFloat(value, 'f', 0, 64)
		for i := len(text) - 3; i > 0 && text[i-1] != '-'; i -= 3 {
			text = text[:i] + "," + text[i:]
		}
		return text
	case size >= 10:
		return fmt.Sprintf("%.1f", value)
	case size >= 1:
		return fmt.Sprintf("%.2f", value)
	}
	return fmt.Sprintf("%.3f", value)
}

// amount is blank for what was not measured.
func amount(value float64, unit string) string {
	if value == 0 {
		return ""
	}
	return Number(value) + " " + unit
}

// rate is rounded to hundreds, and blank if it was not measured.
func rate(r Rate) string {
	if r.PerSecond == 0 {
		return ""
	}
	text := Number(100 * math.Round(r.PerSecond/100))
	if r.GeneratorLimited {
		text += " " + limitedMark
	}
	return text
}
