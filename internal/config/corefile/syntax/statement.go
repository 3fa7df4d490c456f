package syntax

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Statement is one line's words, and what stands in the braces after them: a
// server block, a directive or an option.
type Statement struct {
	At     Position
	Words  []string // at least one
	Unset  []string // the variables in them that have no value
	Braced bool
	Body   []*Statement
	// Stray marks a } outside all braces.
	Stray bool
}

// Name returns the first word, in lower case.
func (s *Statement) Name() string { return strings.ToLower(s.Words[0]) }

// Args returns the words after the first.
func (s *Statement) Args() []string { return s.Words[1:] }

// Blame gives an error this statement's place, unless it has a place already.
func (s *Statement) Blame(label string, err error) error {
	if _, placed := errors.AsType[*placedError](err); placed || err == nil {
		return err
	}
	if len(s.Unset) > 0 {
		err = fmt.Errorf("%w (the variable %q is not set)", err, s.Unset[0])
	}
	return s.At.Errorf("%s: %w", label, err)
}

// parse reads one file, leaving its imports as they are.
func (p *Parser) parse(file string, content []byte) ([]*Statement, error) {
	x, err := newLexer(file, content)
	if err != nil {
		return nil, err
	}
	if err := p.Budgets.bytes.Spend(len(content)); err != nil {
		return nil, err
	}
	return p.parseBody(x, nil, 0)
}

// parseBody reads statements up to the brace that closes owner, or to the end of the file.
func (p *Parser) parseBody(x *lexer, owner *Statement, depth int) ([]*Statement, error) {
	var list []*Statement
	var last *Statement
	inLine, afterBrace := false, false
	for {
		t, err := x.next()
		if err != nil {
			return nil, err
		}
		if t.cutShort {
			p.WarnAt(t.at, "the # after %q hides only the rest of that word, as in CoreDNS, and the words after it count: for a comment, put a space before it", t.text)
		}
		switch t.kind {
		case wordToken:
			afterBrace = false
			if !inLine {
				last, inLine = &Statement{At: t.at}, true
				list = append(list, last)
			}
			if err := p.addWord(last, t); err != nil {
				return nil, err
			}
		case newlineToken:
			// A comma continues a list of server keys.
			inLine = inLine && depth == 0 && strings.HasSuffix(last.Words[len(last.Words)-1], ",")
		case openToken:
			if depth == 0 && (last == nil || last.Braced) {
				last = &Statement{At: t.at, Words: []string{""}} // a block with no zone
				list = append(list, last)
			}
			if last == nil || last.Braced {
				return nil, t.at.Errorf("this { belongs to nothing: put a zone or a directive before it")
			} else if depth == maxBraceDepth {
				return nil, t.at.Errorf("braces nest deeper than the limit of %d", maxBraceDepth)
			}
			if last.Body, err = p.parseBody(x, last, depth+1); err != nil {
				return nil, err
			}
			last.Braced, inLine, afterBrace = true, false, true
		case closeToken:
			if owner != nil {
				return list, nil
			}
			if err := p.Budgets.words.Spend(1); err != nil {
				return nil, t.at.Errorf("%w", err)
			}
			list, last, inLine = append(list, &Statement{At: t.at, Words: []string{"}"}, Stray: true}), nil, false
		case endToken:
			const unclosed = "the { after %q is never closed: add a }, with white space before it"
			if depth == 1 && afterBrace { // CoreDNS takes a file's last } for the block's too
				p.WarnAt(owner.At, unclosed, owner.Words[0])
			} else if owner != nil {
				return nil, owner.At.Errorf(unclosed, owner.Words[0])
			}
			return list, nil
		}
	}
}

func (p *Parser) addWord(s *Statement, t token) error {
	word, unset, err := substitute(t, p.LookupEnv)
	if err != nil {
		return err
	}
	if err := p.Budgets.bytes.Spend(max(0, len(word)-len(t.text))); err != nil {
		return t.at.Errorf("%w", err)
	}
	if err := p.Budgets.words.Spend(1); err != nil {
		return t.at.Errorf("%w", err)
	}
	s.Words, s.Unset = append(s.Words, word), append(s.Unset, unset...)
	return nil
}

// serverBlocks returns the blocks among a file's statements, with all imports in place.
func (p *Parser) serverBlocks(list []*Statement) (blocks []*Statement, err error) {
	for len(list) > 0 {
		s := list[0]
		list = list[1:]
		name, isSnippet := snippetName(s)
		switch {
		case s.Name() == "import":
			imported, err := p.importInto(s, p.serverBlocks)
			if err := p.Recover(err); err != nil {
				return nil, err
			}
			blocks = append(blocks, imported...)
		case isSnippet && !s.Braced:
			return nil, s.At.Errorf("the snippet %q needs its lines in braces", name)
		case isSnippet && p.snippets[name] != nil:
			return nil, s.At.Errorf("the snippet %q is defined at %s already: rename one", name, p.snippets[name].At)
		case isSnippet:
			p.snippets[name] = s
		default:
			block := *s
			if !s.Braced {
				if block.Body, list, err = p.bodyWithoutBraces(s, list); err != nil {
					return nil, err
				}
			}
			if strings.Join(s.Words, "") == "" {
				p.WarnUnset(s)
				p.WarnAt(s.At, "the block names no zone, and is left out, as in CoreDNS: write one, such as .:53")
				continue
			}
			if block.Body, err = p.expand(block.Body); err != nil {
				return nil, err
			}
			if !s.Stray || len(block.Body) > 0 {
				blocks = append(blocks, &block)
			}
		}
	}
	return blocks, nil
}

const (
	strayBrace = "this } closes nothing: remove it, or see that each { has white space on both sides"
	// OutsideBlock is the format of the error for a directive that is taken for a block's key.
	OutsideBlock = "%s stands outside any server block: move it inside one, such as .:53 { ... }"
)

// bodyWithoutBraces splits what follows a block's key at the next }. CoreDNS takes any line
// for a key, so it runs with a directive or a } that stands after the last block.
func (p *Parser) bodyWithoutBraces(key *Statement, list []*Statement) (body, rest []*Statement, err error) {
	if end := slices.IndexFunc(list, func(s *Statement) bool { return s.Stray }); end >= 0 {
		list, rest = list[:end], list[end+1:]
	}
	switch {
	case key.Stray && len(list) > 0 && !p.isDirective(list[0].Name()) && list[0].Name() != "import":
		return nil, nil, key.At.Errorf(strayBrace)
	case key.Stray:
		p.WarnAt(key.At, strayBrace)
	case p.isDirective(key.Name()):
		p.WarnAt(key.At, OutsideBlock+". As in CoreDNS, its words are taken for zones", key.Name())
	case len(list) == 0:
		p.WarnAt(key.At, "%q is taken for a zone with no directives, which answers nothing: remove the line, or move it into a block", key.Words[0])
	}
	return list, rest, nil
}

func snippetName(s *Statement) (string, bool) {
	name, opens := strings.CutPrefix(s.Words[0], "(")
	name, closes := strings.CutSuffix(name, ")")
	return name, opens && closes && len(s.Words) == 1
}
