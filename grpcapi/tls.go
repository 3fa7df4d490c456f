package grpcapi

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

const (
	certificateInterval = time.Second
	maxPEM              = 1 << 20
)

// certificates follows the TLS files. The pair and the CAs each keep their last
// good value, so that a broken pair does not hold up the removal of a CA.
type certificates struct {
	certFile, keyFile, caFile string
	log                       *slog.Logger
	healthy                   prometheus.Gauge

	pair atomic.Pointer[tls.Certificate]
	cas  atomic.Pointer[x509.CertPool]

	// These belong to the goroutine that reloads.
	pairText, caText []byte
	failure          string
}

func loadCertificates(o Options) (*certificates, error) {
	c := &certificates{certFile: o.CertFile, keyFile: o.KeyFile, caFile: o.ClientCAFile, log: o.Log}
	c.healthy = prometheus.NewGauge(prometheus.GaugeOpts{
		Name: "muster_grpc_tls_last_reload_successful", Help: "0 while the TLS files on disk are ones that would not start.",
	})
	c.healthy.Set(1)
	return c, errors.Join(c.loadPair(), c.loadCAs())
}

func (c *certificates) config() *tls.Config {
	return &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		config := &tls.Config{
			Certificates: []tls.Certificate{*c.pair.Load()}, MinVersion: tls.VersionTLS12,
			SessionTicketsDisabled: true, // every connection answers to the CAs of the moment
		}
		if c.caFile != "" {
			config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, c.cas.Load()
		}
		return config, nil
	}}
}

func (c *certificates) reload() {
	pair, cas := c.pair.Load(), c.cas.Load()
	err := errors.Join(c.loadPair(), c.loadCAs())
	if pair != c.pair.Load() || cas != c.cas.Load() {
		c.log.Info("reloaded gRPC's TLS files")
	}
	if err == nil {
		c.failure = ""
		c.healthy.Set(1)
	} else if err.Error() != c.failure {
		c.failure = err.Error()
		c.healthy.Set(0)
		c.log.Error("cannot reload gRPC's TLS files; the last good ones stay in force", "error", err)
	}
}

func (c *certificates) loadPair() error {
	cert, err := readPEM(c.certFile)
	if err != nil {
		return fmt.Errorf("--grpc-cert: %w", err)
	}
	key, err := readPEM(c.keyFile)
	if err != nil {
		return fmt.Errorf("--grpc-key: %w", err)
	}
	if text := bytes.Join([][]byte{cert, key}, nil); !bytes.Equal(text, c.pairText) {
		pair, err := tls.X509KeyPair(cert, key)
		if err != nil {
			return fmt.Errorf("--grpc-cert %s with --grpc-key %s: %w", c.certFile, c.keyFile, err)
		}
		c.pairText = text
		c.pair.Store(&pair)
	}
	return nil
}

func (c *certificates) loadCAs() error {
	if c.caFile == "" {
		return nil
	}
	text, err := readPEM(c.caFile)
	if err != nil {
		return fmt.Errorf("--grpc-client-ca: %w", err)
	}
	if !bytes.Equal(text, c.caText) {
		pool := x509.NewCertPool()
		if !pool.AppendCertsFromPEM(text) {
			return fmt.Errorf("--grpc-client-ca: %s holds no certificate", c.caFile)
		}
		c.caText = text
		c.cas.Store(pool)
	}
	return nil
}

// readPEM returns a file that has PEM blocks, all of them whole: half of a bundle would parse, and lock clients out.
func readPEM(path string) ([]byte, error) {
	if info, err := os.Stat(path); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() || info.Size() > maxPEM {
		return nil, fmt.Errorf("%s is not a regular file of at most 1 MiB", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxPEM))
	if err != nil {
		return nil, err
	}
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	blocks := 0
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		blocks++
	}
	if blocks == 0 || blocks != bytes.Count(text, []byte("-----BEGIN")) {
		return nil, fmt.Errorf("%s is not PEM, or is cut short", path)
	}
	return text, nil
}
