package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// statement is one line's words, and what stands in the braces after them: a
// server block, a directive or an option.
type statement struct {
	at     position
	words  []string // at least one
	unset  []string // the variables in them that have no value
	braced bool
	body   []*statement
	// stray marks a } outside all braces.
	stray bool
}

func (s *statement) name() string   { return strings.ToLower(s.words[0]) }
func (s *statement) args() []string { return s.words[1:] }

// isLoneDirective reports whether what is taken for a block's key was meant as a directive.
func (s *statement) isLoneDirective() bool { return !s.braced && isDirective(s.name()) }

// blame gives an error this statement's place, unless it has a place already.
func (s *statement) blame(label string, err error) error {
	if _, placed := errors.AsType[*placedError](err); placed || err == nil {
		return err
	}
	if len(s.unset) > 0 {
		err = fmt.Errorf("%w (the variable %q is not set)", err, s.unset[0])
	}
	return s.at.errorf("%s: %w", label, err)
}

// parse reads one file, leaving its imports as they are.
func (l *loader) parse(file string, content []byte) ([]*statement, error) {
	x, err := newLexer(file, content)
	if err != nil {
		return nil, err
	}
	if err := l.budgets.bytes.spend(len(content)); err != nil {
		return nil, err
	}
	return l.parseBody(x, nil, 0)
}

// parseBody reads statements up to the brace that closes owner, or to the end of the file.
func (l *loader) parseBody(x *lexer, owner *statement, depth int) ([]*statement, error) {
	var list []*statement
	var last *statement
	inLine, afterBrace := false, false
	for {
		t, err := x.next()
		if err != nil {
			return nil, err
		}
		if t.cutShort {
			l.warnAt(t.at, "the # after %q hides only the rest of that word, as in CoreDNS, and the words after it count: for a comment, put a space before it", t.text)
		}
		switch t.kind {
		case wordToken:
			afterBrace = false
			if !inLine {
				last, inLine = &statement{at: t.at}, true
				list = append(list, last)
			}
			if err := l.addWord(last, t); err != nil {
				return nil, err
			}
		case newlineToken:
			// A comma continues a list of server keys.
			inLine = inLine && depth == 0 && strings.HasSuffix(last.words[len(last.words)-1], ",")
		case openToken:
			if depth == 0 && (last == nil || last.braced) {
				last = &statement{at: t.at, words: []string{""}} // a block with no zone
				list = append(list, last)
			}
			if last == nil || last.braced {
				return nil, t.at.errorf("this { belongs to nothing: put a zone or a directive before it")
			} else if depth == maxBraceDepth {
				return nil, t.at.errorf("braces nest deeper than the limit of %d", maxBraceDepth)
			}
			if last.body, err = l.parseBody(x, last, depth+1); err != nil {
				return nil, err
			}
			last.braced, inLine, afterBrace = true, false, true
		case closeToken:
			if owner != nil {
				return list, nil
			}
			if err := l.budgets.words.spend(1); err != nil {
				return nil, t.at.errorf("%w", err)
			}
			list, last, inLine = append(list, &statement{at: t.at, words: []string{"}"}, stray: true}), nil, false
		case endToken:
			const unclosed = "the { after %q is never closed: add a }, with white space before it"
			if depth == 1 && afterBrace { // CoreDNS takes a file's last } for the block's too
				l.warnAt(owner.at, unclosed, owner.words[0])
			} else if owner != nil {
				return nil, owner.at.errorf(unclosed, owner.words[0])
			}
			return list, nil
		}
	}
}

func (l *loader) addWord(s *statement, t token) error {
	word, unset, err := substitute(t, l.flags.lookupEnv)
	if err != nil {
		return err
	}
	if err := l.budgets.bytes.spend(max(0, len(word)-len(t.text))); err != nil {
		return t.at.errorf("%w", err)
	}
	if err := l.budgets.words.spend(1); err != nil {
		return t.at.errorf("%w", err)
	}
	s.words, s.unset = append(s.words, word), append(s.unset, unset...)
	return nil
}

// serverBlocks returns the blocks among a file's statements, with all imports in place.
func (l *loader) serverBlocks(list []*statement) (blocks []*statement, err error) {
	for len(list) > 0 {
		s := list[0]
		list = list[1:]
		name, isSnippet := snippetName(s)
		switch {
		case s.name() == "import":
			imported, err := l.importInto(s, l.serverBlocks)
			if err != nil {
				return nil, err
			}
			blocks = append(blocks, imported...)
		case isSnippet && !s.braced:
			return nil, s.at.errorf("the snippet %q needs its lines in braces", name)
		case isSnippet && l.snippets[name] != nil:
			return nil, s.at.errorf("the snippet %q is defined at %s already: rename one", name, l.snippets[name].at)
		case isSnippet:
			l.snippets[name] = s
		default:
			block := *s
			if !s.braced {
				if block.body, list, err = l.bodyWithoutBraces(s, list); err != nil {
					return nil, err
				}
			}
			if strings.Join(s.words, "") == "" {
				l.warnUnset(s)
				l.warnAt(s.at, "the block names no zone, and is left out, as in CoreDNS: write one, such as .:53")
				continue
			}
			if block.body, err = l.expand(block.body); err != nil {
				return nil, err
			}
			if !s.stray || len(block.body) > 0 {
				blocks = append(blocks, &block)
			}
		}
	}
	return blocks, nil
}

const (
	strayBrace   = "this } closes nothing: remove it, or see that each { has white space on both sides"
	outsideBlock = "%s stands outside any server block: move it inside one, such as .:53 { ... }"
)

// bodyWithoutBraces splits what follows a block's key at the next }. CoreDNS takes any line
// for a key, so it runs with a directive or a } that stands after the last block.
func (l *loader) bodyWithoutBraces(key *statement, list []*statement) (body, rest []*statement, err error) {
	if end := slices.IndexFunc(list, func(s *statement) bool { return s.stray }); end >= 0 {
		list, rest = list[:end], list[end+1:]
	}
	switch {
	case key.stray && len(list) > 0 && !isDirective(list[0].name()) && list[0].name() != "import":
		return nil, nil, key.at.errorf(strayBrace)
	case key.stray:
		l.warnAt(key.at, strayBrace)
	case isDirective(key.name()):
		l.warnAt(key.at, outsideBlock+". As in CoreDNS, its words are taken for zones", key.name())
	case len(list) == 0:
		l.warnAt(key.at, "%q is taken for a zone with no directives, which answers nothing: remove the line, or move it into a block", key.words[0])
	}
	return list, rest, nil
}

func snippetName(s *statement) (string, bool) {
	name, opens := strings.CutPrefix(s.words[0], "(")
	name, closes := strings.CutSuffix(name, ")")
	return name, opens && closes && len(s.words) == 1
}
