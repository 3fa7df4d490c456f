package zone

// The weight of an object is the most memory that it takes: its text twice, as during a relist, and its
// part of the indexes, which a change builds anew. It depends on the object alone, so replicas agree on it.
const (
	serviceWeight = 400
	sliceWeight   = 256
	partWeight    = 96
	addressWeight = 56
)

// Weight returns the bytes that a zone needs for the Service.
func (s *Service) Weight() int {
	return serviceWeight + 2*len(s.text) + addressWeight*len(s.exposure().addrs)/(1+4)
}

// Weight returns the bytes that a zone needs for the slice.
func (s *Slice) Weight() int {
	weight := sliceWeight + 2*(len(s.service)+len(s.record)) + 16*len(s.notReady)
	for _, p := range s.record.parts() {
		weight += partWeight + addressWeight*p.endpoints()
	}
	return weight
}

// Namespace returns the Service's namespace.
func (s *Service) Namespace() string { return Key(s.key()).Namespace() }

// Name returns the Service's name.
func (s *Service) Name() string {
	_, name := splitKey(s.key())
	return name
}

// Shared reports whether every tenant sees the Service.
func (s *Service) Shared() bool { return s.shared }
