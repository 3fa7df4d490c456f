package mirror

import (
	"crypto/tls"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"musterdns.io/muster/internal/certs"
	"musterdns.io/muster/internal/test/testmuster"
)

func TestOnlyAClientOfTheCAIsFed(t *testing.T) {
	r := newRig(t)
	c := r.replica(syncedZone(1))
	for name, pair := range map[string]*tls.Certificate{
		"no certificate":    {},
		"another CA's":      newRig(t).side(certs.Client).Pair(),
		"the server's pair": r.side(certs.Server).Pair(),
	} {
		config := r.side(certs.Client).Config()
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return pair, nil }
		conn := tls.Client(must(net.Dial("tcp", c.Addr)), config)
		_, _ = conn.Write(hello{versions: spoken}.record())
		if n, _ := conn.Read(make([]byte, 1)); n > 0 {
			t.Errorf("a client with %s was answered", name)
		}
		conn.Close()
	}
	conn := must(net.Dial("tcp", c.Addr))
	defer conn.Close()
	_, _ = conn.Write(hello{versions: spoken, node: "without-tls"}.record())
	if got, _ := io.ReadAll(conn); len(got) > 7 { // an alert
		t.Errorf("a client without TLS got %q", got)
	}
	await(t, "all four are counted", func() bool { return count(c.metrics.refused.WithLabelValues(reasonHandshake)) == 4 })
}

func TestAnAgentBelievesOnlyTheServersPair(t *testing.T) {
	r := newRig(t)
	r.agent(newRig(t).replica(syncedZone(1)).Addr).awaitFailure("unknown authority")

	posing := must(tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: []tls.Certificate{*r.side(certs.Client).Pair()}}))
	defer posing.Close()
	go func() {
		for conn, err := posing.Accept(); err == nil; conn, err = posing.Accept() {
			_ = conn.(*tls.Conn).Handshake()
			conn.Close()
		}
	}()
	r.agent(posing.Addr().String()).awaitFailure("wanted to match muster-mirror")
}

func TestACARotatesInAnyOrderAndItsRemovalEndsStreams(t *testing.T) {
	old := newRig(t)
	next := old.under(must(old.ca.Rotate(time.Now())))
	oldReplica, nextReplica := old.replica(syncedZone(1)), next.replica(syncedZone(1))
	behind, ahead := old.agent(nextReplica.Addr), next.agent(oldReplica.Addr)
	behind.awaitSyncs(1, 0)
	ahead.awaitSyncs(1, 0)

	next.rewrite(next.ca.Retire())
	nextReplica.Certs.Reload()
	ahead.Certs.Reload()
	await(t, "the replica has dropped the old agent", func() bool { return count(behind.metrics.failures) > 1 })
	ahead.awaitFailure("unknown authority")

	old.rewrite(next.ca)
	oldReplica.Certs.Reload()
	behind.Certs.Reload()
	behind.awaitSyncs(1, 1)
	ahead.awaitSyncs(1, 1)
}

func TestIdleConnectionsDoNotKeepAgentsOut(t *testing.T) {
	r := newRig(t)
	c := r.replica(syncedZone(1))
	var first net.Conn
	for range maxUnverified {
		conn := must(net.Dial("tcp", c.Addr))
		defer conn.Close()
		if first == nil {
			first = conn
		}
	}
	r.agent(c.Addr).awaitAnswer("s0", firstAnswer)
	_ = first.SetDeadline(time.Now().Add(testmuster.Timeout))
	if _, err := io.ReadAll(first); err != nil {
		t.Errorf("the oldest was not closed: %v", err)
	}
}

func TestWhatAnAgentSendsIsLimited(t *testing.T) {
	r := newRig(t)
	c := r.replica(syncedZone(1))
	for _, try := range []struct {
		chainBytes, nameBytes int
		welcome               bool
	}{{maxHandshake / 2, maxAgentRecord / 2, true}, {maxHandshake, 0, false}, {0, maxAgentRecord, false}} {
		config, pair := r.side(certs.Client).Config(), *r.side(certs.Client).Pair()
		pair.Certificate = slices.Repeat(pair.Certificate, 1+try.chainBytes/len(pair.Certificate[0]))
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
		conn := tls.Client(must(net.Dial("tcp", c.Addr)), config)
		_, _ = conn.Write(hello{versions: spoken, node: strings.Repeat("n", try.nameBytes)}.record())
		if n, err := conn.Read(make([]byte, 1)); n > 0 != try.welcome {
			t.Errorf("%+v gives %v", try, err)
		}
		conn.Close()
	}
}

func TestAFullReplicaTurnsAgentsAway(t *testing.T) {
	r := newRig(t)
	c := r.replica(syncedZone(1))
	c.streams.Add(maxStreams)
	n := r.agent(c.Addr)
	n.awaitFailure("feeds 10000 agents already")
	c.streams.Add(-1)
	n.awaitAnswer("s0", firstAnswer)
}
