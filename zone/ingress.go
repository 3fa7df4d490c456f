package zone

import (
	"maps"
	"slices"
	"strings"

	"musterdns.io/muster/internal/wire"
)

// Parent is what hosts are attached to: a class of Ingresses, or a Gateway. Its text is stored in snapshots.
type Parent string

const gatewayPrefix = "Gateway "

// ClassParent returns the parent of a class's Ingresses.
func ClassParent(class string) Parent { return Parent("class " + class) }

// GatewayParent returns the parent of a Gateway's routes.
func GatewayParent(namespace, name string) Parent {
	return Parent(gatewayPrefix + namespace + "/" + name)
}

// IsGateway tells the two kinds apart.
func (p Parent) IsGateway() bool { return strings.HasPrefix(string(p), gatewayPrefix) }

// WildcardLabel begins a host that is a wildcard.
const WildcardLabel wire.Name = "\x01*"

// HostSet is the hosts of one parent.
type HostSet map[wire.Name]struct{}

// IngressHosts is the hosts of Ingresses and routes that policies ask for. The zone only carries them, as it does policies. They are immutable.
type IngressHosts struct {
	// ByParent has no empty set.
	ByParent map[Parent]HostSet
	// Unread has the resources that the feed needs for them and cannot read. Agents and snapshots are not told.
	Unread map[string]ReadFailure
}

// ReadFailure says why a resource cannot be read.
type ReadFailure uint8

// The failures.
const (
	NotInstalled ReadFailure = iota + 1
	Forbidden
	Failing
)

// IngressHosts returns the present ones.
func (z *Zone) IngressHosts() IngressHosts {
	if hosts := z.ingressHosts.Load(); hosts != nil {
		return *hosts
	}
	return IngressHosts{}
}

// SetIngressHosts replaces them.
func (z *Zone) SetIngressHosts(hosts IngressHosts) {
	z.mu.Lock()
	defer z.mu.Unlock()
	if old := z.IngressHosts(); !maps.EqualFunc(old.ByParent, hosts.ByParent, maps.Equal) || !maps.Equal(old.Unread, hosts.Unread) {
		z.ingressHosts.Store(&hosts)
		z.notify(change{kind: PolicyChange})
	}
}

// Change edits hosts that nobody reads yet.
func (h *IngressHosts) Change(parent Parent, add, remove []wire.Name) {
	set := h.ByParent[parent]
	if set == nil {
		set = make(HostSet, len(add))
	}
	for _, host := range add {
		set[host] = struct{}{}
	}
	for _, host := range remove {
		delete(set, host)
	}
	switch {
	case len(set) == 0:
		delete(h.ByParent, parent)
	case h.ByParent == nil:
		h.ByParent = map[Parent]HostSet{parent: set}
	default:
		h.ByParent[parent] = set
	}
}

// ChangeIngressHosts is part of [Sink].
func (r *Secondary) ChangeIngressHosts(parent Parent, add, remove []wire.Name) {
	if r.whole != nil {
		r.whole.ingressHosts.Change(parent, add, remove)
		return
	}
	next := IngressHosts{ByParent: maps.Clone(r.zone.IngressHosts().ByParent)}
	if set := next.ByParent[parent]; set != nil {
		next.ByParent[parent] = maps.Clone(set)
	}
	next.Change(parent, add, remove)
	r.zone.SetIngressHosts(next)
}

// hostsPerCall keeps what a sink is given at once to about a megabyte.
const hostsPerCall = 4096

// emitIngressHosts emits how hosts differ from earlier ones. Either may be nil. New hosts come
// first, so that one that moves to another parent is never missing.
func emitIngressHosts(sink Sink, before, now *IngressHosts) {
	if before == now {
		return
	}
	before.eachMissing(now, func(parent Parent, hosts []wire.Name) { sink.ChangeIngressHosts(parent, hosts, nil) })
	now.eachMissing(before, func(parent Parent, hosts []wire.Name) { sink.ChangeIngressHosts(parent, nil, hosts) })
}

// eachMissing visits, in order, the hosts of other that h lacks.
func (h *IngressHosts) eachMissing(other *IngressHosts, visit func(Parent, []wire.Name)) {
	if other == nil {
		return
	}
	for _, parent := range slices.Sorted(maps.Keys(other.ByParent)) {
		var own HostSet
		if h != nil {
			own = h.ByParent[parent]
		}
		var missing []wire.Name
		for host := range other.ByParent[parent] {
			if _, ok := own[host]; !ok {
				missing = append(missing, host)
			}
		}
		slices.Sort(missing)
		for hosts := range slices.Chunk(missing, hostsPerCall) {
			visit(parent, hosts)
		}
	}
}

// All yields each host with its parent.
func (h IngressHosts) All(yield func(Parent, wire.Name) bool) {
	for parent, hosts := range h.ByParent {
		for host := range hosts {
			if !yield(parent, host) {
				return
			}
		}
	}
}
