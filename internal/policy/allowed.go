package policy

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"musterdns.io/muster/internal/kube"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/zone"
)

// allowList is the spec.allowed of one policy.
type allowList struct {
	audit bool
	// unusable is set if the list cannot be read, or its policy is left out. It then has no names.
	unusable bool
	names    nameSet
	// refusal is the rule for the names that it lacks.
	refusal Rule
}

// listMark follows what stands for a spec that is not kept, if that has a list in force. [zone.Policy.HasAllowList] finds it.
const listMark = ` "allowed"`

func isAudit(mode string) bool { return strings.EqualFold(mode, kube.PolicyAudit) }

func enforcesList(p zone.Policy) bool {
	var spec struct{ Mode string }
	return p.HasAllowList() && (json.Unmarshal([]byte(p.Spec), &spec) != nil || !isAudit(spec.Mode))
}

// NeedsPods reports whether it matters to a policy which Pod a client is. An audit is kept by namespace.
func NeedsPods(p zone.Policy) bool {
	if p.Namespace != "" {
		return HasRules(p.Spec)
	}
	return p.HasSelector() || p.HasAllowList() && !enforcesList(p)
}

// readMode reports whether the mode is Audit. Any other enforces.
func (o *object) readMode() (audit bool) {
	var mode string
	if raw := o.spec["mode"]; raw == nil {
		return false
	} else if err := decode(raw, &mode); err != nil {
		o.problem("spec.mode", Invalid, "%v", err)
	} else if mode != "" && !isAudit(mode) && !strings.EqualFold(mode, kube.PolicyEnforce) {
		o.problem("spec.mode", Invalid, "%.64q is neither Enforce nor Audit, so the list is enforced", mode)
	}
	return isAudit(mode)
}

func (o *object) addAllowList() {
	audit, raw := o.readMode(), o.spec["allowed"]
	if o.spec != nil && raw == nil || !o.HasAllowList() {
		if audit {
			o.problem("spec.mode", Invalid, "Audit is for spec.allowed, and there is none: write allowed: [] to record every name")
		}
		return
	}
	var patterns []pattern
	each(o, "allowed", maxListed, func(_, name string) error {
		p, err := parsePattern(name)
		if err == nil {
			patterns = append(patterns, p)
		}
		return err
	})
	list := &allowList{audit: audit, unusable: !bytes.HasPrefix(raw, []byte("[")), names: newNameSet(patterns)}
	list.refusal = Rule{Action: Unlisted, Origin: o.origin("spec.allowed"), pattern: everyName, selected: o.scope.selector != nil}
	if list.unusable {
		list.refusal.Action = Fail
	}
	o.scope.lists = append(o.scope.lists, list)
}

// judge looks a name up in lists that add up. It returns neither a refusal nor listed if none of them counts.
func judge(lists []*allowList, name []byte, withAudits bool) (refusal *Rule, listed bool) {
	for _, list := range lists {
		if list.audit && !withAudits {
			continue
		}
		if _, found := list.names.find(name); found {
			return nil, true
		}
		if refusal == nil || list.unusable {
			refusal = &list.refusal
		}
	}
	return refusal, false
}

// noteLists takes account of a scope's lists.
func (s *Set) noteLists(sc *scope) {
	s.hasLists = s.hasLists || len(sc.lists) > 0
	for _, list := range sc.lists {
		if list.audit {
			s.inAudit = append(s.inAudit, list.refusal.Origin)
		}
	}
	if len(sc.lists) > 0 && sc.lists[0].refusal.Namespace != "" {
		s.ownLists = append(s.ownLists, sc.lists)
	}
}

// HasLists reports whether any client is under an allow-list.
func (s *Set) HasLists() bool { return s != nil && s.hasLists }

// Lists are the allow-lists of one client. Their methods that take a name, which is in lower case, neither lock nor allocate.
type Lists struct {
	cluster, own []*allowList
	// unsure are the policies that may select the client, and others the lists of each namespace that it may be in.
	unsure []*scope
	others [][]*allowList
	audits bool // some list of the set does
}

// ListsOf returns the lists of a namespace's pods or, given "", of a client that is no pod.
func (s *Set) ListsOf(namespace string) Lists {
	of := s.subjectOf(namespace)
	return Lists{cluster: of.cluster.lists, own: of.lists, unsure: of.cluster.unsure, audits: len(s.inAudit) > 0}
}

// ListsOfAnyPod returns the lists of a client that may be in any namespace, or in none. They allow what all allow.
func (s *Set) ListsOfAnyPod() Lists {
	return Lists{cluster: s.anyPod.lists, unsure: s.anyPod.unsure, others: s.ownLists, audits: len(s.inAudit) > 0}
}

// Refusal returns the rule that keeps the client from a name, or nil.
func (l *Lists) Refusal(name []byte) *Rule { return l.refusal(name, false) }

// AuditRefusal is [Lists.Refusal] as it would be if no list were in Audit, for a name that is not refused.
func (l *Lists) AuditRefusal(name []byte) *Rule {
	if !l.audits {
		return nil
	}
	return l.refusal(name, true)
}

func (l *Lists) refusal(name []byte, withAudits bool) *Rule {
	if refusal, _ := judge(l.own, name, withAudits); refusal != nil {
		return refusal
	}
	if refusal, listed := judge(l.cluster, name, withAudits); !listed {
		for _, sc := range l.unsure {
			// A further list can widen the cluster's others, or be the first that limits the client.
			if limits, widens := judge(sc.lists, name, withAudits); refusal != nil && widens || refusal == nil && limits != nil {
				return &sc.selector.doubt
			}
		}
		if refusal != nil {
			return refusal
		}
	}
	for _, own := range l.others {
		if refusal, _ := judge(own, name, withAudits); refusal != nil {
			return refusal
		}
	}
	return nil
}

// Enforced reports whether the client is under a list that is not in Audit, or may be.
func (l *Lists) Enforced() bool { return l.Refusal([]byte(everyName.name)) != nil } // no list has the root

// Allowing describes the entries by which the client may look a name up.
func (l *Lists) Allowing(name []byte) (entries []string) {
	for _, list := range slices.Concat(l.cluster, l.own) {
		if e, found := list.names.find(name); found {
			entries = append(entries, fmt.Sprintf("%s has %s", list.refusal.Origin, list.names.spell(e)))
		}
	}
	return entries
}

// List describes one allow-list.
type List struct {
	Origin
	Audit bool
	// Names are its entries that could be read, in order.
	Names []string
}

// All returns the lists that are known to apply, the cluster's first.
func (l *Lists) All() (all []List) {
	for _, list := range slices.Concat(l.cluster, l.own) {
		described := List{Origin: list.refusal.Origin, Audit: list.audit}
		for _, e := range list.names.entries {
			described.Names = append(described.Names, list.names.spell(e))
		}
		slices.Sort(described.Names)
		all = append(all, described)
	}
	return all
}

// ListsInAudit returns where each is. The caller must not change them.
func (s *Set) ListsInAudit() []Origin {
	if s == nil {
		return nil
	}
	return s.inAudit
}

// Audits reports whether a list in Audit is known to apply to a namespace.
func (s *Set) Audits(namespace string) bool {
	if len(s.ListsInAudit()) == 0 {
		return false
	}
	lists, inAudit := s.ListsOf(namespace), func(list *allowList) bool { return list.audit }
	return slices.ContainsFunc(lists.cluster, inAudit) || slices.ContainsFunc(lists.own, inAudit)
}

// beyondTheCluster returns a problem for each of a namespace's lists that has names which the cluster's lists refuse.
func (s *Set) beyondTheCluster() (problems []Problem) {
	parents := map[*selection]map[wire.Name]bool{}
	for _, own := range s.ownLists {
		sel := s.selectionOf(own[0].refusal.Namespace)
		if parents[sel] == nil {
			parents[sel] = namesAbove(sel.lists)
		}
		problems = append(problems, beyond(own, Lists{cluster: sel.lists}, parents[sel])...)
	}
	return problems
}

// namesAbove returns the names of the lists' entries, and each name above one.
func namesAbove(lists []*allowList) map[wire.Name]bool {
	above := map[wire.Name]bool{}
	for _, list := range lists {
		for _, e := range list.names.entries {
			for name := list.names.name(e); name != wire.Root; name = name[1+name[0]:] {
				above[name] = true
			}
		}
	}
	return above
}

func beyond(own []*allowList, ofCluster Lists, above map[wire.Name]bool) (problems []Problem) {
	for _, list := range own {
		var refused []string
		var by *Rule
		for _, e := range list.names.entries {
			name := list.names.name(e)
			// An entry that is wider than one of the cluster's still has an effect.
			if refusal := ofCluster.Refusal([]byte(name)); refusal != nil && !above[name] {
				refused, by = append(refused, list.names.spell(e)), refusal
			}
		}
		if by != nil {
			message := fmt.Sprintf("a namespace can only narrow the cluster's lists, and %s lacks %s", by, slices.Min(refused))
			if len(refused) > 1 {
				message += fmt.Sprintf(" and %d more", len(refused)-1)
			}
			problems = append(problems, Problem{list.refusal.Origin, NotAllowed, message})
		}
	}
	return problems
}
