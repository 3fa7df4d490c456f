package inspect

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"musterdns.io/muster/internal/adminapi"
)

// TailPrinter writes queries to Out as a table, and all else to Notes.
type TailPrinter struct {
	Out, Notes io.Writer

	table table
	// dropped is said at most once a second, since a flood would fill the screen with it.
	dropped     uint64
	saidDropped time.Time
}

// Print writes some more lines.
func (p *TailPrinter) Print(lines []TailLine) {
	var rows [][]string
	var notes []string
	for _, line := range lines {
		p.dropped += line.Dropped
		if line.Note != "" {
			notes = append(notes, line.Note)
		}
		if q := line.Query; q != nil {
			client := q.Client.String()
			if q.Namespace != "" {
				client = q.Namespace + "/" + cmp.Or(q.Pod, client)
			}
			rows = append(rows, []string{q.Time.Local().Format(time.TimeOnly), client, withoutDot(q.Name), q.Type, q.Rcode, number(max(q.Count, 1)), took(q.Seconds), detail(q)})
		}
	}
	if len(rows) > 0 && p.table.widths == nil {
		rows = append([][]string{{"TIME", "CLIENT", "NAME", "TYPE", "RCODE", "COUNT", "TOOK", "DETAIL"}}, rows...)
	}
	p.table.print(p.Out, rows)
	for _, note := range notes {
		printLine(p.Notes, "%s", note)
	}
	if time.Since(p.saidDropped) >= time.Second {
		p.Flush()
	}
}

// Flush says how many queries were dropped since it last did.
func (p *TailPrinter) Flush() {
	if p.dropped > 0 {
		printLine(p.Notes, "%s came too fast to be shown. Narrow them down with -n, --pod, --name or --failed.", plural(p.dropped, "query", "queries"))
		p.dropped, p.saidDropped = 0, time.Now()
	}
}

// detail says what a query got and from where, or why it failed.
func detail(q *adminapi.Query) string {
	var parts []string
	switch {
	case q.Search:
		parts = append(parts, "search-list miss")
	case len(q.Records) > 0:
		records := strings.ReplaceAll(strings.Join(q.Records[:min(len(q.Records), maxNamed)], ", "), ", "+q.Type+" ", ", ")
		if more := q.Answers - min(len(q.Records), maxNamed); more > 0 {
			records += fmt.Sprintf(" and %d more", more)
		}
		parts = append(parts, strings.TrimPrefix(records, q.Type+" "))
	case q.Answers > 0:
		parts = append(parts, plural(q.Answers, "record", "records"))
	case q.Rcode == "NOERROR":
		parts = append(parts, "no record of this type")
	}
	if q.Cause != "" {
		parts = append(parts, q.Cause)
	}
	if q.Rule != "" {
		parts = append(parts, "by "+q.Rule)
	}
	switch {
	case strings.Contains(q.Cause, "cache") || q.Upstream != "" && strings.Contains(q.Cause, q.Upstream):
	case q.Upstream != "":
		parts = append(parts, "from "+q.Upstream)
	case q.Cache == "hit":
		parts = append(parts, "from the cache")
	case q.Cache == "stale":
		parts = append(parts, "from the cache, expired")
	case q.Source != "" && q.Source != "kubernetes" && q.Source != "policy" && q.Source != "forward":
		parts = append(parts, "from "+q.Source)
	}
	return strings.Join(parts, "; ")
}
