package wire

import (
	"math/bits"
	"math/rand/v2"

	"github.com/miekg/dns"
)

// A set that is too large for a reply is cut by consistent hashing. Its records and the client have
// positions on a ring, and the client gets the records that follow it there. So every server gives one
// client the same subset, and a record that comes or goes changes that by one. Only the order is random.

// MaxPosition is the last position on the ring.
const MaxPosition = 1<<31 - 1

// Position returns the place of a packed address, or of a name, on the ring. Replicas and
// agents of different releases serve one client, so it must never change.
func Position[T string | []byte](key T) uint32 {
	hash := uint64(len(key))
	for ; len(key) >= 4; key = key[4:] {
		hash = mix(hash ^ uint64(uint32(key[0])|uint32(key[1])<<8|uint32(key[2])<<16|uint32(key[3])<<24)<<8)
	}
	for i := range len(key) {
		hash = mix(hash ^ uint64(key[i]))
	}
	return uint32(mix(hash) >> 33)
}

func mix(word uint64) uint64 {
	high, low := bits.Mul64(word^0xa0761d6478bd642f, 0x9e3779b97f4a7c15)
	return high ^ low
}

// ClientPosition returns the place of the client on the ring.
func (r *Reply) ClientPosition() uint32 {
	addr := r.query.Client.As16()
	return Position(addr[:])
}

// distance returns how far a record lies after the client.
func distance[T string | []byte](client uint32, key T) uint32 {
	return (Position(key) - client) & MaxPosition
}

// Room returns the bytes that are left for records.
func (r *Reply) Room() int { return r.room - len(r.buf) }

// AddressRoom returns how many more records fit that hold an address of this size.
func (r *Reply) AddressRoom(size int) int { return max(r.Room(), 0) / (2 + fixedLen + size) }

// Turn picks which of n records comes first, so that clients that take the first record spread evenly.
func (r *Reply) Turn(n int) int {
	if n < 2 {
		return 0
	}
	r.rotated = true
	return rand.IntN(n)
}

// MarkRotated says that records are being added whose order is random already.
func (r *Reply) MarkRotated() { r.rotated = true }

// Rotated reports whether the reply has a set whose order is random.
func (r *Reply) Rotated() bool { return r.rotated }

// Mark is where a set of records begins in a reply.
type Mark struct {
	at    int
	count uint16
}

// Mark returns the place of the next record.
func (r *Reply) Mark() Mark {
	return Mark{len(r.buf), r.counts[Answer] + r.counts[Authority] + r.counts[Additional]}
}

// Rotate starts the records that were added since a mark at a random one. Nothing may point into them yet.
// Those that a pointer cannot reach stay where they are. It returns where the former first
// record now begins, and where the records that have moved end.
func (r *Reply) Rotate(from Mark) (first, end Owner) {
	at, n := len(r.buf), int(r.Mark().count-from.count)
	if at > maxPointer {
		for at, n = from.at, 0; r.recordEnd(at) <= maxPointer; n++ {
			at = r.recordEnd(at)
		}
	}
	if n < 2 {
		return Owner(from.at), Owner(at)
	}
	split := from.at
	for range r.Turn(n) {
		split = r.recordEnd(split)
	}
	rotate(r.buf[from.at:at], split-from.at)
	return Owner(from.at + at - split), Owner(at)
}

func (r *Reply) recordEnd(at int) int {
	at += nameLen(r.buf[at:]) + fixedLen
	return at + int(be.Uint16(r.buf[at-2:]))
}

// rotate moves the first n bytes to the end. Until one side fits on the stack, which
// in a reply of the usual sizes one does at once, it swaps blocks (Gries and Mills).
func rotate(b []byte, n int) {
	var scratch [640]byte
	for n > len(scratch) && len(b)-n > len(scratch) {
		size := min(n, len(b)-n)
		for at := 0; at < size; at += len(scratch) {
			chunk := scratch[:copy(scratch[:], b[at:size])]
			copy(b[at:], b[n+at:][:len(chunk)])
			copy(b[n+at:], chunk)
		}
		if size < n {
			n -= size
		}
		b = b[size:]
	}
	if rest := len(b) - n; n <= rest {
		copy(scratch[:], b[:n])
		copy(b, b[n:])
		copy(b[rest:], scratch[:n])
	} else {
		copy(scratch[:], b[n:])
		copy(b[rest:], b[:n])
		copy(b, scratch[:rest])
	}
}

// AddAddresses appends a set of addresses in a random order, or the client's subset if not all fit.
// Each stride of packed ends with an address of the size, which is 4 or 16.
func AddAddresses[T string | []byte](r *Reply, s Section, owner Owner, ttl uint32, packed T, stride, size int) {
	rrtype, n := dns.TypeA, len(packed)/stride
	if size == 16 {
		rrtype = dns.TypeAAAA
	}
	var addr [16]byte
	if fit := r.AddressRoom(size); n > fit {
		client, from := r.ClientPosition(), r.Mark()
		farthest := reach(client, packed, stride, size, fit)
		for end := stride; end <= len(packed); end += stride {
			if distance(client, packed[end-size:end]) <= farthest {
				r.Add(s, owner, rrtype, ttl, addr[:copy(addr[:], packed[end-size:end])])
			}
		}
		r.Rotate(from)
		r.truncated = true
		return
	}
	turn := r.Turn(n)
	for i := range n {
		end := ((turn+i)%n + 1) * stride
		r.Add(s, owner, rrtype, ttl, addr[:copy(addr[:], packed[end-size:end])])
	}
}

// reach returns a distance from the client within which just count of the addresses lie, or more if some
// share a position. It finds that digit by digit, which takes no memory, and seldom more than two passes.
func reach[T string | []byte](client uint32, packed T, stride, size, count int) uint32 {
	found := uint32(0)
	for shift := 24; ; shift -= 8 {
		var counts [256]int32
		for end := stride; end <= len(packed); end += stride {
			if d := distance(client, packed[end-size:end]) >> shift; d>>8 == found {
				counts[uint8(d)]++
			}
		}
		digit := 0
		for ; int(counts[digit]) < count; digit++ {
			count -= int(counts[digit])
		}
		found = found<<8 | uint32(digit)
		if int(counts[digit]) == count || shift == 0 {
			return found<<shift | (1<<shift - 1)
		}
	}
}
