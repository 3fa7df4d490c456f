// Package view is the directive that has a server block take only the queries for which some expressions hold.
//
// The language is a part of expr-lang/expr's. That library's lexer and table of operators are used, and not its parser:
// that imports its built-in functions, which call methods by name, and so make the linker keep 5 MB of methods.
// An expression is compiled to closures, which allocate nothing.
package view

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/config/corefile/syntax"
	"musterdns.io/muster/server/resolver"
)

// Settings are those of the directive.
type Settings struct {
	name        string
	expressions []expression
	readsPod    bool
}

type expression struct {
	text  string
	holds condition
}

// Directive returns the directive's name.
func (*Settings) Directive() string { return "view" }

// Syntax reads the directive.
var Syntax = syntax.Directive{
	Form: "view NAME", Repeat: syntax.Once, Parse: parseLine,
	Differences: syntax.Always("Agents answer only if their Corefile has the replicas' views."),
}

func parseLine(b *syntax.ServerBlock, args []string) error {
	s := &Settings{name: args[0]}
	if !utf8.ValidString(s.name) {
		return errors.New("the name must be UTF-8, since it is a label of metrics")
	}
	b.Block.View, b.Block.HasView = s.name, true
	b.Block.Set(s)
	before := len(b.LabelUses)
	err := b.Options(syntax.Options{"expr EXPRESSION...": func(words []string) error {
		text := strings.Join(words, " ")
		holds, err := compile(b, text)
		s.expressions = append(s.expressions, expression{text, holds})
		return err
	}})
	for _, use := range b.LabelUses[before:] {
		s.readsPod = s.readsPod || use.OfClient()
	}
	return err
}

// Install gives a block its view, if it has one.
func Install(b *resolver.Builder) error {
	if s, ok := config.Find[*Settings](b.Block); ok {
		b.SetView(s)
	}
	return nil
}

// ReadsClientPod reports whether an expression has a label of the client's Pod.
func (s *Settings) ReadsClientPod() bool { return s.readsPod }

// Takes reports whether all expressions are true. One that fails is not.
func (s *Settings) Takes(q *resolver.Question) bool {
	for i := range s.expressions {
		e := &s.expressions[i]
		q.Request.Scratch = q.Request.Scratch[:0]
		if holds, ok := e.holds(q); !holds || !ok {
			q.Request.Note(func() string {
				outcome := "is false"
				if !ok {
					outcome = "fails"
				}
				return fmt.Sprintf("the view %s does not take the query: %.200s %s", s.name, e.text, outcome)
			})
			return false
		}
	}
	return true
}
