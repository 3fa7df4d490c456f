package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"musterdns.io/muster/internal/userfile"
)

// expand returns a copy of some statements with all imports in place.
func (l *loader) expand(list []*statement) (expanded []*statement, err error) {
	for _, s := range list {
		if s.stray {
			return nil, s.at.errorf(strayBrace)
		}
		if s.name() == "import" {
			imported, err := l.importInto(s, l.expand)
			if err != nil {
				return nil, err
			}
			expanded = append(expanded, imported...)
			continue
		}
		clone := *s
		if clone.body, err = l.expand(s.body); err != nil {
			return nil, err
		}
		expanded = append(expanded, &clone)
	}
	return expanded, nil
}

// importInto reads what an import names, and passes the statements of each file or snippet through use.
func (l *loader) importInto(s *statement, use func([]*statement) ([]*statement, error)) (all []*statement, err error) {
	defer func() { err = s.blame("import", err) }()
	if len(s.words) != 2 || s.words[1] == "" || s.braced {
		return nil, errors.New("it takes one word: a snippet's name, a file, or a pattern such as custom/*.server")
	}
	l.warnUnset(s)
	if err := l.budgets.imports.spend(1); err != nil {
		return nil, err
	}
	if snippet := l.snippets[s.words[1]]; snippet != nil {
		if err := l.spendOn(snippet.body); err != nil {
			return nil, err
		}
		return l.within(snippet.words[0], snippet.body, use)
	}
	files, err := l.machine.imported(filepath.Dir(s.at.file), s.words[1])
	if err != nil {
		return nil, err
	}
	if len(files) == 0 { // as k3s and AKS ship it, so it is no warning
		l.unchecked(s.at, "no file matches the import %q", s.words[1])
	}
	if err := l.budgets.imports.spend(max(0, len(files)-1)); err != nil {
		return nil, err
	}
	for _, file := range files {
		content, err := userfile.Read(file, maxCorefile())
		if err != nil {
			return nil, err
		}
		list, err := l.parse(file, content)
		if err != nil {
			return nil, err
		}
		if list, err = l.within(file, list, use); err != nil {
			return nil, err
		}
		all = append(all, list...)
	}
	return all, nil
}

// within runs use on the statements of one file or snippet, unless that is being read already.
func (l *loader) within(name string, list []*statement, use func([]*statement) ([]*statement, error)) ([]*statement, error) {
	if at := slices.Index(l.importing, name); at >= 0 {
		return nil, fmt.Errorf("these import each other without end: %s, then %s again", strings.Join(l.importing[at:], ", then "), name)
	}
	if len(l.importing) > maxImportNest {
		return nil, fmt.Errorf("imports nest deeper than the limit of %d", maxImportNest)
	}
	l.importing = append(l.importing, name)
	defer func() { l.importing = l.importing[:len(l.importing)-1] }()
	return use(list)
}

// spendOn counts one more use of a snippet's statements.
func (l *loader) spendOn(list []*statement) error {
	for _, s := range list {
		for _, word := range s.words {
			if err := l.budgets.bytes.spend(len(word) + 1); err != nil {
				return err
			}
		}
		if err := l.budgets.words.spend(len(s.words)); err != nil {
			return err
		}
		if err := l.spendOn(s.body); err != nil {
			return err
		}
	}
	return nil
}
