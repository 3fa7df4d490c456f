package zone

import (
	"cmp"
	"iter"
	"strings"

	"musterdns.io/muster/internal/wire"
)

// Host is an endpoint of a slice of type FQDN: a name in place of an address.
type Host struct {
	// Hostname is the endpoint's label. Without one, the label is its target with dashes for the dots.
	Hostname string
	Target   wire.Name
}

// hosts is a packed list. Each host is its hostname and its target, each behind its length.
type hosts string

// maxHosts is how many hosts of one Service a query looks at.
const maxHosts = 1000

// packHosts leaves out a host whose hostname is no label, and says so.
func packHosts(list []Host) (_ hosts, err error) {
	var packed []byte
	for _, h := range list {
		if h.Hostname != "" {
			if bad := checkLabel("hostname", h.Hostname); bad != nil {
				err = cmp.Or(err, bad)
				continue
			}
		}
		packed = wire.AppendLabel(wire.AppendLabel(packed, strings.ToLower(h.Hostname)), string(h.Target))
	}
	return hosts(packed), err
}

func (hs hosts) all() iter.Seq[Host] {
	return func(yield func(Host) bool) {
		for rest := string(hs); rest != ""; {
			split := 1 + int(rest[0])
			end := split + 1 + int(rest[split])
			if !yield(Host{rest[1:split], wire.Name(rest[split+1 : end])}) {
				return
			}
			rest = rest[end:]
		}
	}
}

// label returns the host's name within its Service, which may be too long to be asked for.
func (h Host) label(buf *[wire.MaxName]byte) []byte {
	if h.Hostname != "" {
		return append(buf[:0], h.Hostname...)
	}
	label := buf[:copy(buf[:], h.Target)]
	for at := 0; h.Target[at] != 0; at += 1 + int(h.Target[at]) {
		label[at] = '-'
	}
	return label[1:max(len(label)-1, 1)]
}

// host returns the target of the first host with a label, or with none the first of all: a name has only one CNAME.
func (e *entry) host(label []byte) wire.Name {
	seen := 0
	for _, s := range e.slices() {
		for h := range s.hosts().all() {
			var buf [wire.MaxName]byte
			if len(label) == 0 || string(h.label(&buf)) == string(label) {
				return h.Target
			}
			if seen++; seen == maxHosts {
				return ""
			}
		}
	}
	return ""
}
