package grpcapi

import (
	"crypto/tls"

	"github.com/prometheus/client_golang/prometheus"

	"musterdns.io/muster/internal/certs"
)

// certificates follows the TLS files.
type certificates struct{ *certs.Follower }

func loadCertificates(o Options) (certificates, error) {
	f, err := certs.Follow(certs.Files{
		Owner: "gRPC's",
		Cert:  certs.File{Flag: "--grpc-cert", Path: o.CertFile},
		Key:   certs.File{Flag: "--grpc-key", Path: o.KeyFile},
		CA:    certs.File{Flag: "--grpc-client-ca", Path: o.ClientCAFile},
	}, o.Log)
	return certificates{f}, err
}

func (c certificates) healthy() prometheus.Collector {
	return prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "muster_grpc_tls_last_reload_successful", Help: "0 while the TLS files on disk are ones that would not start.",
	}, c.Healthy)
}

func (c certificates) config() *tls.Config {
	return &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		config := &tls.Config{
			Certificates: []tls.Certificate{*c.Pair()}, MinVersion: tls.VersionTLS12,
			SessionTicketsDisabled: true, // every connection answers to the CAs of the moment
		}
		if cas := c.CAs(); cas != nil {
			config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, cas
		}
		return config, nil
	}}
}
