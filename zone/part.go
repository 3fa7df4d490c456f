package zone

import (
	"slices"
	"strings"

	"musterdns.io/muster/ptr"
)

// part is endpoints of one family that share their ports. In order, it has:
//
//   - a header: its flags, the cluster's length, the number of endpoints in two bytes,
//     and in three bytes each where the ports begin and end;
//   - the addresses;
//   - if it is named, where each hostname ends, as two bytes, and then the hostnames;
//   - any topology zones, the cluster and the ports.
type part string

const (
	partHeader = 10
	// An endpoint is known by its part and its place there, in one [ref].
	placeBits    = 10
	maxEndpoints = 1 << placeBits
)

type partFlags uint8

const (
	ipv6Part  partFlags = 1 << iota
	namedPart           // some endpoint has a hostname
	managedPart
	unreadyPart
	distrustedPart
)

func (f partFlags) when(set bool) partFlags {
	if set {
		return f
	}
	return 0
}

// appendPart adds a part with some endpoints, which decide its family and whether it is named.
func appendPart(packed []byte, flags partFlags, offered ports, cluster string, endpoints []EndpointSpec) []byte {
	named := slices.ContainsFunc(endpoints, func(m EndpointSpec) bool { return m.Hostname != "" })
	flags = flags&^(ipv6Part|namedPart) | ipv6Part.when(endpoints[0].Addr.Unmap().Is6()) | namedPart.when(named)
	start := len(packed)
	packed = append(packed, make([]byte, partHeader)...)
	var buf [16]byte
	for _, m := range endpoints {
		packed = append(packed, packAddr(&buf, m.Addr.Unmap())...)
	}
	if named {
		end := 0 // 1,024 labels stay below 65,536 bytes
		for _, m := range endpoints {
			end += len(m.Hostname)
			packed = append(packed, byte(end>>8), byte(end))
		}
		for _, m := range endpoints {
			packed = append(packed, strings.ToLower(m.Hostname)...)
		}
	}
	packed = append(append(appendTopology(packed, endpoints), cluster...), offered...)
	n, end := len(endpoints), len(packed)-start
	portsAt := end - len(offered)
	copy(packed[start:], []byte{
		byte(flags), byte(len(cluster)), byte(n >> 8), byte(n),
		byte(portsAt >> 16), byte(portsAt >> 8), byte(portsAt), byte(end >> 16), byte(end >> 8), byte(end),
	})
	return packed
}

// firstPart returns the part with which some text begins.
func firstPart(text string) part { return part(text[:part(text).offset(7)]) }

func (p part) offset(at int) int   { return int(p[at])<<16 | int(p[at+1])<<8 | int(p[at+2]) }
func (p part) is(f partFlags) bool { return partFlags(p[0])&f != 0 }
func (p part) endpoints() int      { return int(p[2])<<8 | int(p[3]) }
func (p part) ports() ports        { return ports(p[p.offset(4):]) }

// size is that of an address.
func (p part) size() int { return 4 + 12*int(partFlags(p[0])&ipv6Part) }

// details returns what follows the addresses, up to the cluster.
func (p part) details() string {
	return string(p[partHeader+p.endpoints()*p.size() : p.offset(4)-int(p[1])])
}

// cluster returns the labels of the cluster that the endpoints were imported from, if any.
func (p part) cluster() string { return string(p[p.offset(4)-int(p[1]) : p.offset(4)]) }

// pairAt reads one of some numbers of two bytes.
func pairAt(pairs string, place int) int { return int(pairs[2*place])<<8 | int(pairs[2*place+1]) }

// endpoint is one address in a slice.
type endpoint struct {
	part
	place int
}

func (m endpoint) addr() string { return string(m.part[partHeader+m.place*m.size():][:m.size()]) }

func (m endpoint) hostname() string {
	if !m.is(namedPart) {
		return ""
	}
	ends, from := m.details(), 0
	if m.place > 0 {
		from = pairAt(ends, m.place-1)
	}
	return ends[2*m.endpoints():][from:pairAt(ends, m.place)]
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
