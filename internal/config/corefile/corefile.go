// Package corefile turns a Corefile into a config.Config.
//
// Its grammar is in package syntax. The directives that see queries are under server/directive, and those that set up the process are here.
package corefile

import (
	"cmp"
	"crypto/sha512"
	"encoding/hex"
	"fmt"
	"io"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/config/corefile/syntax"
)

// File is a Corefile that has loaded.
type File struct {
	parser *syntax.Parser
	blocks []*serverBlock
}

// serverBlock is one block of the file, and the config.Block that it has become for each of its zones.
type serverBlock struct {
	*syntax.ServerBlock
	copies []*config.Block
}

// Load reads a Corefile, and the files that it imports or names. It changes nothing outside itself.
// If the reading is Thorough, its error joins all that it finds.
func Load(name string, content []byte, env syntax.Environment) (*File, error) {
	f := &File{parser: syntax.NewParser(env, isDirective)}
	if err := f.parser.Errors(f.read(name, content)); err != nil {
		return nil, err
	}
	return f, nil
}

func (f *File) read(name string, content []byte) error {
	start := syntax.Position{File: name, Line: 1}
	blocks, err := f.parser.Parse(name, content)
	if err != nil {
		return err
	}
	if len(blocks) == 0 { // CoreDNS would answer no name, and a file that is being written is empty too
		return start.Errorf("there is no server block: write one, such as .:53 { ... }")
	}
	for _, block := range blocks {
		if err := f.parser.Recover(f.addServerBlock(block)); err != nil {
			return err
		}
	}
	if err := cmp.Or(f.checkAddresses(), f.checkSources()); err != nil {
		return err
	}
	f.shareTimeouts()
	f.parser.NoteMemory(start)

	hash := sha512.New()
	writeStatements(hash, blocks)
	f.parser.Config.Digest = hex.EncodeToString(hash.Sum(nil))
	return nil
}

// Config returns what the file says.
func (f *File) Config() *config.Config { return f.parser.Config }

// NotChecked lists the files and interfaces that this machine lacks.
func (f *File) NotChecked() []string { return f.parser.NotChecked }

// writeStatements writes what some statements say, without their layout and comments.
func writeStatements(w io.Writer, list []*syntax.Statement) {
	for _, s := range list {
		fmt.Fprintf(w, "%d %q{", s.At.Line, s.Words) // as in CoreDNS, a new comment line is enough to force a reload
		writeStatements(w, s.Body)
		fmt.Fprint(w, "}")
	}
}
