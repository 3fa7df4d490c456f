package node

import "net/netip"

// Reconcile does for a Service's address what an agent does at its start, or in a repair.
func Reconcile(addr netip.Addr, rewrite bool) error {
	t := target{addr: addr}
	if rewrite {
		return t.writeRules()
	}
	_, err := t.ensure()
	return err
}

// CentreAnswers is what an agent asks before it stands aside.
var CentreAnswers = centreAnswers
