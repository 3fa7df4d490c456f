package mirror

import (
	"context"
	"sync"
)

// broadcasts has one broadcast for each audience. Each costs nothing until an agent comes for it.
type broadcasts struct {
	mu    sync.Mutex
	state State
	all   map[audience]*broadcast
}

// publish ends the broadcasts unless only the settings have changed.
func (x *broadcasts) publish(s State) {
	x.mu.Lock()
	defer x.mu.Unlock()
	lasting := x.state.Zone == s.Zone && x.state.Settings.needsEveryPod() == s.Settings.needsEveryPod()
	x.state = s
	for to, b := range x.all {
		if lasting {
			b.setSettings(s.Settings)
		} else {
			b.stop()
			delete(x.all, to)
		}
	}
}

// take returns the broadcast for an agent, or nil if there is no zone yet. It must be given back.
func (x *broadcasts) take(ctx context.Context, to audience, logBytes int) *broadcast {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.state.Zone == nil {
		return nil
	}
	to.everyPod = to.everyPod || x.state.Settings.needsEveryPod()
	if x.all[to] == nil {
		x.all[to] = newBroadcast(ctx, x.state, to, logBytes)
	}
	x.all[to].users++
	return x.all[to]
}

// giveBack keeps a broadcast for agents that resume, unless it is of an older version: those leave for good in an upgrade.
func (x *broadcasts) giveBack(b *broadcast) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if b.users--; b.users == 0 && b.version < spoken.newest && x.all[b.audience] == b {
		b.stop()
		delete(x.all, b.audience)
	}
}
