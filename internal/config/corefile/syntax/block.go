package syntax

import (
	"errors"
	"fmt"
	"net/netip"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/wire"
)

// Directive is how one directive is read.
type Directive struct {
	Form   Form
	Repeat Repetition
	// Parse reads one line, which has the right number of arguments.
	Parse func(b *ServerBlock, args []string) error

	// The rest is optional.

	// Finish settles what depends on other directives, once a block that has this one has been read.
	Finish func(b *ServerBlock) error
	// Risks and Differences list, for muster check, how Muster will depart from CoreDNS because of what this block says.
	// With a risk, something that works today can stop working or get another answer. What depends only on names is for muster diff to find.
	Risks, Differences func(b *ServerBlock) []string
	// TakesSurplus lists the options after whose arguments CoreDNS lets more words stand.
	TakesSurplus []string
}

// Repetition is what a second line of a directive does to a block, as in CoreDNS.
type Repetition uint8

// The kinds of Repetition.
const (
	Once Repetition = iota // it is an error
	Adds
	FirstCounts
	LastCounts
)

// Always is for the [Directive.Differences] that hold whatever the block says.
func Always(texts ...string) func(*ServerBlock) []string {
	return func(*ServerBlock) []string { return texts }
}

// Notes collects the differences that apply.
type Notes []string

// Add adds a difference, if it applies.
func (n *Notes) Add(applies bool, format string, args ...any) {
	if applies {
		*n = append(*n, fmt.Sprintf(format, args...))
	}
}

// Advice for what Muster does not support.
const (
	Delegate    = "run it in a CoreDNS of its own, and forward those names there"
	NoTransfers = "write a transfer directive in the block, as CoreDNS has required since 1.8"
)

// ErrNoOptions is for a directive that means nothing without any.
var ErrNoOptions = errors.New("it needs at least one option, in braces")

// ServerBlock is one block of a Corefile while it is read.
type ServerBlock struct {
	*Parser
	Head  *Statement
	Zones []wire.Name
	// Block is what the directives fill in. Each of the Zones gets a copy.
	Block *config.Block
	// Addrs are those of bind. BoundElsewhere means that they lack those of an interface on another machine.
	Addrs          []netip.Addr
	BoundElsewhere bool
	// Root is the folder of the root directive.
	Root string
	// Uses has the place of each directive, and of each option as "directive option".
	Uses map[string]Position
	// LabelUses are the metadata labels that its lines read.
	LabelUses []LabelUse

	// Line is the directive in hand, and At is the place of it or of the option in hand.
	Line      *Statement
	At        Position
	label     string
	directive *Directive
}

// Has reports whether the block has a directive, or an option as "directive option".
func (b *ServerBlock) Has(label string) bool {
	_, ok := b.Uses[label]
	return ok
}

// Begin takes a line in hand.
func (b *ServerBlock) Begin(line *Statement) error {
	b.Line, b.At, b.label = line, line.At, line.Name()
	b.WarnUnset(line)
	return line.Blame("server block", b.Budgets.Directives.Spend(1))
}

// Apply reads the line in hand as a directive.
func (b *ServerBlock) Apply(d *Directive) error {
	s, name := b.Line, b.label
	b.directive = d
	if s.Words[0] != name && b.Capitals == nil {
		b.Capitals = s
	}
	switch first, again := b.Uses[name]; {
	case !again:
		b.Uses[name], b.Block.Features = s.At, append(b.Block.Features, name)
	case d.Repeat == Once:
		return s.Blame(name, fmt.Errorf("a block may have it once, and this one has it at %s too: merge the two", first))
	case d.Repeat == FirstCounts:
		return b.NoEffect(fmt.Sprintf("the block has it at %s too, and the first counts", first))(nil)
	case d.Repeat == LastCounts:
		b.Warn("the block has it at %s too, and the last counts", first)
	}
	if err := d.Form.Check(s.Args()); err != nil {
		return s.Blame(name, err)
	}
	return s.Blame(name, d.Parse(b, s.Args()))
}
