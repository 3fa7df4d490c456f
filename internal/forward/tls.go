package forward

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"fmt"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/userfile"
)

func (u *upstream) tlsConfig() *tls.Config {
	conf := u.set.tls.Clone()
	conf.ServerName = u.serverName
	return conf
}

// LoadTLS reads an authority, and a certificate with its key. It also returns a digest of the files, so that a reload takes up renewed ones.
func LoadTLS(files config.UpstreamTLS) (*tls.Config, []byte, error) {
	digest := sha256.New()
	read := func(what, path string) ([]byte, error) {
		pem, err := userfile.ReadPEM(path)
		if err != nil {
			return nil, fmt.Errorf("reading the TLS %s: %w", what, err)
		}
		digest.Write(pem)
		return pem, nil
	}
	conf := &tls.Config{MinVersion: tls.VersionTLS12, ClientSessionCache: tls.NewLRUClientSessionCache(0)}
	if files.CAFile != "" {
		pem, err := read("authority", files.CAFile)
		if err != nil {
			return nil, nil, err
		}
		conf.RootCAs = x509.NewCertPool()
		if !conf.RootCAs.AppendCertsFromPEM(pem) {
			return nil, nil, fmt.Errorf("the TLS authority %q holds no certificate in PEM form", files.CAFile)
		}
	}
	if files.CertFile != "" || files.KeyFile != "" {
		cert, err := read("certificate", files.CertFile)
		if err != nil {
			return nil, nil, err
		}
		key, err := read("key", files.KeyFile)
		if err != nil {
			return nil, nil, err
		}
		pair, err := tls.X509KeyPair(cert, key)
		if err != nil {
			return nil, nil, fmt.Errorf("the TLS certificate %q and key %q: %w", files.CertFile, files.KeyFile, err)
		}
		conf.Certificates = []tls.Certificate{pair}
	}
	return conf, digest.Sum(nil), nil
}
