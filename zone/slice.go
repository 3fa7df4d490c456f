package zone

import (
	"cmp"
	"hash/maphash"
	"iter"
	"net/netip"
	"slices"
	"strings"

	"musterdns.io/muster/ptr"
)

// SliceSpec is what DNS needs of an EndpointSlice, or of a v1 Endpoints object.
type SliceSpec struct {
	Namespace, Name string
	Service         string
	// Imported gives the slice to the ServiceImport named Service. Cluster is then where its endpoints are.
	Imported bool
	Cluster  string
	// Managed is true when the object says that it is the controller's, and is not being deleted.
	Managed bool
	Groups  []Group
	Hosts   []Host
	// NotReady are the addresses of the endpoints that are in no group. They have no records.
	NotReady []netip.Addr
}

// Group is endpoints that share their ports.
type Group struct {
	Ports     []Port
	Endpoints []EndpointSpec
	// Unready endpoints are published only for a Service that tolerates them.
	Unready bool
	// Distrusted endpoints do not count as the controller's. The zone sets it: see [Zone.DistrustShortClaims].
	Distrusted bool
}

// EndpointSpec is one address of an endpoint.
type EndpointSpec struct {
	Addr netip.Addr
	// Hostname is the endpoint's label. Without one, the label is its address with dashes.
	Hostname string
	// Zone is the topology zone, for [State] and zonal names. One of more than 63 bytes is left out.
	Zone string
}

// Slice is some of a Service's endpoints in compact, immutable form.
type Slice struct {
	service string // the Service's key
	record  sliceRecord
	// notReady is only read as the slice is set, and makes no two slices differ.
	notReady []addrHash
	// unready counts such endpoints, 16 bits for each family. Only a person reads it.
	unready uint32
}

// sliceRecord is a field with a slice's name, one with its hosts, and then its parts.
type sliceRecord string

func (r sliceRecord) name() string {
	name, _ := cutField(string(r))
	return name
}

func (r sliceRecord) hosts() hosts {
	packed, _ := r.split()
	return packed
}

func (r sliceRecord) split() (_ hosts, parts string) {
	_, rest := cutField(string(r))
	packed, parts := cutField(rest)
	return hosts(packed), parts
}

// parts yields the parts, and where in the record each begins.
func (r sliceRecord) parts() iter.Seq2[int, part] {
	return func(yield func(int, part) bool) {
		for _, rest := r.split(); rest != ""; {
			p := firstPart(rest)
			if !yield(len(r)-len(rest), p) {
				return
			}
			rest = rest[len(p):]
		}
	}
}

// NewSlice packs a slice. An endpoint whose hostname is no label is left out, and
// the slice is then returned with an error.
func NewSlice(spec SliceSpec) (*Slice, error) {
	key, err := serviceKey(spec.Namespace, spec.Service, spec.Imported)
	if err != nil {
		return nil, err
	}
	packedHosts, err := packHosts(spec.Hosts)
	cluster, badCluster := packCluster(spec.Cluster)
	err = cmp.Or(err, badCluster)
	s := &Slice{unready: countUnready(&spec)}
	var buf [16]byte
	for i := 0; spec.Managed && i < len(spec.NotReady); i++ {
		s.notReady = append(s.notReady, hashAddr(borrow(packAddr(&buf, spec.NotReady[i].Unmap()))))
	}
	text := appendField(appendField(append(make([]byte, 0, 4096), key...), strings.ToLower(spec.Name)), packedHosts)
	for _, group := range spec.Groups {
		err = cmp.Or(err, checkPorts(group.Ports))
		flags, offered := managedPart.when(spec.Managed)|unreadyPart.when(group.Unready)|distrustedPart.when(group.Distrusted), packPorts(group.Ports)
		for _, size := range [...]int{4, 16} {
			endpoints, bad := usableEndpoints(group.Endpoints, size)
			err = cmp.Or(err, bad)
			for chunk := range slices.Chunk(endpoints, maxEndpoints) {
				text = appendPart(text, flags, offered, cluster, chunk)
			}
		}
	}
	packed := string(text)
	s.service, s.record = packed[:len(key)], sliceRecord(packed[len(key):])
	return s, err
}

// usableEndpoints returns the endpoints whose addresses have the size, and whose hostnames are labels.
func usableEndpoints(all []EndpointSpec, size int) (usable []EndpointSpec, err error) {
	for i, m := range all {
		if m.Addr.Unmap().BitLen() != 8*size {
			continue
		}
		if m.Hostname != "" {
			if bad := checkLabel("hostname", m.Hostname); bad != nil {
				err = cmp.Or(err, bad)
				continue
			}
		}
		if len(usable) == i {
			usable = all[: i+1 : i+1] // usually all are, and need no copy
		} else {
			usable = append(usable, m)
		}
	}
	return usable, err
}

// Namespace returns the slice's namespace.
func (s *Slice) Namespace() string { return Key(s.service).Namespace() }

// Name returns the slice's name.
func (s *Slice) Name() string { return s.record.name() }

// sliceID names a slice. It tells a Service's from an import's, since one EndpointSlice can be both.
type sliceID struct {
	namespace, name string
	imported        bool
}

func (s *Slice) id() sliceID { return sliceID{s.Namespace(), s.Name(), isImport(s.service)} }

func (e *entry) sliceID(r sliceRecord) sliceID { return (&Slice{service: e.key(), record: r}).id() }

// key is the slice's in [Zone.slices].
func (id sliceID) key() ptr.Key { return ptr.Key(maphash.Comparable(hashSeed, id)) }

func compareSlices(a, b Slice) int { return strings.Compare(a.Name(), b.Name()) }

// hasSlice reports whether slices that are in order have one of a name.
func hasSlice(all []Slice, name string) bool {
	_, found := slices.BinarySearchFunc(all, name, func(s Slice, name string) int { return strings.Compare(s.Name(), name) })
	return found
}
