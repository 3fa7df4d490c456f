package certs

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"musterdns.io/muster/internal/userfile"
)

const pollPeriod = time.Second

// File is a PEM file, and the flag that errors blame for it.
type File struct{ Flag, Path string }

// Files are one side's TLS files.
type Files struct {
	// Owner says in the log whose they are, such as "gRPC's".
	Owner string
	// CA may have no path.
	Cert, Key, CA File
	// role, if set, is what the pair must be good for.
	role Role
}

// Follower follows TLS files. The pair and the CAs each keep their last
// good value, so that a broken pair does not hold up the removal of a CA.
type Follower struct {
	files Files
	log   *slog.Logger

	pair   atomic.Pointer[tls.Certificate]
	cas    atomic.Pointer[x509.CertPool]
	broken atomic.Bool

	// These belong to the goroutine that reloads.
	pairText, caText []byte
	failure          string
}

// Follow reads the files for the first time.
func Follow(files Files, log *slog.Logger) (*Follower, error) {
	f := &Follower{files: files, log: log}
	return f, errors.Join(f.loadPair(), f.loadCAs())
}

// Pair returns the last good pair.
func (f *Follower) Pair() *tls.Certificate { return f.pair.Load() }

// CAs returns the last good CAs, or nil if there is no such file. The pointer changes only when they do.
func (f *Follower) CAs() *x509.CertPool { return f.cas.Load() }

// Healthy is 1, or 0 while the files on disk are ones that would not start.
func (f *Follower) Healthy() float64 {
	if f.broken.Load() {
		return 0
	}
	return 1
}

// Run reloads the files every second until ctx ends.
func (f *Follower) Run(ctx context.Context) {
	version := func() string {
		var stamps userfile.Stamps
		for _, file := range []File{f.files.Cert, f.files.Key, f.files.CA} {
			stamps = append(stamps, userfile.NewStamp(file.Path, userfile.MaxPEM))
		}
		return stamps.Version()
	}
	userfile.Poll(ctx, pollPeriod, version, func(string) { f.Reload() })
}

// Reload reads the files again. Only one goroutine may call it.
func (f *Follower) Reload() {
	pair, cas := f.Pair(), f.CAs()
	err := errors.Join(f.loadPair(), f.loadCAs())
	if pair != f.Pair() || cas != f.CAs() {
		f.log.Info("reloaded " + f.files.Owner + " TLS files")
	}
	if f.broken.Store(err != nil); err == nil {
		f.failure = ""
	} else if err.Error() != f.failure {
		f.failure = err.Error()
		f.log.Error("cannot reload "+f.files.Owner+" TLS files; the last good ones stay in force", "error", err)
	}
}

func (f *Follower) loadPair() error {
	certFile, keyFile := f.files.Cert, f.files.Key
	cert, err := userfile.ReadPEM(certFile.Path)
	if err != nil {
		return fmt.Errorf("%s: %w", certFile.Flag, err)
	}
	key, err := userfile.ReadPEM(keyFile.Path)
	if err != nil {
		return fmt.Errorf("%s: %w", keyFile.Flag, err)
	}
	if text := bytes.Join([][]byte{cert, key}, nil); !bytes.Equal(text, f.pairText) {
		pair, err := tls.X509KeyPair(cert, key)
		if err == nil && f.files.role != "" {
			err = f.files.role.fits(pair.Leaf)
		}
		if err != nil {
			return fmt.Errorf("%s %s with %s %s: %w", certFile.Flag, certFile.Path, keyFile.Flag, keyFile.Path, err)
		}
		f.pairText = text
		f.pair.Store(&pair)
	}
	return nil
}

func (f *Follower) loadCAs() error {
	file := f.files.CA
	if file.Path == "" {
		return nil
	}
	text, err := userfile.ReadPEM(file.Path)
	if err != nil {
		return fmt.Errorf("%s: %w", file.Flag, err)
	}
	if !bytes.Equal(text, f.caText) {
		pool := x509.NewCertPool()
		if !pool.AppendCertsFromPEM(text) {
			return fmt.Errorf("%s: %s holds no certificate", file.Flag, file.Path)
		}
		f.caText = text
		f.cas.Store(pool)
	}
	return nil
}
