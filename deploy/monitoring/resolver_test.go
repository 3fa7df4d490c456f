//go:build linux

package monitoring

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"net/netip"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/test/testdns"
	"musterdns.io/muster/internal/test/testmuster"
)

// resolver is a replica or an agent, with an upstream of its own. Its metrics are on the port that the manifests give it.
type resolver struct {
	*testmuster.Process
	job, addr         string
	args              []string
	corefile, healthy string
	upstream          *testdns.Upstream
}

func startResolver(t *testing.T, job, addr string, args ...string) *resolver {
	r := &resolver{job: job, addr: addr, upstream: testdns.Start(t, testdns.Address("192.0.2.1", 30))}
	r.healthy = fmt.Sprintf(".:%d {\n bind 127.0.0.1\n prometheus :9153\n kubernetes cluster.local in-addr.arpa\n cache\n loop\n forward . %s\n}\n",
		netip.MustParseAddrPort(addr).Port(), r.upstream.Addr)
	r.corefile = writeFile(t, filepath.Join(t.TempDir(), "Corefile"), r.healthy)
	r.args = append([]string{"-conf", r.corefile}, args...)
	r.start(t)
	return r
}

func (r *resolver) start(t *testing.T) { r.Process = testmuster.Run(t, r.args...) }

func (r *resolver) kill() {
	r.Signal(syscall.SIGKILL)
	r.Wait()
}

// breakResolving causes the faults that replicas and agents have in common, and expects their alerts for its own job.
func (r *resolver) breakResolving(t *testing.T, a alerts) {
	reload := func(text string) {
		writeFile(t, r.corefile, text)
		r.Signal(syscall.SIGUSR1)
	}
	fire := func(names ...string) {
		t.Helper()
		for _, name := range names {
			a.fire(t, name+"/"+r.job)
		}
	}
	r.upstream.Handle(testdns.Silent)
	reload(strings.Replace(r.healthy, "cache", "no-such-directive", 1))
	fire("MusterReloadFailed", "MusterLatencyHigh", "MusterServfailHigh", "MusterInstanceServfailHigh",
		"MusterUpstreamDown", "MusterUpstreamUnanswered", "MusterAllUpstreamsDown")

	overflow(t, r)
	fire("MusterKernelDrops")

	loop := testdns.Start(t, testdns.Relay(netip.MustParseAddrPort(r.addr)))
	reload(strings.Replace(r.healthy, r.upstream.Addr.String(), loop.Addr.String(), 1))
	fire("MusterForwardingLoop")
	r.upstream.Handle(testdns.Address("192.0.2.1", 30))
	reload(r.healthy)
}

// askSteadily asks for a cluster name, a cached name and a new one, ten times a second until the test ends.
func askSteadily(t *testing.T, server string) {
	var asking sync.WaitGroup
	t.Cleanup(asking.Wait)
	asking.Go(func() {
		for ; t.Context().Err() == nil; time.Sleep(100 * time.Millisecond) {
			for _, name := range []string{"kubernetes.default.svc.cluster.local.", "cached.test.", rand.Text() + ".test."} {
				// The metrics tell what became of it.
				asking.Go(func() {
					_, _ = dns.ExchangeContext(context.Background(), new(dns.Msg).SetQuestion(name, dns.TypeA), server)
				})
			}
		}
	})
}

// overflow sends a stopped server more than a socket's queue holds.
func overflow(t *testing.T, muster *resolver) {
	t.Helper()
	conn, err := net.Dial("udp", muster.addr)
	must(t, err)
	defer conn.Close()
	muster.Signal(syscall.SIGSTOP)
	defer muster.Signal(syscall.SIGCONT)
	// Large messages fill the queue with few, so that they do not outweigh the other queries.
	query := new(dns.Msg).SetQuestion("kubernetes.default.svc.cluster.local.", dns.TypeA).SetEdns0(1232, false)
	query.IsEdns0().Option = []dns.EDNS0{&dns.EDNS0_PADDING{Padding: make([]byte, 30_000)}}
	for range 1000 {
		_, err := conn.Write(testdns.Pack(query))
		must(t, err)
	}
}
