package route

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"musterdns.io/muster/internal/wire"
)

// branches tells which names have others below them, and so exist without records
// (RFC 8020). An entry for each would cost up to 126 a name, and 32 for a PTR of
// IPv6. Instead the names are sorted from their ends, so that a subtree stands together.
type branches []wire.Name

func branchesOf[T any](names map[wire.Name]T) branches {
	return slices.SortedFunc(maps.Keys(names), compareEnds)
}

func compareEnds(a, b wire.Name) int {
	for i := 1; i <= min(len(a), len(b)); i++ {
		if x, y := a[len(a)-i], b[len(b)-i]; x != y {
			return cmp.Compare(x, y)
		}
	}
	return cmp.Compare(len(a), len(b))
}

// reach reports whether one of the names is this one or lies below it.
func (b branches) reach(name []byte) bool {
	top := wire.Name(name)
	at, _ := slices.BinarySearchFunc(b, top, compareEnds)
	// The same bytes may end a name without starting at a label.
	for ; at < len(b) && strings.HasSuffix(string(b[at]), string(top)); at++ {
		if top.Covers([]byte(b[at])) {
			return true
		}
	}
	return false
}
