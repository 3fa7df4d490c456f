package forward

import (
	"net/netip"
	"sort"
)

// account counts waiting queries: those of one client on one upstream set, or the sum of its children's.
// Clients are counted for each upstream set, so that waiting for a dead one costs them nothing at the others.
type account struct {
	parent *account
	held   int
	// children are those that hold any, the largest first, and rank is the account's own index there.
	children []*account
	rank     int
	// waiters are a client's queries, roughly the newest last.
	waiters []*Pending
	room    [2]*Pending // for a resolver's A and AAAA
}

// accountOf returns a client's account. The upstream set keeps it only while it holds a query.
func (set *upstreamSet) accountOf(client netip.Addr) *account {
	if a := set.clients[client]; a != nil {
		return a
	}
	a := &account{parent: &set.account}
	a.waiters = a.room[:0]
	return a
}

// grow counts one more query. It first moves the account ahead of its equals, which keeps the order.
func (a *account) grow() {
	for ; a.parent != nil; a = a.parent {
		if a.held == 0 {
			a.rank = len(a.parent.children)
			a.parent.children = append(a.parent.children, a)
		}
		a.swap(a.parent.countAbove(a.held))
		a.held++
	}
	a.held++
}

// shrink is the reverse of grow.
func (a *account) shrink() {
	for ; a.parent != nil; a = a.parent {
		a.swap(a.parent.countAbove(a.held-1) - 1)
		if a.held--; a.held == 0 {
			a.parent.children[a.rank] = nil
			a.parent.children = a.parent.children[:a.rank]
		}
	}
	a.held--
}

// countAbove returns how many children hold more than n.
func (a *account) countAbove(n int) int {
	return sort.Search(len(a.children), func(i int) bool { return a.children[i].held <= n })
}

func (a *account) swap(rank int) {
	siblings := a.parent.children
	other := siblings[rank]
	siblings[rank], siblings[a.rank] = a, other
	other.rank, a.rank = a.rank, rank
}

// larger returns the account below top that should give way to this one, or nil. It is
// the largest sibling, at the highest level where that holds clearly more.
func (a *account) larger(top *account) (larger *account) {
	for ; a != top; a = a.parent {
		if siblings := a.parent.children; len(siblings) > 0 && siblings[0].held > a.held+1 {
			larger = siblings[0]
		}
	}
	return larger
}

// displace refuses one query of a client that holds more than this one, and reports whether there was any.
func (a *account) displace(top *account, full bound) bool {
	larger := a.larger(top)
	if larger == nil {
		return false
	}
	for len(larger.children) > 0 {
		larger = larger.children[0]
	}
	larger.waiters[len(larger.waiters)-1].evict(full)
	return true
}
