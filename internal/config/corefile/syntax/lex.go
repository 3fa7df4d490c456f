package syntax

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"musterdns.io/muster/internal/userfile"
)

// Position is a place in a Corefile, or in a file that it imports.
type Position struct {
	File string
	Line int
}

func (p Position) String() string { return fmt.Sprintf("%s:%d", p.File, p.Line) }

// Errorf returns an error that has this place.
func (p Position) Errorf(format string, args ...any) error {
	return &placedError{p, fmt.Errorf(format, args...)}
}

// placedError is an error that says where it is.
type placedError struct {
	at    Position
	cause error
}

func (e *placedError) Error() string { return e.at.String() + ": " + e.cause.Error() }
func (e *placedError) Unwrap() error { return e.cause }

type tokenKind uint8

const (
	wordToken tokenKind = iota
	openToken
	closeToken
	newlineToken
	endToken
)

type token struct {
	kind tokenKind
	text string
	at   Position
	// cutShort marks a word with a # inside it, and more words on its line.
	cutShort bool
}

// lexer splits a file into words, braces and line ends.
type lexer struct {
	rest string
	at   Position
}

func newLexer(file string, content []byte) (*lexer, error) {
	x := &lexer{at: Position{file, 1}}
	x.rest = strings.ToValidUTF8(string(userfile.Decode(content)), "\ufffd")
	if before, _, found := strings.Cut(x.rest, "\x00"); found {
		x.at.Line += strings.Count(before, "\n")
		return nil, x.at.Errorf("this is not text, since it has a NUL byte: save the file as UTF-8")
	}
	return x, nil
}

// skipBlanks stops at the end of the line.
func (x *lexer) skipBlanks() {
	x.rest = strings.TrimLeftFunc(x.rest, func(c rune) bool { return c != '\n' && unicode.IsSpace(c) })
}

func (x *lexer) next() (token, error) {
	x.skipBlanks()
	if strings.HasPrefix(x.rest, "#") {
		x.cut(func(c rune) bool { return c == '\n' })
	}
	t := token{at: x.at}
	switch {
	case x.rest == "":
		t.kind = endToken
	case x.rest[0] == '\n':
		t.kind, x.rest = newlineToken, x.rest[1:]
		x.at.Line++
	case x.rest[0] == '"':
		var closed bool
		t.text, closed = x.quoted()
		if !closed {
			return t, t.at.Errorf(`the quote that opens here is never closed: add a "`)
		}
	default:
		switch t.text = x.cut(func(c rune) bool { return c == '#' || unicode.IsSpace(c) }); t.text {
		case "{":
			t.kind = openToken
		case "}":
			t.kind = closeToken
		}
		// CoreDNS's lexer forgets the comment once it has a word to return.
		if x.cut(unicode.IsSpace) != "" {
			x.skipBlanks()
			t.cutShort = x.rest != "" && x.rest[0] != '\n' && x.rest[0] != '#'
		}
	}
	if len(t.text) > MaxWord {
		return t, t.at.Errorf("a word has %d bytes, and may have %d", len(t.text), MaxWord)
	}
	return t, nil
}

// cut takes the text before the first character that ends it.
func (x *lexer) cut(ends func(rune) bool) (text string) {
	end := strings.IndexFunc(x.rest, ends)
	if end < 0 {
		end = len(x.rest)
	}
	text, x.rest = x.rest[:end], x.rest[end:]
	return text
}

// quoted takes a word in quotes. Only \" is an escape: regular expressions need their other backslashes.
func (x *lexer) quoted() (text string, closed bool) {
	var word strings.Builder
	for i := 1; i < len(x.rest); i++ {
		switch c := x.rest[i]; {
		case c == '"':
			x.at.Line += strings.Count(x.rest[:i], "\n")
			x.rest = x.rest[i+1:]
			return word.String(), true
		case c == '\\' && i+1 < len(x.rest):
			i++
			if x.rest[i] != '"' {
				word.WriteByte(c)
			}
		}
		word.WriteByte(x.rest[i])
	}
	return "", false
}

var variable = regexp.MustCompile(`\{\$[^{}]+\}|\{%[^{}%]+%\}`)

// substitute replaces each {$NAME} and {%NAME%} in a word, once, and returns the names that are not set.
func substitute(t token, lookupEnv func(string) (string, bool)) (word string, unset []string, err error) {
	if !strings.Contains(t.text, "{") {
		return t.text, nil, nil
	}
	size := len(t.text)
	word = variable.ReplaceAllStringFunc(t.text, func(reference string) string {
		name := strings.TrimSuffix(reference[2:len(reference)-1], "%")
		value, ok := lookupEnv(name)
		if !ok {
			unset = append(unset, name)
		}
		size += len(value) - len(reference)
		if size > MaxWord {
			err = t.at.Errorf("with its variables filled in, a word has more than the limit of %d bytes", MaxWord)
			return ""
		}
		return value
	})
	return word, unset, err
}
