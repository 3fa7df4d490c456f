package grpcapi

import (
	"maps"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"musterdns.io/muster/zone"
)

// topicKey is a name under one configuration, and one view.
type topicKey struct {
	cluster *zone.Authority
	name    zone.Selector
}

// topic is what all subscriptions to a name share.
type topic struct {
	topicKey
	current atomic.Pointer[snapshot] // nil before the first sync
	// refreshing is held while a state is worked out, which neither readers nor the hub wait for.
	refreshing   sync.Mutex
	sharedUpdate atomic.Pointer[sharedUpdate] // the one last sent

	mu   sync.Mutex
	subs map[*subscription]struct{}
}

// snapshot is a topic at one revision. It is immutable.
type snapshot struct {
	*zone.State
	revision uint64
	// recent leads up to this revision, the oldest first.
	recent []step
}

// step is the endpoints that differ between a revision and the next.
type step struct {
	from    uint64
	touched []zone.EndpointID
}

// maxSteps is how many changes a reader may miss, and still get only the difference.
const maxSteps = 256

// refresh reads the zone, and marks the subscriptions if the name has changed.
func (t *topic) refresh(revisions *atomic.Uint64) {
	t.refreshing.Lock()
	defer t.refreshing.Unlock()
	old := t.current.Load()
	if old == nil {
		old = new(snapshot)
	}
	next := &snapshot{State: t.cluster.State(t.name, old.State)}
	if next.State == old.State {
		return
	}
	if old.State != nil {
		touched, differs := next.Diff(old.State)
		if !differs {
			t.current.Store(&snapshot{next.State, old.revision, old.recent})
			return
		}
		next.recent = trim(slices.Concat(old.recent, []step{{old.revision, touched}}), len(next.Endpoints))
	}
	next.revision = revisions.Add(1)
	t.current.Store(next)

	t.mu.Lock()
	subs := slices.AppendSeq(make([]*subscription, 0, len(t.subs)), maps.Keys(t.subs))
	t.mu.Unlock()
	for i, sub := range subs {
		if sub.mark(); i%wave == wave-1 {
			runtime.Gosched()
		}
	}
}

// wave is how many streams are woken at a time. gRPC's writer goes to the back of the run queue before
// it flushes, so if all were woken at once, none would be written to, nor DNS answered, until all had run.
const wave = 32

// trim drops the steps from which the whole state is the shorter way.
func trim(steps []step, endpoints int) []step {
	for i := len(steps) - 1; i >= 0; i-- {
		if endpoints -= len(steps[i].touched); endpoints < 0 || len(steps)-i > maxSteps {
			return slices.Clone(steps[i+1:])
		}
	}
	return steps
}

// since returns the endpoints that may differ from those at an earlier revision, if that is still known.
func (s *snapshot) since(revision uint64) (touched []zone.EndpointID, known bool) {
	for i, first := range slices.Backward(s.recent) {
		if first.from != revision {
			continue
		}
		if i == len(s.recent)-1 {
			return first.touched, true
		}
		for _, step := range s.recent[i:] {
			touched = append(touched, step.touched...)
		}
		slices.SortFunc(touched, zone.EndpointID.Compare)
		return slices.Compact(touched), true
	}
	return nil, false
}
