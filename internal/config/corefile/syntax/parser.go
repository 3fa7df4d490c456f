// Package syntax reads the grammar of a Corefile, and gives each directive the means to read its own line.
//
// The grammar is CoreDNS's, slips included: a file that CoreDNS runs gets at most a warning. Every error has its file and line.
// [Budgets] bound the time and memory of a reading.
package syntax

import (
	"fmt"
	"path/filepath"
	"slices"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/config/machine"
)

// Environment is all that a Corefile's meaning depends on, beside its text.
type Environment struct {
	Machine   machine.Machine
	LookupEnv func(string) (string, bool)
	// SpareMemory is what the memory limit leaves. The limits on a Corefile follow it.
	SpareMemory int64
	// Port is that of the server blocks that name none.
	Port uint16
	// SourceOverride says why the kubernetes directive's own way to the API server does not count, if a flag has another.
	SourceOverride string
	// IsAgent is set where the file runs on every node.
	IsAgent bool
	// Thorough goes on after an error, and reads hosts and zone files too. A server reads those as it applies the Config, and not at each look for a change.
	Thorough bool
}

// Parser holds what one reading of a Corefile gathers. It reads files, and changes nothing outside itself.
type Parser struct {
	Environment
	Config  *config.Config
	Budgets Budgets
	// NotChecked lists what this machine lacks, and Capitals is the first name that CoreDNS would not know for its case.
	NotChecked []string
	Capitals   *Statement
	// DataFiles has the memory that each hosts or zone file takes in a server, if the reading is Thorough.
	DataFiles map[string]int64

	isDirective func(name string) bool
	snippets    map[string]*Statement
	recovered   []error  // see Recover
	importing   []string // the files and snippets being read, the outermost first
}

// NewParser returns a Parser with an empty Config.
func NewParser(env Environment, isDirective func(name string) bool) *Parser {
	return &Parser{
		Environment: env, Config: &config.Config{}, Budgets: newBudgets(env.SpareMemory), DataFiles: map[string]int64{},
		isDirective: isDirective, snippets: map[string]*Statement{},
	}
}

// Parse returns the server blocks of a file, with all imports in place.
func (p *Parser) Parse(file string, content []byte) ([]*Statement, error) {
	list, err := p.parse(file, content)
	if err != nil {
		return nil, err
	}
	return p.within(filepath.Clean(file), list, p.serverBlocks)
}

// WarnAt reports a setting that is accepted, but does not do what it says.
func (p *Parser) WarnAt(at Position, format string, args ...any) {
	p.Config.Warnings = appendRemark(p.Config.Warnings, at, fmt.Sprintf(format, args...))
}

// Unchecked records something that this machine lacks, for muster check.
func (p *Parser) Unchecked(at Position, format string, args ...any) {
	p.NotChecked = appendRemark(p.NotChecked, at, fmt.Sprintf(format, args...))
}

// appendRemark leaves out repeats, which a snippet makes, and says once that the list is full.
func appendRemark(list []string, at Position, text string) []string {
	switch text = at.String() + ": " + text; {
	case len(list) > config.MaxWarnings || slices.Contains(list, text):
		return list
	case len(list) == config.MaxWarnings:
		return append(list, fmt.Sprintf("%s: there are more from here on, beyond the %d shown", at, config.MaxWarnings))
	}
	return append(list, text)
}

// WarnUnset reports the variables of a statement that are not set.
func (p *Parser) WarnUnset(s *Statement) {
	for _, name := range s.Unset {
		p.WarnAt(s.At, "the variable %q is not set, and is taken as empty", name)
	}
}
