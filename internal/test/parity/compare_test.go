package parity

import (
	"math"
	"slices"
	"strconv"
	"strings"
)

// pair is two replies to one question. Its sections may be replaced, but not changed in place.
type pair struct {
	corefile     string
	q            question
	theirs, ours reply
}

func (p *pair) equal() bool { return p.theirs.String() == p.ours.String() }

// uses reports whether the Corefile holds any of the texts.
func (p *pair) uses(texts ...string) bool {
	return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(p.corefile, text) })
}

// sameTTL allows for the time that either server's cache may have counted down.
func (p *pair) sameTTL(theirs, ours int) bool {
	return theirs == ours || p.uses("cache") && theirs-p.ours.age-1 <= ours && ours <= theirs+p.theirs.age
}

// leastTTL is the least in CoreDNS's reply.
func (p *pair) leastTTL() int {
	least := math.MaxInt
	for _, set := range slices.Concat(p.theirs.answer, p.theirs.authority, p.theirs.additional) {
		least = min(least, set.ttl)
	}
	return least
}

// allowAll takes Muster's reply for CoreDNS's, if allowed.
func (p *pair) allowAll(allowed bool) {
	if allowed {
		p.theirs = p.ours
	}
}

// allowTTLs gives each of CoreDNS's sets the TTL of Muster's, where both have the set and allowed says so.
func (p *pair) allowTTLs(allowed func(theirs, ours rrset) bool) {
	for i, theirs := range p.theirs.sections() {
		*theirs = slices.Clone(*theirs)
		for j, set := range *theirs {
			for _, our := range *p.ours.sections()[i] {
				if our.owner == set.owner && our.rtype == set.rtype && allowed(set, our) {
					(*theirs)[j].ttl = our.ttl
				}
			}
		}
	}
}

// allowFlags gives CoreDNS's reply these flags as Muster has them.
func (p *pair) allowFlags(flags ...string) {
	for _, flag := range flags {
		p.theirs.set(flag, p.ours.has(flag))
	}
}

// compare returns the listed differences between two replies, and CoreDNS's reply without them.
func compare(corefile string, q question, theirs, ours reply) (ids []string, left reply) {
	p := &pair{corefile, q, theirs, ours}
	p.allowTTLs(func(theirs, ours rrset) bool { return p.sameTTL(theirs.ttl, ours.ttl) })
	for _, d := range differences {
		if p.equal() {
			break
		}
		before := p.theirs.String()
		d.allow(p)
		if p.theirs.String() != before {
			ids = append(ids, d.id)
		}
	}
	return ids, p.theirs
}

// lacksAnAnswer reports whether the reply is a failure, a referral, or a CNAME that leads nowhere.
func (r *reply) lacksAnAnswer() bool {
	if r.code != "NOERROR" {
		return r.code != "NXDOMAIN"
	}
	onlyAliases := !slices.ContainsFunc(r.answer, func(set rrset) bool { return set.rtype != "CNAME" && set.rtype != "DNAME" })
	return onlyAliases && !r.authority.holds("SOA")
}

func (r *reply) deniedByCluster() bool { return len(r.answer) == 0 && r.authority.mentions("ns.dns.") }

// ownRecords reports whether the reply begins with the server's own data, and not an upstream's.
func (r *reply) ownRecords() bool {
	all := slices.Concat(r.answer, r.authority)
	return slices.ContainsFunc([]string{"cluster.local.", "clusterset.local.", "10.245.", "ns.dns.", "ext.test.", "hosts.test.", "zone.test.", "made.test.", "in.test.", "apps.test.", "shop.example.test.", "10.96.", "10.244."}, all.mentions)
}

func (s section) holds(rtype string) bool {
	return slices.ContainsFunc(s, func(set rrset) bool { return set.rtype == rtype })
}

func (s section) mentions(text string) bool {
	return slices.ContainsFunc(s, func(set rrset) bool { return strings.Contains(set.owner, text) || strings.Contains(set.data, text) })
}

// holdsAllOfMany reports whether the section has all addresses of many.example.test or more.example.test.
func (s section) holdsAllOfMany() bool { return s.mentions("60#") || s.mentions("100#") }

// splitSOA returns an SOA's last field, and those before it.
func splitSOA(set rrset) (fields string, minimum int) {
	i := strings.LastIndex(set.data, " ") + 1
	minimum, _ = strconv.Atoi(set.data[i:]) // another type's fields will differ
	return set.data[:i], minimum
}
