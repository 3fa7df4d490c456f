package wire

import (
	"fmt"

	"github.com/miekg/dns"
)

// compressor has the offset of each name that a message spells so far, and of each of its suffixes (RFC 1035 section 4.1.4).
type compressor map[Name]Owner

// note takes in a name that stands in full at an offset.
func (c compressor) note(name Name, at int) {
	for ; name != Root && at <= maxPointer; at, name = at+1+int(name[0]), name[1+name[0]:] {
		if _, known := c[name]; !known {
			c[name] = Owner(at)
		}
	}
}

func (c compressor) appendName(msg []byte, name Name) []byte {
	for ; name != Root; name = name[1+name[0]:] {
		if at, known := c[name]; known {
			return be.AppendUint16(msg, pointerMark|uint16(at))
		}
		if len(msg) <= maxPointer {
			c[name] = Owner(len(msg))
		}
		msg = append(msg, name[:1+name[0]]...)
	}
	return append(msg, 0)
}

func (c compressor) appendRecord(msg []byte, r *Record) ([]byte, error) {
	msg = c.appendName(msg, r.Owner)
	msg = be.AppendUint64(msg, uint64(r.Type)<<48|uint64(r.Class)<<32|uint64(r.TTL))
	msg = append(msg, 0, 0)
	start := len(msg)
	at, names := compressedNames(r.Type)
	msg = append(msg, r.Data[:min(at, len(r.Data))]...)
	for range names {
		name, ok := nameAt(r.Data, at)
		if !ok {
			return nil, fmt.Errorf("a %s record lacks its data", dns.Type(r.Type))
		}
		msg, at = c.appendName(msg, name), at+len(name)
	}
	if target, ok := r.Target(); ok && names == 0 { // it may not be compressed, but its glue may point at it
		c.note(target, start+r.targetOffset())
	}
	msg = append(msg, r.Data[at:]...)
	be.PutUint16(msg[start-2:], uint16(len(msg)-start))
	return msg, nil
}
