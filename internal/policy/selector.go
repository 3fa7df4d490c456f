package policy

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"musterdns.io/muster/zone"
)

// SelectorField is the Field of the rule for a client that a policy may or may not select.
const SelectorField = "spec.namespaceSelector"

// selector says which namespaces a policy of the cluster is for.
type selector struct {
	requirements []labels.Selector
	// broken is set if a requirement cannot be read. The others still rule namespaces out.
	broken bool
	// doubt stands for each of the policy's rules where it is not known to apply, and fallbackDoubt for its fallbacks.
	doubt, fallbackDoubt Rule
}

func (o *object) addSelector() {
	if !o.HasSelector() {
		return
	}
	s := &selector{doubt: Rule{Action: Fail, Origin: o.origin(SelectorField), pattern: everyName, selected: true}}
	s.fallbackDoubt = s.doubt
	s.fallbackDoubt.Fallback = true
	o.scope.selector = s

	var given *metav1.LabelSelector
	if err := decode(o.spec["namespaceSelector"], &given); err != nil || given == nil {
		if s.broken = true; err != nil && o.spec != nil {
			o.problem(SelectorField, Invalid, "%v", err)
		}
		return
	}
	add := func(field string, one metav1.LabelSelector) {
		requirement, err := metav1.LabelSelectorAsSelector(&one)
		if err != nil {
			s.broken = true
			o.problem(SelectorField+field, Invalid, "%.200s", err.Error())
			return
		}
		s.requirements = append(s.requirements, requirement)
	}
	for _, key := range slices.Sorted(maps.Keys(given.MatchLabels)) {
		add(".matchLabels", metav1.LabelSelector{MatchLabels: map[string]string{key: given.MatchLabels[key]}})
	}
	for i := range given.MatchExpressions {
		add(fmt.Sprintf(".matchExpressions[%d]", i), metav1.LabelSelector{MatchExpressions: given.MatchExpressions[i : i+1]})
	}
}

// match is what a selector says of a namespace.
type match = byte

const (
	notSelected match = iota
	maybeSelected
	isSelected
)

func (s *selector) match(ns *labelled) match {
	switch {
	case ns.labels == "" && len(s.requirements) > 0:
		return maybeSelected
	case slices.ContainsFunc(s.requirements, func(r labels.Selector) bool { return !r.Matches(ns) }):
		return notSelected
	case s.broken:
		return maybeSelected
	}
	return isSelected
}

// labelled is a namespace as [labels.Labels].
type labelled struct {
	name   string
	labels zone.NamespaceLabels
}

func (ns *labelled) Lookup(key string) (string, bool) {
	if key == zone.NameLabel {
		return ns.name, true
	}
	return ns.labels.Get(key)
}

func (ns *labelled) Has(key string) bool {
	_, has := ns.Lookup(key)
	return has
}

func (ns *labelled) Get(key string) string {
	value, _ := ns.Lookup(key)
	return value
}

// selection is what the cluster's policies come to for some namespaces, which share it.
type selection struct {
	// sure are the scopes that apply: those of the policies that select the namespaces, and last the one without a selector.
	// unsure are those that may.
	sure, unsure []*scope
	// These are of all that are sure.
	lists  []*allowList
	grants []grant
	// hasRules is set if a scope of either kind has.
	hasRules bool
}

func (s *Set) newSelection(matches []match) *selection {
	sel := new(selection)
	for i, m := range matches {
		switch m {
		case isSelected:
			sel.sure = append(sel.sure, s.selected[i])
		case maybeSelected:
			sel.unsure = append(sel.unsure, s.selected[i])
		}
	}
	sel.sure = append(sel.sure, s.cluster)
	for _, sc := range sel.sure {
		sel.lists, sel.grants = append(sel.lists, sc.lists...), append(sel.grants, sc.grants...)
	}
	sel.hasRules = slices.ContainsFunc(slices.Concat(sel.sure, sel.unsure), (*scope).hasRules)
	return sel
}

// compileCluster gives each of the cluster's policies that has a selector a scope of its own, and merges the others.
func (s *Set) compileCluster(policies []zone.Policy, previous *Set, sameOptions bool) {
	if s.ofCluster = policies; sameOptions && slices.Equal(policies, previous.ofCluster) {
		s.cluster, s.selected = previous.cluster, previous.selected
		return
	}
	compile := func(sources []zone.Policy, old *scope) *scope {
		if sameOptions && old.isOf(sources) {
			return old
		}
		return s.compileScope("", sources, old)
	}
	var forAll []zone.Policy
	for i, p := range policies {
		if !p.HasSelector() {
			forAll = append(forAll, p)
			continue
		}
		var old *scope
		if at := slices.IndexFunc(previous.selected, func(sc *scope) bool { return sc.sources[0].Name == p.Name }); at >= 0 {
			old = previous.selected[at]
		}
		s.selected = append(s.selected, compile(policies[i:i+1], old))
	}
	s.cluster = compile(forAll, previous.cluster)
}

// markSelected tells the rules of a policy with a selector that they are not for every client.
func (sc *scope) markSelected() {
	for t := range tiers {
		for _, n := range sc.index(t).nodes {
			for _, rule := range [...]*Rule{n.self, n.below} {
				if rule != nil && !rule.selected { // an earlier block is marked, and in use
					rule.selected = true
				}
			}
		}
	}
}

// selectNamespaces matches every selector against every namespace, so that no query has to.
func (s *Set) selectNamespaces() {
	s.unselected = s.newSelection(nil)
	s.anyPod = s.newSelection(slices.Repeat([]match{maybeSelected}, len(s.selected)))
	s.unlabelled, s.subjects = s.unselected, map[string]subject{}
	if len(s.selected) == 0 {
		return
	}
	shared, matches := map[string]*selection{}, make([]match, len(s.selected))
	selectionOf := func(ns *labelled) *selection {
		for i, sc := range s.selected {
			matches[i] = sc.selector.match(ns)
		}
		if shared[string(matches)] == nil {
			shared[string(matches)] = s.newSelection(matches)
		}
		return shared[string(matches)]
	}
	s.unlabelled = selectionOf(new(labelled))
	if s.options.Labels != nil {
		for name, labels := range s.options.Labels() {
			s.subjects[name] = subject{own: &noRules, cluster: selectionOf(&labelled{name, labels})}
		}
	}
}

// find returns the cluster's rule of one tier. The closest name wins, and then a policy with a selector.
func (sel *selection) find(t tier, name []byte) (found *Rule) {
	for _, sc := range sel.sure {
		if rule := sc.index(t).find(name); rule != nil && (found == nil || len(rule.name) > len(found.name)) {
			found = rule
		}
	}
	if found != nil && t == blockTier {
		return found
	}
	for _, sc := range sel.unsure {
		switch rule := sc.index(t).find(name); {
		case rule == nil || found != nil && len(rule.name) < len(found.name):
		case rule.Fallback:
			return &sc.selector.fallbackDoubt
		default:
			return &sc.selector.doubt
		}
	}
	return found
}

func (sel *selection) allows(server netip.AddrPort) bool {
	return slices.ContainsFunc(sel.grants, func(g grant) bool { return g.port == server.Port() && g.prefix.Contains(server.Addr()) })
}
