package conformance

import (
	"context"
	"net/netip"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"musterdns.io/muster/internal/test/testcluster"
	"musterdns.io/muster/internal/test/testcluster/child"
)

// startControllers gives the shared cluster real controllers and a node, until the test ends.
func startControllers(t *testing.T) {
	t.Helper()
	cluster, a := sharedCluster(t)
	program, err := testcluster.Program(t.Context(), "kube-controller-manager")
	must(t, err)
	process, err := child.Start("kube-controller-manager", exec.Command(program,
		"--kubeconfig="+cluster.Kubeconfig, "--secure-port=0", "--leader-elect=false", "--kube-api-qps=1000", "--kube-api-burst=2000",
		"--controllers=endpointslice,endpointslicemirroring,namespace,serviceaccount",
	), filepath.Join(t.TempDir(), "controllers.log"))
	must(t, err)
	account := serviceAccounts.path("default", "default")
	t.Cleanup(func() {
		process.Kill()
		must(t, a.delete(context.Background(), account))
		must(t, a.delete(context.Background(), nodes.path("", "node")))
	})
	ctx, cancel := context.WithTimeout(t.Context(), generous)
	defer cancel()
	must(t, process.Await(ctx, brief, func(ctx context.Context) error {
		_, err := get[corev1.ServiceAccount](ctx, a, account, "")
		return err
	}))
	actAsKubelet(t, a)
}

func TestWithControllers(t *testing.T) {
	startControllers(t)
	opts := againstMuster(t, "--clusterset-domain", "clusterset.local")
	// These wait side by side for the namespace controller. Their ranges keep them apart.
	run := func(name string, cidrs []netip.Prefix, test func(*testing.T, Options)) {
		own := opts
		own.EndpointCIDRs = cidrs
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, own)
		})
	}
	run("Muster passes, with Pods in place of an endpoint range", nil, func(t *testing.T, opts Options) {
		report := mustRun(t, opts)
		wantVerdicts(t, report, "", neverTried+"|extras/member/unready-ptr|"+likeCoreDNS)
		if !report.Cluster.SliceController || !report.Cluster.Kubelet {
			t.Errorf("found %s", report.Cluster)
		}
	})
	run("every check fails a server with its fault", opts.EndpointCIDRs, everyCheckCanFail)
	run("a Pod that does not run is no fault of the server's", nil, func(t *testing.T, opts Options) {
		opts.Image, opts.Run = missingImage, regexp.MustCompile(`^spec/2.4.3/ptr/ipv4`)
		s := prepare(t, opts)
		var r Result
		// The stand-in kubelet may not have spoken yet, and a fixture waits only once.
		poll(t.Context(), generous, func() bool {
			s.shared.pods.running = sync.Once{}
			r = s.try(t.Context(), s.checks[0], brief)
			return strings.Contains(r.Reason, "ErrImagePull")
		})
		if r.Verdict != Error || !strings.Contains(r.Reason, "ErrImagePull; see --image") {
			t.Errorf("got %+v", r)
		}
	})
}

// prepare is Run up to the checks.
func prepare(t *testing.T, opts Options) *suite {
	t.Helper()
	s, err := newSuite(opts.withDefaults())
	must(t, err)
	t.Cleanup(func() { must(t, s.cleanUp(context.Background())) })
	must(t, s.discover(t.Context()))
	s.plan()
	s.createFixtures(t.Context())
	return s
}

// everyCheckCanFail puts each check, and so each group, before a server with a fault of its kind.
// It must fail in what it claims, and not in what it takes as given.
func everyCheckCanFail(t *testing.T, opts Options) {
	opts.ClustersetDomain = "clusterset.local"
	s := prepare(t, opts)
	// Once Muster shows these, a brief wait is not what fails a check.
	settled := &checkRun{ctx: t.Context(), api: s.api, servers: opts.Servers, setupTimeout: generous, timeout: generous}
	settled.run(&check{uses: []*fixture{s.shared.pods}, run: func(t *checkRun) { t.expect(s.caughtUp(), s.shared.pods.resolves(ipv4)) }})
	if !settled.passing() {
		t.Fatalf("%+v", settled.result)
	}
	var trying sync.WaitGroup
	defer trying.Wait()
	for _, c := range append(s.checks, s.answersCheck()) {
		if startsWith(c.id, neverTried) {
			continue
		}
		all := catches(s)
		at := slices.IndexFunc(all, func(candidate catch) bool { return startsWith(c.id, candidate.checks) })
		if at < 0 {
			t.Errorf("%s: no fault shows that it can fail", c.id)
			continue
		}
		broken := startProxy(t, opts.Servers[0], all[at].fault)
		trying.Go(func() {
			r := (&checkRun{ctx: t.Context(), api: s.api, servers: []netip.AddrPort{broken}, setupTimeout: generous, timeout: brief}).run(c)
			silence := strings.HasPrefix(r.Got, "no reply") && !strings.HasPrefix(c.id, "wire/tcp/")
			if r.Verdict != Fail || strings.HasPrefix(r.Want, givenPrefix) || silence {
				t.Errorf("%s, with %s: %s %q", c.id, all[at].name, r.Verdict, r.details())
			}
			t.Logf("%s, with %s: %s", c.id, all[at].name, r.Got)
		})
	}
}
