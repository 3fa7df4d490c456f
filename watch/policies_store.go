package watch

import (
	"slices"

	"musterdns.io/muster/internal/policy"
	"musterdns.io/muster/watch/convert"
	"musterdns.io/muster/zone"
)

// policyStore keeps the policies of one kind within the limits on their number and weight. It
// keeps no text of those that it leaves out, so only a new list can fill room that falls free.
type policyStore struct {
	*Feed
	resource string
	publish  func([]zone.Policy)
	// relist asks for that list.
	relist func()

	held      []policy.Dated // never changed in place
	surplus   []policy.Dated
	overLimit bool // a policy has been refused since relist was last called
}

// collectStep is how many policies a list may run past the limits. To admit them one by one would be quadratic.
const collectStep = 64

func (s *policyStore) store() store[policy.Dated] {
	collected := 0
	return store[policy.Dated]{
		set: func(p policy.Dated) { s.replace(append(s.without(p.Namespace, p.Name), p)) },
		remove: func(namespace, name string) {
			if s.replace(s.without(namespace, name)); s.overLimit {
				s.overLimit = false
				s.relist()
			}
		},
		replace: s.replace,
		collect: func(all []policy.Dated, p policy.Dated) []policy.Dated {
			all = append(all, p)
			if collected++; collected%collectStep == 0 {
				held, surplus := s.admit(all)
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

func (s *policyStore) admit(all []policy.Dated) (held, surplus []policy.Dated) {
	return convert.AdmitPolicies(all, func(object string, err error) {
		s.overLimit = true
		s.skip(s.resource, object, err)
	})
}

func (s *policyStore) replace(all []policy.Dated) {
	held, surplus := s.admit(all)
	if policy.Fit(held) {
		s.relist()
	}
	s.held, s.surplus = held, surplus
	s.publish(policy.Undated(slices.Concat(held, surplus)))
}
