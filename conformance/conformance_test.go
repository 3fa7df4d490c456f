package conformance

import (
	"context"
	"errors"
	"net/netip"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"
	rbacv1 "k8s.io/api/rbac/v1"
)

// needsControllers matches what is skipped on a bare API server.
const needsControllers = neverTried + `|spec/2.1/tolerate-unready|hijack/(mirrored|fleeting)`

// likeCoreDNS matches where Muster departs from the RFCs as CoreDNS does.
const likeCoreDNS = `wire/(negative/(no-name-soa|namespace-txt)|cname/(every-type|dangling))`

func TestMusterPasses(t *testing.T) {
	opts := againstMuster(t, "--domain", "k8s.example.test", "--listen", "127.0.0.1:0", "--listen", "[::1]:0")
	opts.Domain = "K8s.Example.Test."
	// A proxy without a fault passes too, so the other tests' failures are their faults' doing.
	opts.Servers = append(opts.Servers, startProxy(t, opts.Servers[0], fault{edit: func(_, _ *dns.Msg) {}}))
	report := mustRun(t, opts)
	wantVerdicts(t, report, "", needsControllers+"|"+likeCoreDNS)
	if want := "IPv4 and IPv6 Services, no slice controller, no kubelet"; !strings.HasSuffix(report.Cluster.String(), want) {
		t.Errorf("found %s, want %s", report.Cluster, want)
	}
}

func TestHijackGroupFailsWithoutTheGuard(t *testing.T) {
	opts := againstMuster(t, "--ptr-guard", "off")
	opts.Run = regexp.MustCompile(`^hijack/(named|unnamed|cluster-ip|forged-label|beside-selector|held-|external-ip)`)
	wantVerdicts(t, mustRun(t, opts), `hijack/(named|unnamed|cluster-ip|forged-label|beside-selector|held-)`, "")
}

func TestHijackCheckDoesNotPassUnseen(t *testing.T) {
	opts := againstMuster(t)
	opts.Run = regexp.MustCompile(`^hijack/named/ipv4`)
	s := prepare(t, opts)
	if r := s.try(t.Context(), s.checks[0], generous); r.Verdict != Pass {
		t.Fatalf("%+v", r)
	}
	for unseen, want := range map[string]Verdict{forgedHost + ".": Skip, "m-": Fail} {
		blind := fault{edit: denyIf(func(name string) bool { return strings.HasPrefix(name, unseen) })}
		s.opts.Servers = []netip.AddrPort{startProxy(t, opts.Servers[0], blind)}
		if r := s.try(t.Context(), s.checks[0], brief); r.Verdict != want {
			t.Errorf("with %s* denied: %+v, want %s", unseen, r, want)
		}
	}
}

func TestOneBadServerOrTransportFailsACheck(t *testing.T) {
	opts := againstMuster(t)
	good := opts.Servers[0]
	udpOnly := startProxy(t, good, fault{refusesTCP: true})
	opts.Servers, opts.Run, opts.Timeout = append(opts.Servers, udpOnly), regexp.MustCompile(`^spec/2.2/`), brief
	report := mustRun(t, opts)
	wantVerdicts(t, report, "spec/", "")
	if got := report.Results[1].Got; !strings.HasSuffix(got, "("+udpOnly.String()+", tcp)") {
		t.Errorf("the failure does not name the server and transport: %s", got)
	}
}

func TestPodNamesOffAreSkipped(t *testing.T) {
	opts := againstMuster(t, "--pods", "disabled")
	opts.Run = regexp.MustCompile(`^extras/pod-name`)
	wantVerdicts(t, mustRun(t, opts), "", "extras/pod-name")
}

// A useless server costs one wait of at most answersTimeout, and no fixture is made for it.
func TestUselessServerFailsAtTheFirstCheck(t *testing.T) {
	opts := againstMuster(t)
	stream, _ := listenBoth(t)
	dead := netip.MustParseAddrPort(stream.Addr().String())
	refusing := startProxy(t, opts.Servers[0], fault{edit: func(_, m *dns.Msg) { m.Rcode, m.Answer = dns.RcodeRefused, nil }})
	for _, c := range []struct {
		server netip.AddrPort
		got    string
	}{{dead, "no reply in 6s"}, {refusing, "REFUSED with no answer"}} {
		var progress strings.Builder
		opts.Servers, opts.Timeout, opts.Progress = []netip.AddrPort{c.server}, brief, &progress
		report := mustRun(t, opts)
		wantVerdicts(t, report, "setup/", "spec|e2e|extras|wire|hijack")
		if got := report.Results[0].Got; !strings.HasPrefix(got, c.got) || report.Passed() || strings.Contains(progress.String(), "Creating") {
			t.Errorf("got %q, want %q and no fixtures:\n%s", got, c.got, &progress)
		}
	}
	if worst := DefaultTimeout + exchangeTimeout; answersTimeout > DefaultTimeout || worst >= time.Minute {
		t.Errorf("by default a failing check takes %s", worst)
	}
}

// cancelAt cancels a run some time after a line of progress.
type cancelAt struct {
	line   string
	delay  time.Duration
	cancel func()
}

func (c cancelAt) Write(line []byte) (int, error) {
	if strings.Contains(string(line), c.line) {
		time.AfterFunc(c.delay, c.cancel)
	}
	return len(line), nil
}

func TestCancelledRunCleansUp(t *testing.T) {
	opts := againstMuster(t)
	// The fault keeps the run from ending by itself.
	opts.Servers[0] = startProxy(t, opts.Servers[0], fault{edit: each(func(rr *dns.TXT) { rr.Txt = []string{"0"} })})
	opts.Run = regexp.MustCompile(`^(hijack/|spec/2.2)`)
	for _, at := range []cancelAt{{line: "Created the namespaces"}, {line: "Creating", delay: 50 * time.Millisecond}, {line: "pass"}} {
		t.Run(at.line, func(t *testing.T) {
			sharedCluster(t)
			var ctx context.Context
			ctx, at.cancel = context.WithCancel(t.Context())
			opts.Progress = at
			report, err := Run(ctx, opts)
			if !errors.Is(err, context.Canceled) || strings.Contains(err.Error(), "left behind") || report != nil && report.Passed() {
				t.Errorf("got %v and the report %+v", err, report)
			}
		})
	}
}

func TestMissingPermissionIsNamed(t *testing.T) {
	cluster, _ := sharedCluster(t)
	_, err := cluster.KubeconfigFor(t.Context(), "reader", rbacv1.PolicyRule{Verbs: []string{"get"}, APIGroups: []string{""}, Resources: []string{"services"}})
	must(t, err)
	reader := *cluster.Config
	reader.Impersonate.UserName = "reader"
	_, err = Run(t.Context(), Options{Cluster: &reader, Servers: []netip.AddrPort{netip.MustParseAddrPort("127.0.0.1:1")}})
	if err == nil || !strings.Contains(err.Error(), `cannot create resource "namespaces"`) || strings.Contains(err.Error(), "left behind") {
		t.Errorf("got %v", err)
	}
}
