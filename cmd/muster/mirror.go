package main

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"musterdns.io/muster/internal/certs"
	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/mirror"
	"musterdns.io/muster/zone"
)

// mirroring stands between the process and its server. It puts a configuration in force with what is
// not the process's own: the centre's settings on a node, and a snapshot in place of a zone that has not synced.
type mirroring struct {
	p *process
	// Each of these is nil without its flag.
	certs  certs.Side
	centre *mirror.Server
	node   *mirror.Client
	keeper *mirror.Snapshotter

	cancel  context.CancelFunc
	running sync.WaitGroup

	mu sync.Mutex
	in inForce
}

// inForce is all that the server's configuration is made from.
type inForce struct {
	config   *config.Config
	zones    map[config.Source]*zone.Zone
	live     mirror.State // its Zone is nil if none of the flags is given
	settled  bool         // on a node, live has the centre's settings
	restored *mirror.Snapshot
}

// newMirroring comes before the first feed is opened. It must be closed before the server.
func newMirroring(p *process, registry *prometheus.Registry) (_ *mirroring, err error) {
	m, flags := &mirroring{p: p, cancel: func() {}}, &p.flags.Mirror
	if flags.Snapshot != "" {
		if m.keeper, err = mirror.NewSnapshotter(flags.Snapshot, p.log, registry); err != nil {
			return nil, err
		}
		p.feeds.keeper = m.keeper
	}
	switch {
	case flags.IsNode():
		if m.certs, err = certs.OpenSide(flags.Certs, certs.Client, p.log); err != nil {
			return nil, err
		}
		z := zone.New()
		z.Assume(m.keeper.LastPolicies())
		if p.flags.Node.SameNode {
			z.IdentifyByAddress()
		}
		m.node = mirror.NewClient(mirror.ClientOptions{
			Addrs: flags.Addrs, Name: flags.NodeName, Certs: m.certs, Store: zone.NewSecondary(z), EveryPod: p.flags.Node.SameNode, State: p.agentState,
			ApplySettings: m.settle, Synced: z.MarkSynced, Log: p.log, Registry: registry,
		})
		p.feeds.mirror(z, m.node)
	case flags.Listen != "":
		if m.certs, err = certs.OpenSide(flags.Certs, certs.Server, p.log); err != nil {
			return nil, err
		}
		options := mirror.ServerOptions{Addr: flags.Listen, Certs: m.certs, Log: p.log, Registry: registry}
		options.Outdated = func() bool { return p.server.Outdated() } // there is a server by the time that there is a zone
		if m.centre, err = mirror.Listen(options); err != nil {
			return nil, err
		}
		p.log.Info("serving the mirror", "addr", m.centre.Addr)
	}
	return m, nil
}

// start comes once the process has all its parts.
func (m *mirroring) start() {
	ctx, cancel := context.WithCancel(context.Background())
	m.cancel = cancel
	if m.certs.Follower != nil {
		m.running.Go(func() { m.certs.Run(ctx) })
	}
	if m.node != nil {
		m.running.Go(func() { m.node.Run(ctx) })
	}
	if m.keeper != nil {
		m.running.Go(func() {
			m.standIn(ctx)
			m.keeper.Run(ctx)
		})
	}
}

func (m *mirroring) close() {
	if m.cancel(); m.centre != nil {
		m.centre.Close()
	}
	m.running.Wait()
}

func (m *mirroring) now() inForce {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.in
}

// isRestored reports whether cluster names are answered from a snapshot.
func (m *mirroring) isRestored() bool { return m.now().restored != nil }

// streamDown returns how long a node has been without its stream. It is at most zero while it has one, and for all but nodes.
func (m *mirroring) streamDown() time.Duration {
	if m.node == nil {
		return 0
	}
	return m.node.Overdue()
}

// apply puts one of the process's own configurations in force.
func (m *mirroring) apply(c *config.Config, zones map[config.Source]*zone.Zone) error {
	return m.change(func(in *inForce) {
		if in.config, in.zones = c, zones; !m.p.flags.Mirror.IsOn() {
			return
		}
		source := c.Clusters()[0].Source
		in.live.Zone, in.live.Current, in.live.Scope = zones[source], m.p.feeds.current(source), "node"
		if m.node == nil {
			in.live.Settings, in.live.Scope = mirror.SettingsOf(c), scopeOf(source)
		}
		if in.restored != nil && in.restored.Scope != in.live.Scope {
			in.restored = nil
		}
	})
}

// settle puts the centre's settings in force.
func (m *mirroring) settle(s mirror.Settings) error {
	if in := m.now(); in.settled && s.Equal(in.live.Settings) {
		return nil
	}
	if err := m.revise(func(in *inForce) { in.live.Settings, in.settled = s, true }); err != nil {
		return fmt.Errorf("applying the centre's settings: %w", err)
	}
	m.p.log.Info("took the centre's settings")
	return nil
}

// revise is change for what happens behind the process's back.
func (m *mirroring) revise(edit func(*inForce)) error {
	defer m.p.grpc.Reloaded()
	return m.change(edit)
}

// change edits what is in force. If the server refuses the result, nothing has changed.
func (m *mirroring) change(edit func(*inForce)) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	in := m.in
	edit(&in)
	c, zones := in.config, in.zones
	if in.restored != nil {
		zones = maps.Clone(zones)
		for source := range zones {
			zones[source] = in.restored.Zone
		}
	}
	if m.node != nil && in.restored != nil {
		c = in.restored.Settings.Over(c)
	} else if in.settled {
		c = in.live.Settings.Over(c)
	}
	if err := m.p.server.Apply(c, zones); err != nil {
		return err
	}
	if m.in = in; m.centre != nil {
		m.centre.Publish(in.live)
	}
	if m.keeper != nil {
		m.keeper.Publish(in.live)
		m.keeper.SetInUse(in.restored != nil)
	}
	return nil
}
