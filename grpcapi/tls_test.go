package grpcapi_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"

	"musterdns.io/muster/grpcapi"
	"musterdns.io/muster/internal/test/testmuster"
)

// identity is a certificate for 127.0.0.1 that is its own CA.
type identity struct{ cert, key string }

func newIdentity(t *testing.T) identity {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	template.Subject.CommonName = "test"
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		t.Fatal(err)
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		t.Fatal(err)
	}
	return identity{string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})), string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}))}
}

// calling returns the credentials of a client that trusts a server. The zero identity presents nothing.
func (id identity) calling(server identity) credentials.TransportCredentials {
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM([]byte(server.cert))
	if pair, err := tls.X509KeyPair([]byte(id.cert), []byte(id.key)); err == nil {
		config.Certificates = []tls.Certificate{pair}
	}
	return credentials.NewTLS(config)
}

func TestTLSFilesRotateAndNeverWeaken(t *testing.T) {
	dir := t.TempDir()
	write := func(name, text string) string {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path+".new", []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := os.Rename(path+".new", path); err != nil {
			t.Fatal(err)
		}
		return path
	}
	server, nextServer, alice, bob := newIdentity(t), newIdentity(t), newIdentity(t), newIdentity(t)
	var options grpcapi.Options
	r := newRig(t, func(o *grpcapi.Options) {
		o.CertFile, o.KeyFile = write("cert", server.cert), write("key", server.key)
		o.ClientCAFile = write("ca", "\ufeff"+strings.ReplaceAll(alice.cert, "\n", "\r\n"))
		options = *o
	})
	r.zone.MarkSynced()
	call := func(security credentials.TransportCredentials) error {
		conn := r.dial(grpc.WithTransportCredentials(security))
		defer conn.Close()
		_, err := grpc_health_v1.NewHealthClient(conn).Check(t.Context(), nil)
		return err
	}
	admitsOnly := func(server, caller, other identity) {
		t.Helper()
		testmuster.Eventually(t, func() error { return call(caller.calling(server)) })
		for i, security := range []credentials.TransportCredentials{other.calling(server), identity{}.calling(server), insecure.NewCredentials()} {
			if call(security) == nil {
				t.Errorf("unknown client %d was let in", i)
			}
		}
	}
	admitsOnly(server, alice, bob)
	w := r.watch(r.dial(grpc.WithTransportCredentials(alice.calling(server))), "db.shop")
	w.await("db.shop", "MISSING")

	const healthy = "muster_grpc_tls_last_reload_successful"
	write("ca", bob.cert+alice.cert[:100])
	r.awaitMetric(healthy, "", 0)
	admitsOnly(server, alice, bob)

	write("cert", nextServer.cert) // without its key, which must not hold up the CA
	write("ca", bob.cert)
	admitsOnly(server, bob, alice)
	options.Registry = prometheus.NewRegistry()
	if _, err := grpcapi.Listen(options); err == nil || !strings.Contains(err.Error(), "--grpc-key") {
		t.Errorf("starting on those files gives %v", err)
	}

	write("key", nextServer.key)
	r.awaitMetric(healthy, "", 1)
	r.must(os.Remove(options.ClientCAFile))
	r.awaitMetric(healthy, "", 0)
	admitsOnly(nextServer, bob, alice)

	r.scale("db", 0, 1)
	w.await("db.shop", oneEndpoint)
}
