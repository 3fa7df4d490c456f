//go:build e2e

package e2e

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"

	"musterdns.io/muster/internal/test/testload"
)

// startLoad has the client pod ask the DNS Service 200 times a second from fresh sockets, and as
// often from long-lived ones. finish fails the test if any query got no right answer.
func startLoad(t *testing.T) (finish func()) {
	t.Helper()
	report := measureLoad(t, "400", "udp")
	return func() {
		t.Helper()
		checkNoLoss(t, report())
	}
}

func checkNoLoss(t *testing.T, report testload.Report) {
	t.Helper()
	if err := report.NoLoss(); err != nil {
		t.Error(err)
	}
}

// measureLoad starts a load in the client pod. finish ends it, and logs its report.
func measureLoad(t *testing.T, rate, transports string) (finish func() testload.Report) {
	t.Helper()
	return measureLoadFrom(t, "client", rate, transports)
}

func measureLoadFrom(t *testing.T, pod, rate, transports string) (finish func() testload.Report) {
	t.Helper()
	rest := startInPod(t, pod, "sending", "podtool", "load", clusterDNS+":53", "web."+namespace+".svc.cluster.local", webIP, rate, transports)
	return func() (report testload.Report) {
		t.Helper()
		must(t, json.Unmarshal([]byte(rest()), &report))
		if t.Log(report); report.Expired {
			t.Errorf("the load ended by itself after %s", testload.Longest)
		}
		return report
	}
}

// startInPod runs a command until it has printed a line. finish ends its input, and returns the rest of its output.
func startInPod(t *testing.T, pod, first string, command ...string) (finish func() string) {
	t.Helper()
	cmd := kubectlCommand(append([]string{"-n", namespace, "exec", "-i", pod, "--"}, command...)...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	input, err := cmd.StdinPipe()
	must(t, err)
	pipe, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() { input.Close() })
	out := bufio.NewReader(pipe)
	if line, err := out.ReadString('\n'); line != first+"\n" {
		input.Close()
		t.Fatalf("%s began with %q: %v, %v, %s", command, line, err, cmd.Wait(), &stderr)
	}
	return func() string {
		t.Helper()
		input.Close()
		rest, err := io.ReadAll(out)
		if err = errors.Join(err, cmd.Wait()); err != nil {
			t.Fatalf("%s: %v: %s", command, err, &stderr)
		}
		return strings.TrimSpace(string(rest))
	}
}
