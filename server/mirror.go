package server

import (
	"fmt"

	"musterdns.io/muster/internal/certs"
	"musterdns.io/muster/internal/mirror"
	"musterdns.io/muster/zone"
)

// openMirror comes before the first source is opened. It returns the certificates, if there is a stream.
func (s *Server) openMirror() (tls certs.Side, err error) {
	m, registry := &s.options.Mirror, s.options.Registry
	if m.Snapshot != "" {
		if s.snapshotter, err = mirror.NewSnapshotter(m.Snapshot, s.log, registry); err != nil {
			return tls, err
		}
		s.sources.snapshotter = s.snapshotter
	}
	switch {
	case m.IsAgent():
		if tls, err = certs.OpenSide(m.Certs, certs.Client, s.log); err != nil {
			return tls, err
		}
		z := zone.New()
		z.Assume(s.snapshotter.LastPolicies())
		if s.options.Agent.SameNode {
			z.IdentifyByAddress()
		}
		s.mirrorClient = mirror.NewClient(mirror.ClientOptions{
			Addrs: m.Addrs, Name: m.NodeName, Certs: tls, Store: zone.NewSecondary(z), EveryPod: s.options.Agent.SameNode, State: s.agentState,
			ApplySettings: s.applyReplicaSettings, Synced: z.MarkSynced, Log: s.log, Registry: registry,
		})
		s.sources.useMirror(z, s.mirrorClient)
	case m.Listen != "":
		if tls, err = certs.OpenSide(m.Certs, certs.Server, s.log); err != nil {
			return tls, err
		}
		options := mirror.ServerOptions{Addr: m.Listen, Certs: tls, Outdated: s.outdated, Log: s.log, Registry: registry}
		if s.mirrorServer, err = mirror.Listen(options); err != nil {
			return tls, err
		}
		s.log.Info("serving the mirror", "addr", s.mirrorServer.Addr)
	}
	return tls, nil
}

// runMirror comes once the server has all its parts.
func (s *Server) runMirror(tls certs.Side) {
	if tls.Follower != nil {
		s.running.Go(func() { tls.Run(s.ctx) })
	}
	if s.mirrorClient != nil {
		s.running.Go(func() { s.mirrorClient.Run(s.ctx) })
	}
	if s.snapshotter != nil {
		s.running.Go(func() {
			s.awaitFirstSync()
			s.snapshotter.Run(s.ctx)
		})
	}
}

func (s *Server) applyReplicaSettings(settings mirror.Settings) error {
	s.offered.Store(&settings)
	if now := s.state.Load(); now.hasReplicaSettings && settings.Equal(now.live.Settings) {
		return nil
	}
	if err := s.update(func(next *state) { next.live.Settings, next.hasReplicaSettings = settings, true }); err != nil {
		return fmt.Errorf("applying the replica's settings: %w", err)
	}
	s.log.Info("took the replica's settings")
	return nil
}

// checkViews keeps an agent from answering without a view that the replicas have. It goes by their latest
// settings, and not by those in force, or an agent and its replicas could never rename a view.
func (s *Server) checkViews(next *state) error {
	if offered := s.offered.Load(); offered != nil {
		return offered.CheckViews(next.config)
	}
	if s.mirrorClient != nil && next.snapshot != nil {
		return next.snapshot.Settings.CheckViews(next.config)
	}
	return nil
}
