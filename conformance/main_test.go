package conformance

import (
	"context"
	"net/netip"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"musterdns.io/muster/internal/test/testcluster"
	"musterdns.io/muster/internal/test/testmuster"
)

const (
	endpointCIDRs = "198.18.0.0/16,fd00:18::/64"
	// generous is for what must come, and brief for what a fault keeps from ever coming.
	generous, brief = 2 * time.Minute, 500 * time.Millisecond
)

// The tests share one API server without controllers. Those that use it run one at a time.
var (
	started      *testcluster.Cluster
	startCluster = sync.OnceValue(func() (err error) {
		started, err = testcluster.Start(context.Background(), testcluster.Options{
			APIServerFlags: []string{"--feature-gates=RelaxedServiceNameValidation=true,WatchList=false"},
		})
		if err != nil {
			return err
		}
		return started.InstallMultiCluster(context.Background())
	})
)

func TestMain(m *testing.M) {
	defer func() {
		if started != nil {
			started.Stop()
		}
	}()
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// sharedCluster also checks, when the test ends, that its runs left nothing behind.
func sharedCluster(t *testing.T) (*testcluster.Cluster, *api) {
	t.Helper()
	must(t, startCluster())
	a, err := newAPI(started.Config)
	must(t, err)
	t.Cleanup(func() {
		for _, r := range []resource{namespaces, services, endpointSlices, endpoints, pods, serviceImports[0]} {
			list, err := get[metav1.PartialObjectMetadataList](context.Background(), a, r.path("", ""), "")
			must(t, err)
			for _, object := range list.Items {
				if name := object.Namespace + "/" + object.Name; strings.Contains(name, "dns-check-") {
					t.Errorf("left behind in %s: %s", r.plural, name)
				}
			}
		}
	})
	return started, a
}

// againstMuster starts Muster, and returns options that test it.
func againstMuster(t *testing.T, args ...string) Options {
	t.Helper()
	cluster, _ := sharedCluster(t)
	args = append([]string{"--kubeconfig", cluster.Kubeconfig, "--pods", "insecure", "--ptr-allow", endpointCIDRs}, args...)
	var servers []netip.AddrPort
	for _, addr := range testmuster.Start(t, args...).Addrs {
		servers = append(servers, netip.MustParseAddrPort(addr))
	}
	return Options{
		Cluster:       cluster.Config,
		Servers:       servers,
		EndpointCIDRs: prefixes(strings.Split(endpointCIDRs, ",")...),
		Timeout:       generous,
	}
}

// StartForExample is for the examples, which are outside the package and have no testing.T.
func StartForExample() (cluster *rest.Config, server netip.AddrPort, stop func()) {
	t := new(testmuster.Example)
	if err := startCluster(); err != nil {
		t.Fatal(err)
	}
	return started.Config, netip.MustParseAddrPort(testmuster.Start(t, "--kubeconfig", started.Kubeconfig, "--upstream", t.SilentUpstream()).Addr), t.Close
}

func mustRun(t *testing.T, opts Options) *Report {
	t.Helper()
	report, err := Run(t.Context(), opts)
	must(t, err)
	return report
}

// neverTried matches the end-to-end cases that no cluster lets the suite try.
const neverTried = `e2e/(02|04|08|11|12|16|17|18|19|20|21)-`

// wantVerdicts compares every result with the patterns, which match the start of an ID.
func wantVerdicts(t *testing.T, report *Report, failed, skipped string) {
	t.Helper()
	for _, r := range report.Results {
		want := Pass
		if startsWith(r.ID, skipped) {
			want = Skip
		} else if startsWith(r.ID, failed) {
			want = Fail
		}
		if r.Verdict != want {
			t.Errorf("%s: %s, want %s %q", r.ID, r.Verdict, want, r.details())
		}
	}
}

func startsWith(id, pattern string) bool {
	return pattern != "" && regexp.MustCompile("^("+pattern+")").MatchString(id)
}
