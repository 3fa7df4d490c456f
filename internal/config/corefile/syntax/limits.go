package syntax

import (
	"fmt"
	"regexp"
	resyntax "regexp/syntax"
	"slices"

	"musterdns.io/muster/internal/limit"
)

// Limits on a Corefile, which bound the time and memory of a reload. docs/reference/limits.md states them.
const (
	// MaxWord is CoreDNS's limit for a regular expression.
	MaxWord       = 10_000
	maxBraceDepth = 8
	maxImportNest = 16
)

// shares is how many times each budget is granted: once for each 32 MiB that the memory limit leaves.
func shares(spare int64) int { return int(min(spare/limit.LeastSpare, 256)) }

const bytesPerShare = 4 << 20

// MaxFile bounds a Corefile, or a file that it imports.
func MaxFile(spareMemory int64) int64 { return int64(shares(spareMemory)) * bytesPerShare }

// Budget is a limit on a total over the whole configuration.
type Budget struct {
	what                   string
	perShare, shares, used int
}

// Spend fails once the total is past the limit.
func (b *Budget) Spend(n int) error {
	b.used += n
	if b.used > b.perShare*b.shares {
		return fmt.Errorf("the configuration has more than the limit of %d %s, which follows from the memory limit of %d MiB: raise that",
			b.perShare*b.shares, b.what, limit.Memory()>>20)
	}
	return nil
}

// Budgets are all the limits on totals.
type Budgets struct {
	Directives, Zones, Routes      Budget
	bytes, words, imports, regexps Budget
}

func (b *Budgets) all() []Budget {
	return []Budget{b.bytes, b.words, b.imports, b.Directives, b.Zones, b.Routes, b.regexps}
}

func (b *Budgets) exhausted() bool {
	return slices.ContainsFunc(b.all(), func(each Budget) bool { return each.Peek(0) != nil })
}

func newBudgets(spare int64) Budgets {
	of := func(perShare int, what string) Budget {
		return Budget{what: what, perShare: perShare, shares: shares(spare)}
	}
	return Budgets{
		bytes:      of(bytesPerShare, "bytes, with its imports"),
		words:      of(250_000, "words, with its imports"),
		imports:    of(10_000, "imports"),
		Directives: of(20_000, "directives and template records"),
		Zones:      of(65_536, "zones, counting each time that one is named or implied"),
		Routes:     of(4096, "routes (a block has one for each zone, address and forward line, and one for each zone file)"),
		regexps:    of(100_000, "steps in its regular expressions (about one for each character, with repeats written out)"),
	}
}

// NoteMemory tells muster check, which cannot see the server's memory limit, what that has to be.
func (p *Parser) NoteMemory(at Position) {
	mebibytes := func(spare int64) int64 { return (limit.MemoryFor(spare) + 1<<20 - 1) >> 20 }
	needed := 1
	for _, each := range p.Budgets.all() {
		needed = max(needed, (each.used+each.perShare-1)/each.perShare)
	}
	const notKnown = "the server's memory limit is not known"
	if needed > 1 {
		p.Unchecked(at, "%s: a Corefile of this size needs %dMi", notKnown, mebibytes(int64(needed)*limit.LeastSpare))
	}
	var records int64
	for _, bytes := range p.DataFiles {
		records += bytes
	}
	if 2*records > limit.LeastSpare {
		p.Unchecked(at, "%s: the hosts and zone files take %d MiB, and need %dMi to start, or %dMi to be edited without a restart",
			notKnown, records>>20, mebibytes(records), mebibytes(2*records))
	}
}

// SpendWords is for a directive that splits its words into more.
func (b *Budgets) SpendWords(n int) error { return b.words.Spend(n) }

// Regexp compiles a regular expression. It is weighed first: a{1000} is short, and compiles to a thousand steps.
func (b *Budgets) Regexp(text string) (*regexp.Regexp, error) {
	tree, err := resyntax.Parse(text, resyntax.Perl)
	if err != nil {
		return nil, fmt.Errorf("%.200q is not a regular expression: %w", text, err)
	}
	const overhead = 10
	if err := b.regexps.Spend(overhead + steps(tree)); err != nil {
		return nil, err
	}
	return regexp.Compile(text)
}

func steps(re *resyntax.Regexp) int {
	n := 1 + len(re.Rune)
	for _, sub := range re.Sub {
		n += steps(sub)
	}
	if re.Op == resyntax.OpRepeat {
		n *= max(re.Min, re.Max, 1)
	}
	return n
}

// Peek fails as Spend would, and spends nothing.
func (b Budget) Peek(n int) error { return b.Spend(n) }
