package main

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"

	"musterdns.io/muster/internal/agent"
	"musterdns.io/muster/internal/node"
)

// intercept starts the node's agent, if there is to be one.
func (p *process) intercept(ctx context.Context, registry *prometheus.Registry) (err error) {
	n := p.flags.Node
	if len(n.Intercept) == 0 {
		return nil
	}
	monitor := &agent.Monitor{Replicas: p.flags.ReplicaAddrs(), Domain: p.server.ClusterDomain, Restored: p.mirror.isRestored, StreamDown: p.mirror.streamDown}
	go monitor.Run(ctx)
	p.agent, err = node.Start(node.Options{
		Intercept: n.Intercept, Service: n.Services(), Server: p.server, Log: p.log, Registry: registry,
		Ready: func() bool { return p.server.Ready() && monitor.Decided() }, Stale: monitor.Stale, ReplicaAnswers: monitor.ReplicaAnswers,
	})
	return err
}
