package perf

import (
	"crypto/tls"
	"net"
	"time"

	"github.com/miekg/dns"
	"k8s.io/client-go/util/cert"

	"musterdns.io/muster/perf/load"
)

// startStreamUpstream serves TCP, or TLS if it has a config. As CoreDNS does, it answers a connection's
// queries in order, so that each waits out the delays of those before it.
func startStreamUpstream(queries []load.Query, delay time.Duration, config *tls.Config) (*upstream, error) {
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	u := newUpstream(queries, listener.Addr().(*net.TCPAddr).AddrPort(), listener)
	if config != nil {
		listener = tls.NewListener(listener, config)
	}
	server := &dns.Server{Listener: listener, MaxTCPQueries: -1, Handler: dns.HandlerFunc(func(w dns.ResponseWriter, request *dns.Msg) {
		time.Sleep(delay)
		if reply := u.answer(request); reply != nil {
			_, _ = w.Write(reply) // The server has given up on the query.
		}
	})}
	go func() { _ = server.ActivateAndServe() }() // It ends only by stop.
	return u, nil
}

// selfSigned returns a server's configuration, and the PEM that its clients must trust.
func selfSigned(name string) (config *tls.Config, roots []byte, err error) {
	chain, key, err := cert.GenerateSelfSignedCertKey(name, nil, nil)
	if err != nil {
		return nil, nil, err
	}
	pair, err := tls.X509KeyPair(chain, key)
	return &tls.Config{Certificates: []tls.Certificate{pair}}, chain, err
}
