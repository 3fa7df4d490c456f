package inspect

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"musterdns.io/muster/internal/terminal"
)

// printLine writes one line, in which nothing can drive a terminal.
func printLine(out io.Writer, format string, args ...any) {
	fmt.Fprintln(out, terminal.OneLine(fmt.Sprintf(format, args...)))
}

// printParagraph writes an empty line and then some others, if there are any.
func printParagraph(out io.Writer, lines []string) {
	for i, line := range lines {
		if i == 0 {
			fmt.Fprintln(out)
		}
		printLine(out, "%s", line)
	}
}

// table writes rows in columns. The columns only grow, so that later rows of a stream line up with those before.
type table struct{ widths []int }

// widestColumn keeps one long name from pushing all other rows off the screen.
const widestColumn = 64

func (t *table) print(out io.Writer, rows [][]string) {
	for _, row := range rows {
		for i := range row {
			if row[i] = terminal.OneLine(row[i]); i == len(t.widths) {
				t.widths = append(t.widths, 0)
			}
			t.widths[i] = max(t.widths[i], min(utf8.RuneCountInString(row[i]), widestColumn))
		}
	}
	var text strings.Builder
	for _, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			fmt.Fprintf(&line, "%-*s  ", t.widths[i], cell)
		}
		text.WriteString(strings.TrimRight(line.String(), " ") + "\n")
	}
	fmt.Fprint(out, text.String())
}

// maxNamed is how many of a list a sentence names.
const maxNamed = 3

func someOf(names []string) string {
	if len(names) <= maxNamed {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:maxNamed], ", "), len(names)-maxNamed)
}

func number(n uint64) string { return strconv.FormatUint(n, 10) }

func plural[N int | uint64](n N, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}

func perSecond(rate float64) string {
	if rate < 10 {
		return fmt.Sprintf("%.1f", rate)
	}
	return fmt.Sprintf("%.0f", rate)
}

func percent(part, whole uint64) string {
	share := 100 * float64(part) / float64(max(whole, 1))
	if part > 0 && share < 1 {
		return "<1%"
	}
	return fmt.Sprintf("%.0f%%", share)
}

// took is the time of a query, or a dash for none.
func took(seconds float64) string {
	switch {
	case seconds == 0:
		return "-"
	case seconds < 0.0001:
		return "<0.1ms"
	case seconds < 0.01:
		return fmt.Sprintf("%.1fms", 1000*seconds)
	case seconds < 1:
		return fmt.Sprintf("%.0fms", 1000*seconds)
	}
	return fmt.Sprintf("%.1fs", seconds)
}

func age(d time.Duration) string {
	switch {
	case d < 2*time.Minute:
		return fmt.Sprintf("%.0fs", max(d, 0).Seconds())
	case d < 2*time.Hour:
		return fmt.Sprintf("%.0fm", d.Minutes())
	case d < 48*time.Hour:
		return fmt.Sprintf("%.0fh", d.Hours())
	}
	return fmt.Sprintf("%.0fd", d.Hours()/24)
}

// withoutDot returns a name as people write it.
func withoutDot(name string) string {
	if name == "." {
		return name
	}
	return strings.TrimSuffix(name, ".")
}

// sentence gives a clause its capital and its full stop.
func sentence(clause string) string {
	if clause == "" {
		return ""
	}
	if clause = strings.ToUpper(clause[:1]) + clause[1:]; strings.HasSuffix(clause, "?") {
		return clause
	}
	return strings.TrimSuffix(clause, ".") + "."
}
