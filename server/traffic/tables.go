package traffic

import (
	"math/rand/v2"

	"musterdns.io/muster/internal/wire"
)

// tables count the queries of a second in a shard, and of a minute in the Recorder.
type tables struct {
	total     counts
	clients   heaviest[clientKey]
	names     heaviest[nameKey]
	upstreams heaviest[upstreamKey]
}

func newTables(clients, names, upstreams int) tables {
	return tables{clients: newHeaviest[clientKey](clients), names: newHeaviest[nameKey](names), upstreams: newHeaviest[upstreamKey](upstreams)}
}

// take moves all of another's counts into these.
func (t *tables) take(other *tables, random *rand.PCG) {
	t.total.add(&other.total)
	other.total = counts{}
	t.clients.take(&other.clients, random)
	t.names.take(&other.names, random)
	t.upstreams.take(&other.upstreams, random)
}

func (t *tables) clear() {
	t.total = counts{}
	clear(t.clients.buckets)
	clear(t.names.buckets)
	clear(t.upstreams.buckets)
}

type clientKey = [16]byte

// nameKey is a name in wire form. Of a longer one it has the last labels, behind a "*".
type nameKey [96]byte

// set writes to a key that is zero, and returns the part in use.
func (k *nameKey) set(name []byte) []byte {
	key := k[:0]
	if len(name) > len(k) {
		for key = wire.AppendLabel(key, "*"); len(key)+len(name) > len(k); {
			_, name = wire.NextLabel(name)
		}
	}
	return append(key, name...)
}

func (k *nameKey) String() string { return string(wire.AppendText(nil, k[:])) }

type upstreamKey struct {
	upstream string
	domain   nameKey
}

// domainOf returns a name's last two labels, or three under a suffix such as co.uk.
func domainOf(name []byte) []byte {
	domain, longer := name, name
	for rest := name; len(rest) > 1; {
		var label []byte
		if label, rest = wire.NextLabel(rest); len(rest) > 1 {
			longer, domain = domain, name[len(name)-len(rest)-len(label)-1:]
		} else if len(label) == 2 && domain[0] <= 3 {
			return longer
		}
	}
	return domain
}
