package zone

import (
	"slices"

	"musterdns.io/muster/internal/wire"
)

// dnsService is the key of the Service that cluster DNS runs behind in most clusters.
const dnsService = "\x08kube-dns\x0bkube-system"

// mirrorPort marks the Service that leads agents to replicas. It has the port of DNS only for their probes.
const mirrorPort = 9156

// ownServices appends the Services that select this server's Pod and have the port of DNS, or else kube-dns.
// An agent that intercepts is behind none, and may share its address with any Pod on the host's network.
func (q *question) ownServices(found []*entry) []*entry {
	var claimBuf [32]claim
	var buf [16]byte
	var mirror *entry
	onPodNetwork := !q.Zone.copied.Load() || q.Zone.byAddress.Load()
	for _, addr := range q.Own {
		for _, c := range q.claimsTo(claimBuf[:0], packAddr(&buf, addr)) {
			switch {
			case !onPodNetwork || !c.controllerAnswers() || !c.ports().has(53) || slices.Contains(found, c.entry) || q.service(c.key()) == nil:
			case c.ports().has(mirrorPort):
				if mirror == nil || compareEntries(c.entry, mirror) > 0 {
					mirror = c.entry
				}
			default:
				found = append(found, c.entry)
			}
		}
	}
	if len(found) == 0 && mirror != nil { // one Service serves both
		return append(found, mirror)
	}
	if e := q.service(dnsService); len(found) == 0 && e != nil {
		found = append(found, e)
	}
	slices.SortFunc(found, compareEntries)
	return found
}

// ports returns the ports that the claim's Service is reached on.
func (c claim) ports() ports {
	if c.kind == clusterIP {
		return c.service().ports()
	}
	return c.endpoint.ports()
}

// addNameServer adds the addresses of one size at which this server is reached: its Services', or else its own.
func (q *question) addNameServer(s wire.Section, owner wire.Owner, size int) {
	var room [4]*entry
	behindService := false
	for _, e := range q.ownServices(room[:0]) {
		if e.kind == clusterIP {
			behindService = true
			q.addAddr(s, owner, e.addrs().ofSize(size))
		}
	}
	var buf [16]byte
	for _, addr := range q.Own {
		if packed := packAddr(&buf, addr); !behindService && len(packed) == size {
			q.addAddr(s, owner, borrow(packed))
		}
	}
}

// addExposedNameServer is addNameServer for clients outside the cluster.
func (q *externalQuestion) addExposedNameServer(s wire.Section, owner wire.Owner, size int) {
	var room [4]*entry
	services := q.ownServices(room[:0])
	for _, e := range services {
		q.addExposed(s, owner, e.exposure(), size)
	}
	if len(services) == 0 {
		q.addNameServer(s, owner, size)
	}
}
