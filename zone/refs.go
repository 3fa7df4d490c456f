package zone

import (
	"math"
	"slices"

	"musterdns.io/muster/internal/wire"
)

// ref is a hash above an endpoint's number. Sorting integers is several times
// faster than sorting names, and still brings equal endpoints together.
type ref uint64

func (r ref) hash() uint32 { return uint32(r >> 32) }

// gone is the new number of a part that is no longer published.
const gone = -1

// mergeRefs sorts the first n refs, and merges the old ones in with them, from
// the back. For each old part's number, moved has the new one.
func mergeRefs(refs []ref, n int, old []ref, moved []int, tie func(a, b ref) int) {
	sortRefs(refs[:n], tie)
	end := len(refs)
	for _, r := range slices.Backward(old) {
		to := moved[uint32(r)>>placeBits]
		if to == gone {
			continue
		}
		r = ref(r.hash())<<32 | ref(to<<placeBits) | r%maxEndpoints
		for n > 0 && (refs[n-1].hash() > r.hash() || refs[n-1].hash() == r.hash() && tie(refs[n-1], r) > 0) {
			n, end = n-1, end-1
			refs[end] = refs[n]
		}
		end--
		refs[end] = r
	}
}

// sortRefs sorts by hash, and equal hashes by tie.
func sortRefs(refs []ref, tie func(a, b ref) int) {
	slices.Sort(refs)
	for len(refs) > 0 {
		n := runLen(refs)
		if n > 1 {
			slices.SortFunc(refs[:n], tie)
		}
		refs = refs[n:]
	}
}

// runLen returns how many refs share the first one's hash.
func runLen(refs []ref) int {
	n := 1
	for n < len(refs) && refs[n].hash() == refs[0].hash() {
		n++
	}
	return n
}

// ringStart returns the first of some refs, all of one family if their hashes tell it, at or after a position.
func ringStart(refs []ref, position uint32) int {
	at, _ := slices.BinarySearch(refs, ref(refs[0].hash()&^wire.MaxPosition|position)<<32)
	if at == len(refs) {
		return 0
	}
	return at
}

// withHash returns the run of refs that have the hash.
func withHash(refs []ref, hash uint32) []ref {
	at, _ := slices.BinarySearch(refs, ref(hash)<<32)
	if at == len(refs) || refs[at].hash() != hash {
		return nil
	}
	if at+1 == len(refs) || refs[at+1].hash() != hash {
		return refs[at : at+1]
	}
	n, _ := slices.BinarySearch(refs[at:], ref(hash)<<32|math.MaxUint32)
	return refs[at : at+n]
}
