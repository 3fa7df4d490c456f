package wire

import (
	"cmp"
	"slices"

	"github.com/miekg/dns"
)

// Sections returns the records that the reply would be sent with. They outlive its buffer.
func (r *Reply) Sections() (sections Sections, _ error) {
	if r.ttlCap.set {
		r.applyTTLCap()
	}
	msg, at, expanded := string(r.buf), r.recordsStart(), 0
	records := make([]Record, r.counts[Answer]+r.counts[Authority]+r.counts[Additional])
	var owner Name
	var packedOwner string
	var buf [MaxName]byte
	for i := range records {
		ownerLen, rrtype, size := measure(msg[at:])
		if msg[at:at+ownerLen] != packedOwner { // the records of a set share one string
			packedOwner, owner = msg[at:at+ownerLen], Name(AppendLower(buf[:0], appendExpanded(buf[:0], msg, at)))
			expanded += len(owner)
		}
		fixed, start, end := r.buf[at+ownerLen:], at+ownerLen+fixedLen, at+size
		records[i] = Record{owner, rrtype, be.Uint16(fixed[2:]), be.Uint32(fixed[4:]), msg[start:end]}
		if skip, names := compressedNames(rrtype); names > 0 {
			data := append(buf[:0], msg[start:start+skip]...)
			for start += skip; names > 0; names-- {
				data, start = appendExpanded(data, msg, start), start+nameLen(msg[start:])
			}
			records[i].Data = string(append(data, msg[start:end]...))
			expanded += len(data)
		}
		if expanded > maxExpanded {
			return Sections{}, errExpanded
		}
		at = end
	}
	for s, count := range r.counts {
		sections[s], records = records[:count:count], records[count:]
	}
	return sections, nil
}

// appendExpanded appends the name at an offset in a message that we wrote.
func appendExpanded(dst []byte, msg string, at int) []byte {
	for msg[at] != 0 {
		if msg[at] > MaxLabel {
			at = (int(msg[at])<<8 | int(msg[at+1])) & maxPointer
			continue
		}
		end := at + 1 + int(msg[at])
		dst, at = append(dst, msg[at:end]...), end
	}
	return append(dst, 0)
}

// AddSections appends as many of the records as fit. The reply holds only answers so far, and spells name at owner.
// With rotate, the first set of addresses among the answers is added as by [AddAddresses].
func (r *Reply) AddSections(sections *Sections, name Name, owner Owner, rotate bool) error {
	names := compressor{}
	names.note(name, int(owner))
	for s, records := range sections {
		records = withLeastTTLs(records)
		for len(records) > 0 && !r.truncated {
			first := &records[0]
			if at, spelled := names[first.Owner]; rotate && Section(s) == Answer && spelled && first.Addr() != "" {
				if n := SetLen(records); n > 1 {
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
	size := len(set[0].Data)
	packed := make([]byte, 0, len(set)*size)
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
