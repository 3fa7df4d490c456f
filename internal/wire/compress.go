package wire

import (
	"fmt"
	"slices"

	"github.com/miekg/dns"
)

// compressor has the offset of each name that a message spells so far, and of each of its suffixes (RFC 1035 section 4.1.4).
type compressor struct {
	// first is the name that the records are for, and firstAt where the message spells it.
	first   Name
	firstAt int
	// The next few are enough for most replies, and need no allocation.
	count   int
	names   [16]Name
	offsets [16]Owner
	more    map[Name]Owner
}

func (c *compressor) find(name Name) (at Owner, known bool) {
	// One byte mostly tells that it is no suffix of the first, and spares a call.
	if from := len(c.first) - len(name); from >= 0 && c.first[from] == name[0] && c.firstAt+from <= maxPointer && name.Covers([]byte(c.first)) {
		return Owner(c.firstAt + from), true
	}
	if i := slices.Index(c.names[:c.count], name); i >= 0 {
		return c.offsets[i], true
	}
	if c.more != nil {
		at, known = c.more[name]
	}
	return at, known
}

// add takes in a name that is not known yet, without its suffixes.
func (c *compressor) add(name Name, at int) {
	if c.count < len(c.names) {
		c.names[c.count], c.offsets[c.count] = name, Owner(at)
		c.count++
		return
	}
	if c.more == nil {
		c.more = map[Name]Owner{}
	}
	c.more[name] = Owner(at)
}

// note takes in a name that stands in full at an offset.
func (c *compressor) note(name Name, at int) {
	for ; name != Root && at <= maxPointer; at, name = at+1+int(name[0]), name[1+name[0]:] {
		if _, known := c.find(name); !known {
			c.add(name, at)
		}
	}
}

func (c *compressor) appendName(msg []byte, name Name) []byte {
	for labels := 0; name[labels] != 0; labels += 1 + int(name[labels]) {
		if at, known := c.find(name[labels:]); known {
			if labels > 0 { // even an empty append is a call
				msg = append(msg, name[:labels]...)
			}
			return be.AppendUint16(msg, pointerMark|uint16(at))
		}
		if len(msg)+labels <= maxPointer {
			c.add(name[labels:], len(msg)+labels)
		}
	}
	return append(msg, name...)
}

func (c *compressor) appendRecord(msg []byte, r *Record) ([]byte, error) {
	msg = c.appendName(msg, r.Owner)
	msg = be.AppendUint64(msg, uint64(r.Type)<<48|uint64(r.Class)<<32|uint64(r.TTL))
	msg = append(msg, 0, 0)
	start := len(msg)
	at, names := compressedNames(r.Type)
	if at > 0 {
		msg = append(msg, r.Data[:min(at, len(r.Data))]...)
	}
	for range names {
		name, ok := nameAt(r.Data, at)
		if !ok {
			return nil, fmt.Errorf("a %s record lacks its data", dns.Type(r.Type))
		}
		msg, at = c.appendName(msg, name), at+len(name)
	}
	if names == 0 {
		if target, ok := r.Target(); ok { // it may not be compressed, but its glue may point at it
			c.note(target, start+r.targetOffset())
		}
	}
	msg = append(msg, r.Data[at:]...)
	be.PutUint16(msg[start-2:], uint16(len(msg)-start))
	return msg, nil
}
