package main

import (
	"context"
	"fmt"
	"time"

	"musterdns.io/muster/internal/config"
)

const (
	// firstSyncPatience is how long a start waits for its feed before it answers from a snapshot.
	firstSyncPatience = 5 * time.Second
	// syncPoll is how soon after the sync the snapshot is put away.
	syncPoll = 20 * time.Millisecond
)

// scopeOf names the settings that keep objects, or the labels that hide them, out of a zone.
// The text is stored: were it spelled otherwise, every file of an earlier release would be ignored.
func scopeOf(s config.Source) string {
	return fmt.Sprintf("labels=%s namespace_labels=%s tenants=%t", s.Labels, s.NamespaceLabels, s.Tenants)
}

// standIn returns when the zone has synced. If that takes too long, it has the snapshot answer meanwhile.
func (m *mirroring) standIn(ctx context.Context) {
	if m.awaitSync(ctx, time.After(firstSyncPatience)) || ctx.Err() != nil {
		return
	}
	s := m.keeper.Restore(m.now().live.Scope)
	if s == nil || m.now().live.Zone.Synced() {
		return
	}
	s.Zone.Assume(m.keeper.LastPolicies())
	if err := m.revise(func(in *inForce) { in.restored = s }); err != nil {
		m.p.log.Error("cannot answer from the snapshot", "error", err)
		return
	}
	m.p.log.Warn("answering from the snapshot until the first sync", "age", time.Since(s.Taken).Round(time.Second), "services", s.Zone.Stats().Services)
	for m.awaitSync(ctx, nil) {
		err := m.revise(func(in *inForce) { in.restored = nil })
		if err == nil {
			m.p.log.Info("no longer answering from the snapshot")
			return
		}
		m.p.log.Error("cannot put the snapshot away", "error", err)
		time.Sleep(time.Second)
	}
}

func (m *mirroring) awaitSync(ctx context.Context, timeout <-chan time.Time) bool {
	for ctx.Err() == nil {
		if m.now().live.Zone.Synced() {
			return true
		}
		select {
		case <-time.After(syncPoll):
		case <-timeout:
			return false
		}
	}
	return false
}
