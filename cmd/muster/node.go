package main

import (
	"context"
	"net/netip"

	"github.com/prometheus/client_golang/prometheus"

	"musterdns.io/muster/internal/agent"
	"musterdns.io/muster/internal/node"
	"musterdns.io/muster/server"
)

// newAgent comes before the server, whose options it adds to. It calls nothing until startAgent.
func (p *process) newAgent(options *server.Options) {
	p.monitor = &agent.Monitor{
		Replicas: p.flags.ReplicaAddrs(), Restored: p.mirror.isRestored, StreamDown: p.mirror.streamDown,
		Domain: func() string { return p.server.ClusterDomain() },
	}
	if !p.flags.Node.SameNode {
		return
	}
	p.sameNode = agent.NewSameNode(agent.SameNodeOptions{
		Node: p.flags.Mirror.NodeName, Service: p.flags.Node.Service, Monitor: p.monitor, IsEndpoint: p.feeds.mirrored.IsEndpoint, Log: p.log,
		Ready: func() bool { return p.server.Ready() }, Addrs: func() []netip.AddrPort { return p.server.Addrs() },
	})
	options.Unready, options.ProbeRcode = p.sameNode.Unready, p.sameNode.ProbeRcode
}

// startAgent starts what brings an agent its node's queries. It comes before the stream, whose heartbeats tell agentState.
func (p *process) startAgent(ctx context.Context, registry *prometheus.Registry) (err error) {
	switch n := p.flags.Node; {
	case n.SameNode:
		go p.monitor.Run(ctx)
		go p.sameNode.Run(ctx)
	case len(n.Intercept) > 0:
		go p.monitor.Run(ctx)
		p.agent, err = node.Start(node.Options{
			Intercept: n.Intercept, Service: n.Services(), Server: p.server, Log: p.log, Registry: registry,
			Ready: func() bool { return p.server.Ready() && p.monitor.Decided() }, Stale: p.monitor.Stale, ReplicaAnswers: p.monitor.ReplicaAnswers,
		})
	case !p.flags.Mirror.IsNode():
		return nil
	}
	if err == nil {
		registry.MustRegister(agent.StateMetric(p.agentState))
	}
	return err
}

func (p *process) agentState() string {
	switch {
	case p.sameNode != nil:
		return p.sameNode.State()
	case p.agent != nil:
		return p.agent.State()
	case p.server.Ready():
		return agent.Serving
	}
	return agent.Starting
}
