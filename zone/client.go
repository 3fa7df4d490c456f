package zone

import (
	"net/netip"

	"musterdns.io/muster/internal/wire"
)

// SearchDomains returns the domains that the kubelet puts first in the search
// list of the Pod at an address, for the cluster domain that holds a name.
//
// It returns none unless pod names are verified, and just one Pod has the
// address as its own: a wrong guess would answer for another namespace.
func (a *Authority) SearchDomains(client netip.Addr, name []byte) []wire.Name {
	q := question{name: name}
	if a.Pods != PodsVerified || !a.Zone.Synced() || !q.findApex(a.Domains) {
		return nil
	}
	var addr [16]byte
	var room [8]Pod
	pods := a.Zone.podsAt(room[:0], packAddr(&addr, client))
	if len(pods) != 1 || pods[0].hostNetwork() {
		return nil
	}
	own := wire.Name(wire.AppendLabel(nil, pods[0].namespace())) + svcLabel + wire.Name(q.apex)
	services := own[1+own[0]:]
	return []wire.Name{own, services, services[len(svcLabel):]}
}
