package watch

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"musterdns.io/muster/internal/policy"
	"musterdns.io/muster/zone"
)

// policyStore keeps the policies of one kind within the limits on their number and weight. It
// keeps no text of those that it leaves out, so only a new list can fill room that falls free.
type policyStore struct {
	*Feed
	resource string
	publish  func([]zone.Policy)
	// relist asks for that list. Manifests, which are read whole, need none.
	relist func()

	mu   sync.Mutex     // a list that was given up may still be reading held
	held []policy.Dated // never changed in place
	// surplus stands for the refused policies that have rules, with one entry for a namespace.
	surplus []policy.Dated
	crowded atomic.Bool // a policy has been refused since relist was last called
}

// collectStep is how many policies a list may run past the limits. To admit them one by one would be quadratic.
const collectStep = 64

func (s *policyStore) store() store[policy.Dated] {
	var collected atomic.Int64 // a list that was given up may still be running
	return store[policy.Dated]{
		set: func(p policy.Dated) { s.replace(append(s.without(p.Namespace, p.Name), p)) },
		remove: func(namespace, name string) {
			if s.replace(s.without(namespace, name)); s.crowded.Swap(false) {
				s.relist()
			}
		},
		replace: s.replace,
		collect: func(all []policy.Dated, p policy.Dated) []policy.Dated {
			if all = append(all, p); collected.Add(1)%collectStep == 0 {
				held, surplus := s.admit(all)
				s.mu.Lock()
				defer s.mu.Unlock()
				policy.FitPart(held, s.held)
				return append(held, surplus...)
			}
			return all
		},
	}
}

func (s *policyStore) without(namespace, name string) []policy.Dated {
	return slices.DeleteFunc(slices.Concat(s.held, s.surplus), func(p policy.Dated) bool { return p.Namespace == namespace && p.Name == name })
}

// several is the name of a namespace's surplus if that is more than one policy. Only a new list takes it away.
const several = "(several)"

// admit takes policies and earlier surplus.
func (s *policyStore) admit(all []policy.Dated) (held, surplus []policy.Dated) {
	byNamespace, specs := map[string]policy.Dated{}, map[policy.Origin]string{}
	note := func(namespace, name string) {
		if _, ok := byNamespace[namespace]; ok {
			name = several
		}
		byNamespace[namespace] = policy.Surplus(namespace, name)
	}
	for _, p := range all {
		if p.IsSurplus() {
			note(p.Namespace, p.Name)
		} else {
			specs[policy.Origin{Namespace: p.Namespace, Name: p.Name}] = p.Spec
		}
	}
	held, refused := policy.Admit(slices.DeleteFunc(all, policy.Dated.IsSurplus))
	for _, p := range refused {
		s.crowded.Store(true)
		s.odd(s.resource, p.Object(), errors.New(p.Message))
		if policy.HasRules(specs[policy.Origin{Namespace: p.Namespace, Name: p.Name}]) {
			note(p.Namespace, p.Name)
		}
	}
	return held, slices.Collect(maps.Values(byNamespace))
}

func (s *policyStore) replace(all []policy.Dated) {
	held, surplus := s.admit(all)
	if policy.Fit(held) {
		s.relist()
	}
	s.mu.Lock()
	s.held, s.surplus = held, surplus
	s.mu.Unlock()
	s.publish(policy.Undated(slices.Concat(held, surplus)))
}
