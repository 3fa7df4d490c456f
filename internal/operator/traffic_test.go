package operator

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"musterdns.io/muster/internal/certs"
	"musterdns.io/muster/internal/test/testcluster/child"
	"musterdns.io/muster/internal/test/testmuster"
)

func TestJudgingTraffic(t *testing.T) {
	unread := errors.New("timeout")
	for _, test := range []struct {
		states      agentStates
		readErr     error
		nodes       int
		rolloutDone bool
		want        string
	}{
		{agentStates{"serving": 3, "ipvs": 0}, nil, 3, true, "True Serving"},
		{agentStates{"serving": 3}, unread, 3, true, "Unknown Unreadable"},
		{agentStates{"serving": 3, "unknown": 1}, nil, 3, true, "Unknown UnknownState"},
		{agentStates{"serving": 3}, unread, 3, false, "Unknown RollingOut"},
		{agentStates{"unknown": 3}, nil, 3, false, "Unknown RollingOut"},
		{agentStates{"ipvs": 1}, unread, 3, true, "False IPVS"},
		{agentStates{"stale": 1, "bypassed": 2}, nil, 3, true, "False Bypassed"},
		{agentStates{"network_policy": 3}, nil, 3, false, "False NetworkPolicy"},
		{agentStates{"serving": 2, "not_local": 1}, nil, 3, true, "False NotLocal"},
		{agentStates{"serving": 2, "not_endpoint": 1}, nil, 3, true, "False NotEndpoint"},
		{agentStates{"serving": 2}, nil, 3, true, "False NoStream"},
		{agentStates{"serving": 2}, nil, 3, false, "False Starting"},
		{agentStates{"serving": 2, "starting": 1}, nil, 3, true, "False Starting"},
		{nil, nil, 0, false, "False Starting"},
		{nil, nil, 0, true, "False NoNodes"},
	} {
		if c := judgeTraffic(test.states, test.readErr, test.nodes, test.rolloutDone); fmt.Sprint(c.Status, " ", c.Reason) != test.want {
			t.Errorf("%+v gives %+v", test, c)
		}
	}
}

func sample(state string, n int) string {
	return fmt.Sprintf("muster_mirror_agents{state=%q} %d\n", state, n)
}

// metricsServer stands in for a replica, whose agents cannot be put into every state on demand.
func metricsServer(t *testing.T, text *atomic.Pointer[string]) netip.AddrPort {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body := *text.Load(); body == "redirect" {
			http.Redirect(w, r, "/elsewhere", http.StatusFound)
		} else {
			_, _ = io.WriteString(w, body)
		}
	}))
	t.Cleanup(server.Close)
	return netip.MustParseAddrPort(server.Listener.Addr().String())
}

func TestBadMetricsAreAnError(t *testing.T) {
	var text atomic.Pointer[string]
	address := metricsServer(t, &text)
	var manyStates strings.Builder
	for i := range maxStates + 1 {
		manyStates.WriteString(sample(fmt.Sprint("s", i), 1))
	}
	good := sample("serving", 1)
	for _, test := range []struct{ body, want string }{
		{"up 1\n", "lack muster_mirror_agents"},
		{"redirect", "302"},
		{manyStates.String(), "32 states"},
		{good + strings.Repeat("# a comment\n", maxMetricsBytes/10), "16 MiB"},
		{good + strings.Repeat("x", 1<<20), "too long"},
	} {
		text.Store(&test.body)
		if states, err := scrapeAgentStates(t.Context(), address.String()); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("got %v and %v, want %q", states, err, test.want)
		}
	}
}

func TestEveryStateOfARealReplicaIsUnderstood(t *testing.T) {
	dir := t.TempDir()
	ca, err := certs.NewAuthority(time.Now())
	must(t, err)
	must(t, ca.WriteDir(dir, time.Now(), time.Hour))
	port, err := child.FreePort()
	must(t, err)
	address := fmt.Sprint("127.0.0.1:", port)
	testmuster.Run(t, "--manifests", testmuster.WriteFile(t, filepath.Join(t.TempDir(), "cluster.yaml"), "apiVersion: v1\nkind: Namespace\nmetadata: {name: shop}"),
		"--listen", "127.0.0.1:0", "--admin", "off", "--http", address, "--mirror-listen", "127.0.0.1:0", "--mirror-certs", dir)
	var states agentStates
	testmuster.Eventually(t, func() (err error) {
		states, err = scrapeAgentStates(t.Context(), address)
		return err
	})
	for _, known := range faultyStates {
		if _, found := states[known.state]; !found {
			t.Errorf("a replica has no state %s", known.state)
		}
	}
	for state := range states {
		if c := judgeTraffic(agentStates{state: 1}, nil, 1, true); (c.Reason == "UnknownState") != (state == "unknown") {
			t.Errorf("%s gives %+v", state, c)
		}
	}
}

func withMetricsPort(variant string, port uint16) string {
	return fmt.Sprintf("{nodeLocal: {variant: %s}, corefile: %s}", variant, quote(fmt.Sprintf(".:53 {\n ready\n kubernetes cluster.local\n prometheus :%d\n}", port)))
}

func TestStatusFollowsTheAgentsStates(t *testing.T) {
	reset(t)
	var text atomic.Pointer[string]
	text.Store(new(sample("serving", 3)))
	address := metricsServer(t, &text)
	addReplica(t, "first", "127.0.0.1", "")
	// This one is from before agents were turned on, and has nothing to say of them.
	create(t, `---
{apiVersion: v1, kind: Pod, metadata: {name: earlier, namespace: kube-system, labels: {app.kubernetes.io/name: muster}},
  spec: {containers: [{name: muster, image: muster}]},
  status: {podIP: 127.0.0.3, podIPs: [{ip: 127.0.0.3}], conditions: [{type: Ready, status: "True"}]}}`)
	start(t)
	install(t, withMetricsPort("Intercept", address.Port()))
	finishAgents(t)
	await(t, "LocalTraffic", "Serving")

	// No object changes here, and the two replicas add up.
	text.Store(new(sample("network_policy", 1)))
	addReplica(t, "second", "127.0.0.1", "")
	await(t, "LocalTraffic", "NetworkPolicy", "2 of 3 agents", "SameNode")
	awaitEvent(t, "default", "Warning", "NetworkPolicy")

	text.Store(new(sample("serving", 2)))
	addReplica(t, "deaf", "127.0.0.2", "")
	await(t, "LocalTraffic", "Unreadable", "deaf", "refused")

	install(t, "{nodeLocal: {variant: Intercept}, corefile: "+quote(goodCorefile)+"}")
	finishAgents(t)
	await(t, "LocalTraffic", "Unreadable", "add prometheus :9153")
}
