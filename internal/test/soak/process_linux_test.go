package soak

import (
	"context"
	"encoding/pem"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/tools/clientcmd"

	"musterdns.io/muster/internal/test/testcluster"
	"musterdns.io/muster/internal/test/testmuster"
	"musterdns.io/muster/internal/test/testnode"
)

// Of two replicas or agents, the steady one is never killed.
const steady, victim = 0, 1

const grpcPort, mirrorPort = ":9155", ":9156"

// place is a replica or an agent, whose process may be replaced.
type place struct {
	name    string
	isAgent bool
	host    *testnode.Namespace
	addrs   [2]string
	args    []string
	// feed leads to the API server, or from an agent to the replicas.
	feed *proxy
	// gate lies behind the feed of the replica that is killed.
	gate    *gate
	starts  int
	current atomic.Pointer[process]
}

// process is one run of muster.
type process struct {
	*testmuster.Process
	place   *place
	witness *witness
	fate    atomic.Int32
	// ctx ends when it is gone.
	ctx context.Context
	end context.CancelFunc
	// streams belongs to the test's goroutine.
	streams map[string]*stream
}

func (p *process) now() fate { return fate(p.fate.Load()) }

func (s *soak) places() []*place { return append(s.replicas[:], s.agents[:]...) }

func (s *soak) file(p *place, kind string) string { return filepath.Join(s.dir, p.name+"."+kind) }

// equip gives each place its feed and its flags.
func (s *soak) equip() {
	certs := filepath.Join(s.dir, "certs")
	if out, err := exec.Command(testmuster.Binary(s.t), "certs", certs).CombinedOutput(); err != nil {
		s.t.Fatalf("%v: %s", err, out)
	}
	direct, err := s.cluster.KubeconfigFor(s.ctx, "muster", rbacv1.PolicyRule{
		Verbs: []string{"list", "watch"}, APIGroups: []string{"", "discovery.k8s.io", "networking.k8s.io", "musterdns.io"},
		Resources: []string{"services", "namespaces", "pods", "endpointslices", "servicecidrs", "dnspolicies", "clusterdnspolicies"},
	})
	must(s.t, err)
	kubeconfig, err := clientcmd.LoadFromFile(direct)
	must(s.t, err)

	for _, p := range s.places() {
		p.args = []string{
			"--conf", s.file(p, "Corefile"), "--snapshot", s.file(p, "snapshot"), "--mirror-certs", certs, "--grpc", p.addrs[0] + grpcPort,
			"--admin", p.addrs[0] + ":9154", "--query-log", "--query-log-rate", "5",
			"--cache-size", "64Ki", // which is soon full, and so does not look like a leak
		}
		if p.isAgent {
			p.feed = startProxy(s.t, mirrorService, s.replicas[steady].addrs[0]+mirrorPort, s.replicas[victim].addrs[0]+mirrorPort)
			p.args = append(p.args, "--mirror", p.feed.addr, "--node-name", p.name, "--intercept", strings.Join(dnsService[:], ","), "--http", p.addrs[0]+":9153")
			continue
		}
		server, authority := s.cluster.Config.Host, s.cluster.Config.CAData
		if p == s.replicas[victim] {
			p.gate = startGate(s.t, direct)
			server, authority = p.gate.URL, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.gate.Certificate().Raw})
		}
		p.feed = startProxy(s.t, "127.0.0.1", strings.TrimPrefix(server, "https://"))
		for _, cluster := range kubeconfig.Clusters {
			cluster.Server, cluster.CertificateAuthorityData = "https://"+p.feed.addr, authority
		}
		must(s.t, clientcmd.WriteToFile(*kubeconfig, s.file(p, "kubeconfig")))
		p.args = append(p.args, "--kubeconfig", s.file(p, "kubeconfig"), "--mirror-listen", p.addrs[0]+mirrorPort,
			"--tenancy", "enforce", "--pod-cidr", strings.Join(podRanges, ","), "--service-cidr", testcluster.DefaultServiceCIDRs)
	}
}

func (p *place) nsid() string { return fmt.Sprint(p.name, "/", p.starts) }

// configure replaces a Corefile in one step, as the kubelet does, with the present version and some more text.
func (s *soak) configure(p *place, more string) {
	_, version := s.judge.versions(s.model.corefile)
	must(s.t, os.WriteFile(s.file(p, "draft"), []byte(corefile(version, p, p.nsid())+more), 0o644))
	must(s.t, os.Rename(s.file(p, "draft"), s.file(p, "Corefile")))
}

// start runs a new process in each place, and returns when all are ready. Only then are they asked directly, as by a Service.
func (s *soak) start(places ...*place) {
	for _, p := range places {
		s.launch(p)
	}
	for _, p := range places {
		s.awaitReadiness(p, http.StatusOK)
		s.admit(p)
	}
}

func (s *soak) launch(p *place) {
	p.starts++
	s.configure(p, "")
	moves := new(atomic.Int64) // a replica never goes back
	if p.isAgent {
		moves = &p.feed.dials
	}
	next := &process{place: p, witness: s.judge.addProcess(p.nsid(), moves), streams: map[string]*stream{}}
	next.ctx, next.end = context.WithCancel(s.ctx)
	p.host.Do(func() { next.Process = testmuster.Run(s.t, p.args...) })
	p.current.Store(next)
}

func (s *soak) awaitReadiness(p *place, want int) {
	s.await(fmt.Sprintf("/ready of %s to give %d", p.nsid(), want), func() error {
		if status, body := p.current.Load().Get("/ready"); status != want {
			return fmt.Errorf("it gives %d: %s", status, body)
		}
		return nil
	})
}

// admit has queries and streams go to a place's new process.
func (s *soak) admit(p *place) {
	next := p.current.Load()
	next.fate.Store(int32(serving))
	for _, protocol := range slices.Sorted(maps.Keys(streamProtocols)) {
		s.openStream(next, protocol)
	}
}

func (s *soak) kill(p *place) {
	last := p.current.Load()
	s.await("a snapshot", func() error {
		_, err := os.Stat(s.file(p, "snapshot"))
		return err
	})
	last.fate.Store(int32(signalled))
	last.Signal(syscall.SIGKILL)
	last.Wait()
	last.fate.Store(int32(gone))
	last.end()
}
