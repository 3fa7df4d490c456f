package zone

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"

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
	id      string // see sliceID
	service string // the Service's key
	hosts   hosts
	parts   []part
	onePart [1]part // room for parts, which are seldom more
	// notReady is only read as the slice is set, and makes no two slices differ.
	notReady []addrHash
	// unready counts such endpoints, 16 bits for each family. It alone changes, and only a person reads it.
	unready atomic.Uint32
}

// An endpoint is known by its part and its place there, in one uint32.
const (
	placeBits    = 10
	maxEndpoints = 1 << placeBits
)

// part is endpoints of one family that share their ports. It holds no pointer for an endpoint.
type part struct {
	// data is the addresses; then, if any endpoint has a hostname, where each
	// hostname ends, as two bytes; then the hostnames; then any topology zones; then the cluster.
	data       string
	ports      ports
	endpoints  uint16
	size       uint8 // of an address
	clusterLen uint8
	managed    bool
	unready    bool
	distrusted bool
	named      bool // some endpoint has a hostname
}

// NewSlice packs a slice. An endpoint whose hostname is no label is left out, and
// the slice is then returned with an error.
func NewSlice(spec SliceSpec) (*Slice, error) {
	key, err := serviceKey(spec.Namespace, spec.Service, spec.Imported)
	if err != nil {
		return nil, err
	}
	s := Slice{id: sliceID(spec.Namespace, spec.Name, spec.Imported), service: key}
	s.hosts, err = packHosts(spec.Hosts)
	cluster, badCluster := packCluster(spec.Cluster)
	err = cmp.Or(err, badCluster)
	var buf [16]byte
	for i := 0; spec.Managed && i < len(spec.NotReady); i++ {
		s.notReady = append(s.notReady, hashAddr(borrow(packAddr(&buf, spec.NotReady[i].Unmap()))))
	}
	for _, group := range spec.Groups {
		err = cmp.Or(err, checkPorts(group.Ports))
		template := part{ports: packPorts(group.Ports), managed: spec.Managed, unready: group.Unready, distrusted: group.Distrusted}
		for _, size := range [...]int{4, 16} {
			endpoints, bad := usableEndpoints(group.Endpoints, size)
			err = cmp.Or(err, bad)
			for chunk := range slices.Chunk(endpoints, maxEndpoints) {
				p := packPart(template, chunk)
				p.data, p.clusterLen = p.data+cluster, uint8(len(cluster))
				s.parts = append(s.parts, p)
			}
		}
	}
	packed := s.gathered()
	packed.unready.Store(countUnready(&spec))
	return packed, err
}

// gathered returns a copy that is two objects, itself and all of its text, since the collector's time goes by their number.
func (s *Slice) gathered() *Slice {
	next, size := new(Slice), len(s.id)+len(s.service)
	for i := range s.parts {
		size += len(s.parts[i].data) + len(s.parts[i].ports)
	}
	text := arena(make([]byte, size))
	next.id, next.service = text.keep(s.id), text.keep(s.service)
	next.hosts, next.notReady = s.hosts, s.notReady
	next.parts = append(next.onePart[:0], s.parts...)
	for i := range next.parts {
		p := &next.parts[i]
		p.ports, p.data = ports(text.keep(string(p.ports))), text.keep(p.data)
	}
	return next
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

// sliceID tells a Service's slice from an import's, since one EndpointSlice can be both.
func sliceID(namespace, name string, imported bool) string {
	if imported {
		namespace = "imported " + namespace
	}
	return strings.ToLower(namespace + "/" + name)
}

func packPart(p part, endpoints []EndpointSpec) part {
	p.endpoints, p.size = uint16(len(endpoints)), uint8(endpoints[0].Addr.Unmap().BitLen()/8)
	var room [4096]byte
	data := room[:0]
	var buf [16]byte
	for _, m := range endpoints {
		data = append(data, packAddr(&buf, m.Addr.Unmap())...)
	}
	if p.named = slices.ContainsFunc(endpoints, func(m EndpointSpec) bool { return m.Hostname != "" }); p.named {
		end := 0 // 1,024 labels stay below 65,536 bytes
		for _, m := range endpoints {
			end += len(m.Hostname)
			data = append(data, byte(end>>8), byte(end))
		}
		for _, m := range endpoints {
			data = append(data, strings.ToLower(m.Hostname)...)
		}
	}
	p.data = string(appendTopology(data, endpoints))
	return p
}

// Namespace returns the slice's namespace.
func (s *Slice) Namespace() string { return Key(s.service).Namespace() }

func (s *Slice) equal(other *Slice) bool {
	return s.id == other.id && s.service == other.service && s.hosts == other.hosts && slices.Equal(s.parts, other.parts)
}

// endpoint is one address in a slice.
type endpoint struct {
	*part
	place int
}

func (m endpoint) addr() string { return m.data[m.place*int(m.size):][:m.size] }

func (m endpoint) hostname() string {
	if !m.named {
		return ""
	}
	ends := m.data[int(m.endpoints)*int(m.size):]
	end := func(place int) int { return int(ends[2*place])<<8 | int(ends[2*place+1]) }
	from := 0
	if m.place > 0 {
		from = end(m.place - 1)
	}
	return ends[2*int(m.endpoints):][from:end(m.place)]
}

// labelBuf has room for any label.
type labelBuf [64]byte

// label returns the endpoint's name within its Service.
func (m endpoint) label(buf *labelBuf) []byte {
	if hostname := m.hostname(); hostname != "" {
		return append(buf[:0], hostname...)
	}
	return ptr.AppendDashed(buf[:0], unpackAddr(m.addr()))
}
