package traffic

// kept holds the latest queries of one class. Equal ones share a place. When it is full, the client
// that holds the most places gives up its oldest, so a flood from one client pushes out only its own.
type kept struct {
	// places lie apart from the records, since each addition reads all of them.
	places  []place
	records []keptRecord
}

type place struct {
	// key is a hash of the client, name, type and code.
	key    uint64
	client uint32
	// held is how many places the client has.
	held int32
	// latest is in Unix nanoseconds.
	latest int64
}

type keptRecord struct {
	record
	count uint64
	// first is in Unix nanoseconds.
	first int64
}

func newKept(size int) kept { return kept{make([]place, 0, size), make([]keptRecord, size)} }

// placeFor returns the record for a query, and whether the query is the latest there. A new record has no count.
func (k *kept) placeFor(key uint64, client uint32, at int64) (r *keptRecord, isLatest bool) {
	var own int32
	for i := range k.places {
		if p := &k.places[i]; p.key == key {
			p.latest = max(p.latest, at)
			return &k.records[i], p.latest == at
		} else if p.client == client {
			own = p.held
		}
	}
	i := len(k.places)
	if i < cap(k.places) {
		k.places = k.places[:i+1]
		k.places[i].client = client
		k.setHeld(client, own+1)
	} else if i = k.victim(client); k.places[i].client != client {
		k.setHeld(k.places[i].client, k.places[i].held-1)
		k.places[i].client = client
		k.setHeld(client, own+1)
	}
	k.places[i].key, k.places[i].latest = key, at
	k.records[i].count, k.records[i].first = 0, at
	return &k.records[i], true
}

// victim returns the oldest place of the clients that would hold the most, once one of them has another.
func (k *kept) victim(gaining uint32) (victim int) {
	var most int32
	var oldest int64
	for i := range k.places {
		p := &k.places[i]
		held := 2 * p.held
		if p.client == gaining {
			held += 3 // it also goes first among equals
		}
		if held > most || held == most && p.latest < oldest {
			victim, most, oldest = i, held, p.latest
		}
	}
	return victim
}

func (k *kept) setHeld(client uint32, held int32) {
	for i := range k.places {
		if k.places[i].client == client {
			k.places[i].held = held
		}
	}
}

// take moves another's records here. It calls identify for each that is then the latest.
func (k *kept) take(other *kept, identify func(*record)) {
	for i, p := range other.places {
		from := &other.records[i]
		r, isLatest := k.placeFor(p.key, p.client, p.latest)
		if isLatest {
			r.record = from.record
			identify(&r.record)
		}
		r.count, r.first = r.count+from.count, min(r.first, from.first)
	}
	other.places = other.places[:0]
}

// expire forgets the queries before a time.
func (k *kept) expire(before int64) {
	for i := len(k.places) - 1; i >= 0; i-- {
		if p, last := k.places[i], len(k.places)-1; p.latest < before {
			k.places[i], k.records[i] = k.places[last], k.records[last]
			k.places, k.records[last] = k.places[:last], keptRecord{}
			k.setHeld(p.client, p.held-1)
		}
	}
}
