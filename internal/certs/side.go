package certs

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"time"
)

// Side is one end of the mirror's stream.
type Side struct{ *Follower }

// OpenSide reads a role's own folder in dir, and nothing else there.
func OpenSide(dir string, role Role, log *slog.Logger) (Side, error) {
	file := func(name string) File { return File{"--mirror-certs", filepath.Join(dir, string(role), name)} }
	f, err := Follow(Files{Owner: "the mirror's", Cert: file(CertName), Key: file(KeyName), CA: file(CAName), role: role}, log)
	return Side{f}, err
}

// fits refuses a certificate that no peer would accept from this role.
func (r Role) fits(leaf *x509.Certificate) error {
	usable := func(u x509.ExtKeyUsage) bool { return u == r.usage() || u == x509.ExtKeyUsageAny }
	if len(leaf.ExtKeyUsage) > 0 && !slices.ContainsFunc(leaf.ExtKeyUsage, usable) {
		return fmt.Errorf("the certificate is not for a %s: it lacks the usage \"%s auth\"", r, r)
	}
	if r == Server && leaf.VerifyHostname(ServerName) != nil {
		return fmt.Errorf("the certificate lacks the DNS name %s, which agents verify", ServerName)
	}
	return nil
}

// Config returns the configuration for one connection, from the files of the moment.
func (s Side) Config() *tls.Config {
	pair, cas := s.Pair(), s.CAs()
	config := &tls.Config{MinVersion: tls.VersionTLS13, SessionTicketsDisabled: true}
	if s.files.role == Server {
		config.Certificates, config.ClientAuth, config.ClientCAs = []tls.Certificate{*pair}, tls.RequireAndVerifyClientCert, cas
	} else {
		// Left to choose, crypto/tls would withhold a pair from another CA, and the server's log could not say what is wrong with it.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return pair, nil }
		config.ServerName, config.RootCAs = ServerName, cas
	}
	return config
}

// Peer is the other end of a connection that may outlast the CA that vouched for it.
type Peer struct {
	side  Side
	chain []*x509.Certificate
	since time.Time
	cas   *x509.CertPool
}

// Peer remembers whom a handshake admitted.
func (s Side) Peer(conn *tls.Conn) *Peer {
	return &Peer{side: s, chain: conn.ConnectionState().PeerCertificates, since: time.Now()}
}

// Trusted fails once the peer's CA has been removed. Expiry ends no connection: stale answers would be the greater harm.
func (p *Peer) Trusted() error {
	cas, role := p.side.CAs(), Server
	if cas == p.cas {
		return nil
	}
	if p.side.files.role == Server {
		role = Client
	}
	if err := verify(p.chain, cas, role, p.since); err != nil {
		return fmt.Errorf("the peer is no longer trusted: %w", err)
	}
	p.cas = cas
	return nil
}
