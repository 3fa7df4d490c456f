package main

import (
	"github.com/prometheus/client_golang/prometheus"

	"musterdns.io/muster/grpcapi"
)

// serveGRPC starts the gRPC listener, if there is to be one.
func (p *process) serveGRPC(registry *prometheus.Registry) (err error) {
	g := p.flags.GRPC
	if g.Addr == "" {
		return nil
	}
	p.grpc, err = grpcapi.Listen(grpcapi.Options{
		Addr: g.Addr, CertFile: g.CertFile, KeyFile: g.KeyFile, ClientCAFile: g.ClientCAFile,
		Backend: p.server, Log: p.log, Registry: registry, Limits: grpcapi.DefaultLimits(),
	})
	if err == nil {
		p.log.Info("serving gRPC", "addr", p.grpc.Addr(), "tls", g.CertFile != "")
	}
	return err
}
