package wire

import (
	"cmp"
	"slices"

	"github.com/miekg/dns"
)

// Sections returns the records that the reply would be sent with. They outlive its buffer.
func (r *Reply) Sections() (sections Sections, _ error) {
	err := r.ReadSections(&sections, new(Arena))
	return sections, err
}

// ReadSections is [Reply.Sections] for records that last until an arena is reset. After an error the sections are as they were.
func (r *Reply) ReadSections(sections *Sections, a *Arena) error {
	if r.ttlCap.set {
		r.applyTTLCap()
	}
	msg, at, expanded := a.Keep(r.buf), r.recordsStart(), 0
	records := a.Records(int(r.counts[Answer] + r.counts[Authority] + r.counts[Additional]))
	var owner Name
	var packedOwner string
	for i := range records {
		ownerLen, rrtype, size := measure(msg[at:])
		if msg[at:at+ownerLen] != packedOwner { // the records of a set share one string
			packedOwner, owner = msg[at:at+ownerLen], Name(a.Lower(expand(a, msg, at)))
			expanded += len(owner)
		}
		record, fixed, start, end := &records[i], r.buf[at+ownerLen:], at+ownerLen+fixedLen, at+size
		record.Owner, record.Type, record.Class, record.TTL, record.Data = owner, rrtype, be.Uint16(fixed[2:]), be.Uint32(fixed[4:]), msg[start:end]
		if skip, names := compressedNames(rrtype); names > 0 {
			data := append(a.Buffer(), msg[start:start+skip]...)
			for start += skip; names > 0; names-- {
				data, start = appendExpanded(data, msg, start), start+nameLen(msg[start:])
			}
			expanded += len(data)
			record.Data = a.Keep(append(data, msg[start:end]...))
		}
		if expanded > maxExpanded {
			return errExpanded
		}
		at = end
	}
	for s, count := range &r.counts {
		sections[s], records = records[:count:count], records[count:]
	}
	return nil
}

// expand returns the name at an offset in a message that we wrote. Most owners only point at a part of the question.
func expand(a *Arena, msg string, at int) string {
	if msg[at] > MaxLabel {
		at = (int(msg[at])<<8 | int(msg[at+1])) & maxPointer
	}
	if name, whole := nameAt(msg, at); whole {
		return string(name)
	}
	return a.Keep(appendExpanded(a.Buffer(), msg, at))
}

// appendExpanded appends the name at an offset in a message that we wrote.
func appendExpanded(dst []byte, msg string, at int) []byte {
	from := at
	for msg[at] != 0 {
		if msg[at] <= MaxLabel {
			at += 1 + int(msg[at])
			continue
		}
		dst = append(dst, msg[from:at]...)
		at = (int(msg[at])<<8 | int(msg[at+1])) & maxPointer
		from = at
	}
	return append(dst, msg[from:at+1]...)
}

// AddSections appends as many of the records as fit. The reply holds only answers so far, and spells name at owner.
// With rotate, the first set of addresses among the answers is added as by [AddAddresses].
func (r *Reply) AddSections(sections *Sections, name Name, owner Owner, rotate bool) error {
	var names compressor
	names.first, names.firstAt = name, int(owner)
	for s, records := range sections {
		if len(records) > 1 {
			records = withLeastTTLs(records)
		}
		for len(records) > 0 && !r.truncated {
			first := &records[0]
			if rotate && Section(s) == Answer && len(records) > 1 && first.Addr() != "" {
				if at, spelled := names.find(first.Owner); spelled && records[1].set() == first.set() {
					n := SetLen(records)
					r.addAddressSet(records[:n], at)
					records, rotate = records[n:], false
					continue
				}
			}
			msg, err := names.appendRecord(r.buf, first)
			if err != nil {
				return err
			}
			if r.fits(len(msg) - len(r.buf)) {
				r.buf, records = msg, records[1:]
				r.counts[s]++
			}
		}
	}
	return nil
}

func (r *Reply) addAddressSet(set []Record, owner Owner) {
	var room [1024]byte
	size, packed := len(set[0].Data), room[:0]
	for i := range set {
		if len(set[i].Data) == size {
			packed = append(packed, set[i].Data...)
		}
	}
	AddAddresses(r, Answer, owner, set[0].TTL, packed, size, size)
}

// Fits reports whether [Reply.AddSections] would add all of the records.
func (r *Reply) Fits(sections *Sections, name Name, owner Owner) bool {
	trial := *r // it writes only past the end of this reply
	return trial.AddSections(sections, name, owner, false) == nil && !trial.truncated
}

// SortForClient puts the addresses and SRV records among some records in their order on the ring, from
// the client on, so that a cut leaves it the same ones whatever order they came in.
func (r *Reply) SortForClient(records []Record) {
	client := r.ClientPosition()
	for len(records) > 0 {
		n := 1
		for n < len(records) && sortedTogether(&records[0], &records[n]) {
			n++
		}
		slices.SortFunc(records[:n], func(a, b Record) int {
			keyA, keyB := ringKey(&a), ringKey(&b)
			return cmp.Or(cmp.Compare(distance(client, keyA), distance(client, keyB)), cmp.Compare(keyA, keyB))
		})
		records = records[n:]
	}
}

// sortedTogether reports whether both records are addresses, as in glue, or both SRV records.
func sortedTogether(a, b *Record) bool {
	return ringKey(a) != "" && ringKey(b) != "" && (a.Type == dns.TypeSRV) == (b.Type == dns.TypeSRV)
}

// ringKey returns what decides a record's position. An SRV's weight does not, since it changes with the size of its set.
// Like [Position], the key must never change.
func ringKey(r *Record) string {
	if target, ok := r.Target(); ok && r.Type == dns.TypeSRV {
		return target.String() + r.Data[4:6]
	}
	return r.Addr()
}
