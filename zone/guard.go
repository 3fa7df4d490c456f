package zone

import (
	"iter"
	"net/netip"
	"slices"

	"musterdns.io/muster/ptr"
)

// validation is the evidence on one address. Claims are judged when they are read,
// so a change of Pods, ranges or configuration needs no index to be rebuilt.
type validation struct {
	guard      *ptr.Guard
	addr       netip.Addr
	evidence   ptr.Evidence
	addrOwners []Pod
}

// validate gathers the evidence on an address. It appends to pods, so that the caller can lend the memory.
func (a *Authority) validate(addr netip.Addr, packed []byte, claims []claim, pods []Pod) validation {
	h := validation{guard: &a.Guard, addr: addr}
	h.evidence.ServiceRange = a.ServiceRanges.Contains(addr) || a.Zone.serviceRanges.Load().Contains(addr)
	if a.Guard.Mode == ptr.Verified {
		h.addrOwners = slices.DeleteFunc(a.Zone.podsAt(pods, packed), Pod.hostNetwork)
		h.evidence.Owned = len(h.addrOwners) > 0
	} else {
		h.evidence.Owned = slices.ContainsFunc(claims, claim.controllerAnswers)
	}
	return h
}

// controllerAnswers reports whether Kubernetes' controller would remove this claim if it were forged.
func (c claim) controllerAnswers() bool {
	return c.endpoint.part != "" && c.endpoint.is(managedPart) && !c.endpoint.is(distrustedPart) && c.controlled
}

func (h *validation) judge(c claim) ptr.Verdict {
	evidence := h.evidence
	if h.guard.Mode == ptr.Verified {
		namespace, _ := splitKey(c.key())
		evidence.Proven = slices.ContainsFunc(h.addrOwners, func(p Pod) bool { return p.namespace() == namespace })
	} else {
		evidence.Proven = c.controllerAnswers()
	}
	return h.guard.Judge(h.addr, evidence)
}

// Refusal is a claim that the guard refuses.
type Refusal struct {
	// Slice is the namespace and name of the slice that makes the claim.
	Slice   string
	Addr    netip.Addr
	Verdict ptr.Verdict
	// Distrusted is set for a claim that its namespace keeps making anew.
	Distrusted bool
}

// Refusals yields every claim that the guard refuses now. It walks the whole zone.
// A copy yields none: a replica reports them once, and not each of its agents.
func (a *Authority) Refusals() iter.Seq[Refusal] {
	return func(yield func(Refusal) bool) {
		if a.Guard.Mode == ptr.Off || len(a.Reverse) == 0 || a.Zone.copied.Load() {
			return
		}
		owned := map[string]bool{} // of the addresses with unproven claims, which may be many for each
		var pace pacer
		for key, e := range a.Zone.services.All() {
			pace.walk(e)
			if namespace, _ := splitKey(key); !e.served() || isImport(key) || !a.admits(namespace) {
				continue
			}
			for _, s := range e.slices() {
				if !a.refusalsIn(e, s, owned, yield) {
					return
				}
			}
		}
	}
}

func (a *Authority) refusalsIn(e *entry, s sliceRecord, owned map[string]bool, yield func(Refusal) bool) bool {
	var claimBuf [32]claim
	var pods [8]Pod
	for _, p := range s.parts() {
		if !e.publishes(p) {
			continue
		}
		for place := range p.endpoints() {
			c := claim{e, endpoint{p, place}}
			packed, addr := bytesOf(c.endpoint.addr()), unpackAddr(c.endpoint.addr())
			h := a.validate(addr, packed, nil, pods[:0])
			if a.Guard.Mode == ptr.Standard && !c.controllerAnswers() {
				if _, known := owned[c.endpoint.addr()]; !known {
					owned[c.endpoint.addr()] = slices.ContainsFunc(a.claimsTo(claimBuf[:0], packed), claim.controllerAnswers)
				}
				h.evidence.Owned = owned[c.endpoint.addr()]
			}
			if verdict := h.judge(c); verdict != ptr.Accepted && !yield(Refusal{Key(e.key()).Namespace() + "/" + s.name(), addr, verdict, p.is(distrustedPart)}) {
				return false
			}
		}
	}
	return true
}
