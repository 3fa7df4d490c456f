package policy

// subject is all that applies to the clients of one namespace. Among thousands of namespaces
// a query's cost is its misses of the CPU's cache, so one lookup finds this, and it points to little else.
type subject struct {
	cluster *selection
	// own is noRules unless the namespace has rules beside its lists.
	own   *scope
	lists []*allowList
}

// subjectOf returns that of a namespace or, given "", of a client that is in none.
func (s *Set) subjectOf(namespace string) subject {
	if namespace == "" {
		return subject{own: &noRules, cluster: s.unselected}
	}
	if of, ok := s.subjects[namespace]; ok {
		return of
	}
	return subject{own: &noRules, cluster: s.unlabelled}
}

func (s *Set) selectionOf(namespace string) *selection { return s.subjectOf(namespace).cluster }

// addSubject gives a namespace its own policies.
func (s *Set) addSubject(namespace string, own *scope) {
	of := s.subjectOf(namespace)
	if of.lists = own.lists; own.hasRules() || !own.addresses.empty() {
		of.own = own
	}
	s.subjects[namespace] = of
}
