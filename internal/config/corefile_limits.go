package config

import (
	"fmt"
	"regexp"
	"regexp/syntax"

	"musterdns.io/muster/internal/limit"
)

// Limits on a Corefile, which bound the time and memory of a reload. docs/reference/limits.md states them.
const (
	maxFileBytes  = 1 << 20 // all that a ConfigMap holds
	maxWord       = 10_000  // CoreDNS's limit for a regular expression
	maxBraceDepth = 8
	maxImportNest = 16
	maxListeners  = 256
	maxSources    = 16
	maxWarnings   = 100
)

// spareMemory is [limit.Spare], except in tests.
var spareMemory = limit.Spare

// shares is how many times each budget is granted: once for each 32 MiB that the memory limit leaves.
func shares() int { return int(min(spareMemory()/limit.LeastSpare, 256)) }

const bytesPerShare = 4 << 20

// maxCorefile bounds a Corefile, or a file that it imports.
func maxCorefile() int64 { return int64(shares()) * bytesPerShare }

// budget is a limit on a total over the whole configuration.
type budget struct {
	what                   string
	perShare, shares, used int
}

func (b *budget) spend(n int) error {
	if b.used += n; b.used > b.perShare*b.shares {
		return fmt.Errorf("the configuration has more than the limit of %d %s, which follows from the memory limit of %d MiB: raise that",
			b.perShare*b.shares, b.what, limit.Memory()>>20)
	}
	return nil
}

type budgets struct{ bytes, words, imports, directives, zones, routes, regexps budget }

func newBudgets() budgets {
	of := func(perShare int, what string) budget {
		return budget{what: what, perShare: perShare, shares: shares()}
	}
	return budgets{
		bytes:      of(bytesPerShare, "bytes, with its imports"),
		words:      of(250_000, "words, with its imports"),
		imports:    of(10_000, "imports"),
		directives: of(20_000, "directives and template records"),
		zones:      of(65_536, "zones, counting each time that one is named or implied"),
		routes:     of(4096, "routes (a block has one for each zone, address and forward line, and one for each zone file)"),
		regexps:    of(100_000, "steps in its regular expressions (about one for each character, with repeats written out)"),
	}
}

// noteMemory tells muster check, which cannot see the server's memory limit, what that has to be.
func (l *loader) noteMemory(at position) {
	mebibytes := func(spare int64) int64 { return (limit.MemoryFor(spare) + 1<<20 - 1) >> 20 }
	b, needed := l.budgets, 1
	for _, each := range []budget{b.bytes, b.words, b.imports, b.directives, b.zones, b.routes, b.regexps} {
		needed = max(needed, (each.used+each.perShare-1)/each.perShare)
	}
	const unknown = "the server's memory limit is not known"
	if needed > 1 {
		l.unchecked(at, "%s: a Corefile of this size needs %dMi", unknown, mebibytes(int64(needed)*limit.LeastSpare))
	}
	if 2*l.recordBytes > limit.LeastSpare {
		l.unchecked(at, "%s: the hosts and zone files take %d MiB, and need %dMi to start, or %dMi to be edited without a restart",
			unknown, l.recordBytes>>20, mebibytes(l.recordBytes), mebibytes(2*l.recordBytes))
	}
}

func (b *budgets) regexp(text string) (*regexp.Regexp, error) {
	if err := b.weigh(text); err != nil {
		return nil, err
	}
	return compileRegexp(text)
}

// weigh counts an expression before it is compiled: a{1000} is short, and compiles to a thousand steps.
func (b *budgets) weigh(text string) error {
	tree, err := syntax.Parse(text, syntax.Perl)
	if err != nil {
		return fmt.Errorf("%.200q is not a regular expression: %w", text, err)
	}
	const overhead = 10
	return b.regexps.spend(overhead + steps(tree))
}

func steps(re *syntax.Regexp) int {
	n := 1 + len(re.Rune)
	for _, sub := range re.Sub {
		n += steps(sub)
	}
	if re.Op == syntax.OpRepeat {
		n *= max(re.Min, re.Max, 1)
	}
	return n
}

// peek fails as spend would, and spends nothing.
func (b budget) peek(n int) error { return b.spend(n) }
