package ptr

import "net/netip"

// Mode says how much proof an endpoint needs to name an address.
type Mode uint8

// The modes.
const (
	// Standard trusts Kubernetes' controller, which removes a forgery from its own slices.
	Standard Mode = iota
	// Verified trusts only a Pod that holds the address.
	Verified
	// Off trusts every slice.
	Off
)

// Guard decides whether an endpoint's claim to a reverse name counts. Whoever
// may write an EndpointSlice chooses every field of it, so none is proof.
type Guard struct {
	Mode Mode
	// Allow holds addresses that any slice may name while nobody has a better claim.
	Allow Ranges
}

// Evidence is what the cluster says of one claim. In mode Standard the proof is
// that the controller answers for the slice; in mode Verified, that a live Pod
// in the slice's namespace holds the address.
type Evidence struct {
	// ServiceRange is true for an address in a service range.
	ServiceRange bool
	// Proven is true when this claim has the proof.
	Proven bool
	// Owned is true when any claim to the address has, or would have, the proof.
	Owned bool
}

// Verdict is the outcome of a claim.
type Verdict uint8

// The verdicts.
const (
	Accepted Verdict = iota
	// InServiceRange refuses an address that only a Service may have.
	InServiceRange
	// Taken refuses an address that somebody else is proven to have.
	Taken
	// Unproven refuses a claim that Allow could admit.
	Unproven
)

// Judge returns the verdict on a claim to addr.
func (g *Guard) Judge(addr netip.Addr, e Evidence) Verdict {
	switch {
	case g.Mode == Off:
		return Accepted
	case e.ServiceRange:
		return InServiceRange
	case e.Proven:
		return Accepted
	case e.Owned:
		return Taken
	case g.Allow.Contains(addr):
		return Accepted
	}
	return Unproven
}

// String returns a word for logs and metrics.
func (v Verdict) String() string {
	return [...]string{Accepted: "accepted", InServiceRange: "service_range", Taken: "taken", Unproven: "unproven"}[v]
}
