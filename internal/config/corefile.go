package config

import (
	"crypto/sha512"
	"encoding/hex"
	"fmt"
	"io"
	"path/filepath"
	"slices"
)

// loader turns one reading of a Corefile into a Config. It reads files, and changes nothing outside itself.
type loader struct {
	flags   *Flags
	machine machine
	// thorough reads hosts and zone files too. A server does that as it applies the Config, and not at each look for a change.
	thorough bool
	budgets  budgets

	snippets  map[string]*statement
	importing []string // the files and snippets being read, the outermost first

	config *Config
	served []*serverBlock
	// notChecked lists what this machine lacks, and capitals is the first name that CoreDNS would not know for its case.
	notChecked []string
	capitals   *statement
	// tried holds the hosts and zone files that have been read, and recordBytes is what they take in a server.
	tried       map[string]bool
	recordBytes int64
}

func newLoader(f *Flags, m machine) *loader {
	return &loader{flags: f, machine: m, budgets: newBudgets(), snippets: map[string]*statement{}, tried: map[string]bool{}, config: &Config{}}
}

func (l *loader) load(file string, content []byte) (*Config, error) {
	list, err := l.parse(file, content)
	if err != nil {
		return nil, err
	}
	blocks, err := l.within(filepath.Clean(file), list, l.serverBlocks)
	if err != nil {
		return nil, err
	}
	if len(blocks) == 0 { // CoreDNS would answer no name, and a file that is being written is empty too
		return nil, position{file, 1}.errorf("there is no server block: write one, such as .:53 { ... }")
	}
	for _, block := range blocks {
		if err := l.addServerBlock(block); err != nil {
			return nil, err
		}
	}
	if err := l.checkAddresses(); err != nil {
		return nil, err
	}
	if err := l.checkSources(); err != nil {
		return nil, err
	}
	l.shareTimeouts()
	l.noteMemory(position{file, 1})

	hash := sha512.New()
	writeStatements(hash, blocks)
	l.config.Digest = hex.EncodeToString(hash.Sum(nil))
	return l.config, nil
}

// writeStatements writes what some statements say, without their layout and comments.
func writeStatements(w io.Writer, list []*statement) {
	for _, s := range list {
		fmt.Fprintf(w, "%d %q{", s.at.line, s.words) // as in CoreDNS, a new comment line is enough to force a reload
		writeStatements(w, s.body)
		fmt.Fprint(w, "}")
	}
}

// warnAt reports a setting that is accepted, but does not do what it says.
func (l *loader) warnAt(at position, format string, args ...any) {
	l.config.Warnings = appendRemark(l.config.Warnings, at, fmt.Sprintf(format, args...))
}

// unchecked records something that this machine lacks, for muster check.
func (l *loader) unchecked(at position, format string, args ...any) {
	l.notChecked = appendRemark(l.notChecked, at, fmt.Sprintf(format, args...))
}

// appendRemark leaves out repeats, which a snippet makes, and says once that the list is full.
func appendRemark(list []string, at position, text string) []string {
	switch text = at.String() + ": " + text; {
	case len(list) > maxWarnings || slices.Contains(list, text):
		return list
	case len(list) == maxWarnings:
		return append(list, fmt.Sprintf("%s: there are more from here on, beyond the %d shown", at, maxWarnings))
	}
	return append(list, text)
}

func (l *loader) warnUnset(s *statement) {
	for _, name := range s.unset {
		l.warnAt(s.at, "the variable %q is not set, and is taken as empty", name)
	}
}

// appendNew appends the items that a list lacks.
func appendNew[T comparable](list []T, items ...T) []T {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}
