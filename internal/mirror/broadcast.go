package mirror

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"musterdns.io/muster/zone"
)

// wakeCost is about twice what it takes to send a change to one agent. After a change
// the next ones wait so long for each agent, and go together, which leaves time for DNS.
const wakeCost = 20 * time.Microsecond

// audience is the agents that can share one log.
type audience struct {
	everyPod bool
	version  uint64
}

// broadcast is the changes of one zone, encoded for one audience.
type broadcast struct {
	audience
	zone     *zone.Zone
	current  func() time.Time
	epoch    uint64
	logBytes int
	// ctx ends when the replica has another zone, closes, or has no more use for it.
	ctx  context.Context
	stop context.CancelFunc
	// users counts its connections. It belongs to the [broadcasts].
	users int

	// cursorMu keeps what follows in step with the end of the log. It is taken before mu.
	cursorMu sync.Mutex
	cursor   *zone.Cursor // nil until the zone has synced
	settings Settings

	mu      sync.Mutex
	log     []byte // bytes are only added, so a part that was handed out stays as it is
	start   uint64 // the offset of log[0]
	last    uint64 // the offset of the newest position record, which ends the log
	streams map[*stream]struct{}
	byNode  map[string][]*stream

	// wholeMu lets one stream encode the zone while others wait for the result.
	wholeMu sync.Mutex
	whole   []byte
	wholeAt uint64
	rested  time.Time // when the next may be encoded
}

func newBroadcast(ctx context.Context, s State, to audience, logBytes int) *broadcast {
	b := &broadcast{
		zone: s.Zone, audience: to, current: s.Current, settings: s.Settings,
		epoch: rand.Uint64() | 1, logBytes: logBytes, streams: map[*stream]struct{}{}, byNode: map[string][]*stream{},
	}
	b.ctx, b.stop = context.WithCancel(ctx)
	b.add(nil)
	return b
}

// ready reports whether agents may be fed. The first call after the sync starts the log.
func (b *broadcast) ready(running *sync.WaitGroup) bool {
	if !b.zone.Synced() || b.zone.Restored() {
		return false
	}
	b.cursorMu.Lock()
	defer b.cursorMu.Unlock()
	if b.cursor == nil {
		b.cursor = b.zone.NewCursor(b.everyPod, b.version >= editsVersion)
		running.Go(b.run)
	}
	return true
}

func (b *broadcast) run() {
	defer b.cursor.Close()
	for {
		select {
		case <-b.cursor.Wake():
			time.Sleep(time.Duration(b.advance()) * wakeCost)
		case <-b.ctx.Done():
			return
		}
	}
}

// advance logs what has changed, and returns how many streams that woke.
func (b *broadcast) advance() (woken int) {
	b.cursorMu.Lock()
	defer b.cursorMu.Unlock()
	var e encoder
	before := b.cursor.Unread()
	nodes := b.cursor.Advance(&e)
	b.mu.Lock()
	if before&^b.cursor.Unread()&zone.UnreadPods != 0 {
		nodes = slices.Collect(maps.Keys(b.byNode))
	}
	for _, node := range nodes {
		for _, s := range b.byNode[node] {
			s.podsChanged.Store(true)
			s.notify()
		}
	}
	b.mu.Unlock()
	if len(e.out) == 0 {
		return 0
	}
	return b.add(e.out)
}

func (b *broadcast) setSettings(s Settings) {
	b.cursorMu.Lock()
	defer b.cursorMu.Unlock()
	if !s.Equal(b.settings) {
		b.settings = s
		b.add(s.encode().record(nil, s.kind()))
	}
}

// add logs records, and the position after them.
func (b *broadcast) add(records []byte) (woken int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.log = append(b.log, records...)
	b.last = b.start + uint64(len(b.log))
	b.log = body(nil).position(position{b.epoch, b.last}).record(b.log, kindPosition)
	if len(b.log) > 2*b.logBytes {
		cut := len(b.log) - b.logBytes
		b.log, b.start = slices.Clone(b.log[cut:]), b.start+uint64(cut)
	}
	for s := range b.streams {
		s.notify()
	}
	return len(b.streams)
}

// since returns the log from an offset on, and whether it still has that.
func (b *broadcast) since(offset uint64) ([]byte, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if offset < b.start || offset-b.start > uint64(len(b.log)) {
		return nil, false
	}
	return b.log[offset-b.start:], true
}

func (b *broadcast) head() uint64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.last
}

// wholeSince returns the whole zone and the offset that follows it. It is no older than the
// offset given: an older one would take names away from an agent until the log brought them back.
func (b *broadcast) wholeSince(offset uint64) ([]byte, uint64) {
	b.wholeMu.Lock()
	defer b.wholeMu.Unlock()
	if _, logged := b.since(b.wholeAt); b.whole != nil && b.wholeAt >= offset && logged {
		return b.whole, b.wholeAt
	}
	time.Sleep(time.Until(b.rested)) // all who come meanwhile share the result
	start := time.Now()
	b.cursorMu.Lock()
	snapshot, settings, at := b.cursor.Snapshot(), b.settings, b.head()
	b.cursorMu.Unlock()
	e := encoder{out: make([]byte, 0, len(b.whole)+len(b.whole)/16)}
	e.whole(settings, snapshot)
	b.whole, b.wholeAt, b.rested = e.out, at, time.Now().Add(min(4*time.Since(start), time.Second))
	return b.whole, b.wholeAt
}

// podsOn returns no record if the zone knows no better than the agent, which then keeps the Pods that it has.
func (b *broadcast) podsOn(node string) []byte {
	b.cursorMu.Lock()
	defer b.cursorMu.Unlock()
	pods := b.cursor.PodsOn(node)
	if len(pods) == 0 && b.cursor.Unread()&zone.UnreadPods != 0 {
		return nil
	}
	return encodePods(pods)
}

func (b *broadcast) join(s *stream) (leave func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.streams[s] = struct{}{}; s.node != "" {
		b.byNode[s.node] = append(b.byNode[s.node], s)
	}
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.streams, s)
		if b.byNode[s.node] = slices.DeleteFunc(b.byNode[s.node], func(other *stream) bool { return other == s }); len(b.byNode[s.node]) == 0 {
			delete(b.byNode, s.node)
		}
	}
}
