package mirror

import (
	"fmt"
	"time"
)

// versions is a range of the stream's versions. A release that adds one keeps
// speaking the one before, so replicas and agents can be upgraded in either order.
type versions struct{ oldest, newest uint64 }

// editsVersion is the first that has [kindEdit].
const editsVersion = 2

var spoken = versions{1, editsVersion}

func (v versions) agree(other versions) (uint64, error) {
	if best := min(v.newest, other.newest); best >= max(v.oldest, other.oldest) {
		return best, nil
	}
	return 0, fmt.Errorf("the replica speaks versions %d to %d of the stream, and the agent %d to %d: keep them within one release",
		v.oldest, v.newest, other.oldest, other.newest)
}

// protocolName is agreed by ALPN.
const protocolName = "muster-mirror"

// timing holds the periods and bounds of a stream, which tests change.
type timing struct {
	// Each side sends a heartbeat every beat, and gives up on a peer that is silent, or does not read, for the time of silence.
	beat, silence time.Duration
	// retry is the first pause between an agent's attempts, and longestRetry the last.
	retry, longestRetry time.Duration
	// rebalancePeriod is the mean time between an agent's looks for a better replica.
	rebalancePeriod time.Duration
	// logBytes is the least that the replica keeps of past changes. It keeps at most twice that.
	logBytes int
}

var usualTiming = timing{
	beat: 3 * time.Second, silence: 10 * time.Second, retry: 100 * time.Millisecond, longestRetry: 5 * time.Second,
	rebalancePeriod: 2 * time.Minute, logBytes: 2 << 20,
}

// staleAge is the age of a zone whose replica has lost the API server, which confirms an idle watch about once a minute.
const staleAge = 3 * time.Minute

// position is a place in one replica's changes. The zero value is none.
type position struct {
	// epoch is random. It changes with the process, and with its zone.
	epoch  uint64
	offset uint64
}

func (b body) position(p position) body { return b.number(p.epoch).number(p.offset) }
func (f *fields) position() position    { return position{f.number(), f.number()} }

// hello is what an agent says first.
type hello struct {
	versions
	node string
	from position
	// most is zero unless the agent has a stream already. It then wants this one only from
	// a replica that is not stale, and that would feed no more agents than this with it.
	most uint64
	// everyPod asks for the address and namespace of every Pod, whatever the settings. The welcome confirms it.
	everyPod bool
}

func (h hello) record() []byte {
	return body(nil).number(h.oldest).number(h.newest).text(h.node).position(h.from).number(h.most).optionalFlag(h.everyPod).record(nil, kindHello)
}

func (f *fields) hello() hello {
	return hello{versions{f.number(), f.number()}, f.text(), f.position(), f.number(), f.optionalFlag()}
}

// heartbeat is what the replica says while there is nothing to say. An agent's is its state.
type heartbeat struct {
	// age is how long ago the replica last knew its own zone to be up to date.
	age time.Duration
	// spread is the time over which its agents should come back if it goes.
	spread time.Duration
	// agents is how many it feeds.
	agents uint64
}

func (h heartbeat) record() []byte {
	return body(nil).count(int(max(h.age, 0).Milliseconds())).count(int(h.spread.Milliseconds())).number(h.agents).record(nil, kindHeartbeat)
}

func (f *fields) heartbeat() heartbeat {
	millis := func() time.Duration { return time.Duration(min(f.number(), 1<<40)) * time.Millisecond }
	return heartbeat{millis(), millis(), f.number()}
}
