package syntax

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// maxErrors bounds those of one reading.
const maxErrors = 100

var errTooMany = fmt.Errorf("the check ends here, after %d errors", maxErrors)

// Recover keeps an error and returns nil, so that a Thorough reading goes on to find the next. Any other reading ends with its first error.
func (p *Parser) Recover(err error) error {
	switch {
	case err == nil || !p.Thorough || p.Budgets.exhausted(): // then all that follows would fail too
		return err
	case slices.ContainsFunc(p.recovered, func(kept error) bool { return kept.Error() == err.Error() }): // a snippet makes repeats
	case len(p.recovered) == maxErrors:
		if placed, ok := errors.AsType[*placedError](err); ok && !errors.Is(err, errTooMany) {
			return placed.at.Errorf("%w", errTooMany)
		}
		return err
	default:
		p.recovered = append(p.recovered, err)
	}
	return nil
}

// RecoverEach calls read for each statement, and returns the first error. A Thorough reading keeps them all.
func (p *Parser) RecoverEach(list []*Statement, read func(*Statement) error) (first error) {
	for _, s := range list {
		err := read(s)
		if fatal := p.Recover(err); fatal != nil {
			return fatal
		}
		first = cmp.Or(first, err)
	}
	return first
}

// Errors joins the errors that were kept, by file and line, and the one that ended the reading, if any.
func (p *Parser) Errors(last error) error {
	if len(p.recovered) == 0 {
		return last
	}
	placeOf := func(err error) Position {
		if placed, ok := errors.AsType[*placedError](err); ok {
			return placed.at
		}
		return Position{}
	}
	slices.SortStableFunc(p.recovered, func(a, b error) int {
		return cmp.Or(cmp.Compare(placeOf(a).File, placeOf(b).File), placeOf(a).Line-placeOf(b).Line)
	})
	return errors.Join(append(p.recovered, last)...)
}
