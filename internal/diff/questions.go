package diff

import (
	"strings"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/diff/replay"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/ptr"
	"musterdns.io/muster/zone"
)

// Origin says why a question is asked. One that has several has the first.
type Origin string

// The origins.
const (
	FromCluster  Origin = "cluster"
	FromCorefile Origin = "corefile"
	FromTraffic  Origin = "traffic"
)

// otherName is the kind of a name that the cluster's objects do not imply.
const otherName = ^zone.NameKind(0)

type question struct {
	zone.Question
	origin Origin
	// directive is the one that implies the question, if any.
	directive string
	askers    []replay.Asker
}

type questionKey struct {
	name  wire.Name
	qtype uint16
}

// questionList has no question twice.
type questionList struct {
	all   []*question
	index map[questionKey]*question
	// kinds has the names that the cluster implies.
	kinds map[wire.Name]zone.NameKind
	notes []string
}

func listQuestions(m *muster, traffic *replay.Traffic) *questionList {
	l := &questionList{index: map[questionKey]*question{}, kinds: map[wire.Name]zone.NameKind{}}
	for _, a := range m.clusters {
		l.addCluster(m, a)
	}
	l.addCorefile(m)
	if traffic != nil {
		for _, q := range traffic.Questions {
			l.add(q.Name, q.Type, FromTraffic).askers = q.Askers
		}
	}
	return l
}

// addCluster adds the questions that a cluster implies, without those that would take its outside names or all of its addresses to an upstream.
func (l *questionList) addCluster(m *muster, a *zone.Authority) {
	for _, domain := range a.Domains { // only the first one's are asked, but a log may have the others'
		l.kinds[domain], l.kinds["\x0bdns-version"+domain] = zone.FixedName, zone.FixedName
	}
	var service wire.Name // its other names follow it
	outside, probed := false, map[int]bool{}
	for _, q := range a.Questions() {
		l.kinds[q.Name] = q.Kind
		if (q.Kind == zone.AliasName || q.Kind == zone.ServiceName) && q.Name != service {
			service, outside = q.Name, leadsOutside(a, q.Name)
		}
		switch {
		case outside && q.Type != dns.TypeCNAME && service.Covers([]byte(q.Name)):
			continue // a tenant chooses the target, so it is looked up only if a client did
		case q.Kind != zone.ReverseName || m.servesReverse(q.Name):
		case probed[q.Addr.BitLen()]:
			continue
		default: // one address of each family shows whether a reverse zone was forgotten
			probed[q.Addr.BitLen()] = true
		}
		l.add(q.Name, q.Type, FromCluster)
	}
}

func (l *questionList) add(name wire.Name, qtype uint16, origin Origin) *question {
	key := questionKey{name, qtype}
	if l.index[key] == nil {
		q := &question{Question: zone.Question{Name: name, Type: qtype, Kind: otherName}, origin: origin}
		if reverse, ok := ptr.Parse([]byte(name)); ok {
			q.Kind = zone.ReverseName
			if addr, whole := reverse.Addr(); whole {
				q.Addr = addr
			}
		} else if kind, ok := l.kinds[name]; ok {
			q.Kind = kind
		}
		l.index[key], l.all = q, append(l.all, q)
	}
	return l.index[key]
}

// leadsOutside reports whether a name's CNAMEs leave the cluster domain.
func leadsOutside(a *zone.Authority, name wire.Name) bool {
	const longestChain = 16
	for range longestChain {
		var reply wire.Reply
		var m dns.Msg
		q := wire.Query{Type: dns.TypeCNAME, Class: dns.ClassINET}
		q.SetName([]byte(name))
		reply.Reset(nil, &q, wire.MaxMessage)
		if a.Answer(&reply, q.Name(), wire.Asked, q.Type); m.Unpack(reply.Finish()) != nil || len(m.Answer) == 0 {
			return false
		}
		if name, _ = wire.ParseName(dns.Field(m.Answer[0], 1)); name == "" || !wire.Within(a.Domains, []byte(name)) {
			return name != ""
		}
	}
	return false
}

// shownName is the question's name, or for a whole reverse name its address.
func (q *question) shownName() string {
	if q.Addr.IsValid() {
		return q.Addr.String()
	}
	return q.Name.String()
}

// isProtocolName reports whether a name is like _tcp.SERVICE.
func (q *question) isProtocolName() bool {
	labels := strings.SplitN(q.Name.String(), ".", 3)
	return strings.HasPrefix(labels[0], "_") && !strings.HasPrefix(labels[1], "_")
}
