package server

import (
	"maps"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/mirror"
	"musterdns.io/muster/server/resolver"
	"musterdns.io/muster/zone"
)

// Zones has the zone of each source of a configuration.
type Zones = map[config.Source]*zone.Zone

// state is all that the pipeline in force is made from. It is immutable once stored.
type state struct {
	config *config.Config
	zones  Zones
	// live is what is mirrored and stored. Its Zone is nil without the flags for that.
	live mirror.State
	// hasReplicaSettings is set on an agent once live has the settings of a replica.
	hasReplicaSettings bool
	// snapshot stands in for zones that have not synced, unless it is nil.
	snapshot *mirror.Snapshot
	// replaced is closed when another state is in force.
	replaced chan struct{}
}

// Config returns the server's own configuration in force.
func (s *Server) Config() *config.Config { return s.state.Load().config }

// Apply puts a configuration in force, with a zone for each of its sources. If it fails, the
// one before stays whole. Sockets and cached answers that both have in common are kept.
func (s *Server) Apply(c *config.Config, zones Zones) error {
	err := s.update(func(next *state) {
		next.config, next.zones = c, zones
		if !s.options.Mirror.IsOn() {
			return
		}
		source := c.Clusters()[0].Source
		next.live.Zone, next.live.Current, next.live.Scope = zones[source], s.sources.current(source), agentScope
		if s.mirrorClient == nil {
			next.live.Settings, next.live.Scope = mirror.SettingsOf(c), scopeOf(source)
		}
		if next.snapshot != nil && next.snapshot.Scope != next.live.Scope {
			next.snapshot = nil
		}
	})
	if err != nil {
		return err
	}
	s.sources.keepOnly(zones)
	for _, warning := range c.Warnings {
		s.log.Warn(warning)
	}
	return nil
}

// update edits the state, and puts the result in force. After an error nothing has changed.
func (s *Server) update(edit func(next *state)) error {
	s.updating.Lock()
	defer s.updating.Unlock()
	next := *s.state.Load()
	edit(&next)
	if err := s.checkViews(&next); err != nil {
		return err
	}
	c, zones := next.effective(s.mirrorClient != nil)
	err := s.Resolver.Apply(c, zones, func(p *resolver.Pipeline) error {
		return s.Transport.Apply(p.Services(), func() error { return s.admin.Apply(c) })
	})
	if err != nil {
		return err
	}
	next.replaced = make(chan struct{})
	close(s.state.Swap(&next).replaced)
	s.report.Apply(c)
	s.ptrAudit.Apply(s.Pipeline().Authorities)
	s.grpc.Reloaded()
	if s.mirrorServer != nil {
		s.mirrorServer.Publish(next.live)
	}
	if s.snapshotter != nil {
		s.snapshotter.Publish(next.live)
		s.snapshotter.SetInUse(next.snapshot != nil)
	}
	return nil
}

// effective adds what is not the server's own: a snapshot in place of the zones, and on an agent the settings that came with its zone.
func (st *state) effective(isAgent bool) (*config.Config, Zones) {
	c, zones := st.config, st.zones
	if st.snapshot != nil {
		zones = maps.Clone(zones)
		for source := range zones {
			zones[source] = st.snapshot.Zone
		}
	}
	switch {
	case isAgent && st.snapshot != nil:
		c = st.snapshot.Settings.Over(c)
	case st.hasReplicaSettings:
		c = st.live.Settings.Over(c)
	}
	return c, zones
}
