// Command generate-reference writes the manual's pages on flags, CRDs and chart values from their sources.
// It runs in the repository's root. What it writes is committed, and a test notices a stale page.
package main

import (
	"fmt"
	"log"
	"os"
	"strings"
)

var pages = map[string]func(*page) error{
	"docs/reference/flags.md":        writeFlags,
	"docs/reference/crds.md":         writeCRDs,
	"docs/reference/chart-values.md": writeChartValues,
}

func main() {
	for path, write := range pages {
		var p page
		if err := write(&p); err != nil {
			log.Fatalf("%s: %v", path, err)
		}
		if err := os.WriteFile(path, []byte(p.String()), 0o644); err != nil {
			log.Fatal(err)
		}
	}
}

// page is Markdown.
type page struct{ strings.Builder }

func (p *page) title(title, source, introduction string) {
	fmt.Fprintf(p, "# %s\n\n<!-- make generate writes this page from %s. Edit the source. -->\n\n%s\n", title, source, introduction)
}

func (p *page) table(columns ...string) {
	p.WriteString("\n")
	p.row(columns...)
	p.WriteString(strings.Repeat("|---", len(columns)) + "|\n")
}

func (p *page) row(cells ...string) {
	for _, cell := range cells {
		p.WriteString("| " + strings.ReplaceAll(oneLine(cell), "|", `\|`) + " ")
	}
	p.WriteString("|\n")
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

func code(text string) string { return "`" + text + "`" }
