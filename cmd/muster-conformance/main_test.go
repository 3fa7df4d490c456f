package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// kubeconfig points at an API server that is out of order.
func kubeconfig(t *testing.T) string {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "out of order", http.StatusInternalServerError)
	}))
	t.Cleanup(server.Close)
	path := filepath.Join(t.TempDir(), "kubeconfig")
	text := fmt.Sprintf("current-context: c\ncontexts: [{name: c, context: {cluster: c}}]\nclusters: [{name: c, cluster: {server: %q}}]\n", server.URL)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestBadInputGetsOneLine(t *testing.T) {
	config, missing := kubeconfig(t), filepath.Join(t.TempDir(), "missing", "file")
	const server = "--server 127.0.0.1:1 "
	for _, c := range []struct {
		args, says string
		status     int
	}{
		{"", "--server is required", exitUsage},
		{"--bogus", "unknown flag: --bogus", exitUsage},
		{server + "spec", `unexpected argument "spec"`, exitUsage},
		{"--server dns.test", `--server: "dns.test" is not an address`, exitUsage},
		{"--server 127.0.0.1:0", "not the address and port of one host", exitUsage},
		{server + "--domain a..b", `the domain "a..b"`, exitUsage},
		{server + "--domain .", `the domain "."`, exitUsage},
		{server + "--domain " + strings.Repeat("a", 64), "is not a DNS name", exitUsage},
		{server + "--endpoint-cidr 198.18.0.0", `--endpoint-cidr: "198.18.0.0"`, exitUsage},
		{server + "--endpoint-cidr 198.18.0.0/25", "give at least a /24", exitUsage},
		{server + "--endpoint-cidr 127.0.0.0/8", "no endpoint may have", exitUsage},
		{server + "--timeout 0", "--timeout must be above zero", exitUsage},
		{server + "--services 1000000000", "not between 1 and", exitUsage},
		{server + "--run (", "--run: error parsing", exitUsage},
		{server + "--run nonesuch", "no check is selected", exitUsage},
		{server + "--skip .", "no check is selected", exitUsage},
		{server + "--context nonesuch", "nonesuch", exitUsage},
		{server + "--kubeconfig " + missing, "--kubeconfig: ", exitUsage},
		{server + "--junit " + missing, "--junit: ", exitUsage},
		{server + "--junit r --json ./r", "the same file", exitUsage},
		{server, "reading the cluster", exitFailed},
	} {
		var stdout, stderr strings.Builder
		status := run(t.Context(), append([]string{"--kubeconfig", config}, strings.Fields(c.args)...), &stdout, &stderr)
		if status != c.status || !strings.Contains(stderr.String(), c.says) || strings.Count(stderr.String(), "\n") != 1 || stdout.Len() > 0 {
			t.Errorf("%s: status %d and %q, want %d and %q", c.args, status, stderr.String()+stdout.String(), c.status, c.says)
		}
	}
}

func TestServerForms(t *testing.T) {
	cmd, err := parse([]string{"--kubeconfig", kubeconfig(t), "--server", "127.0.0.1, ::1,[::1]", "--server", "[::1]:5353"}, io.Discard)
	if got, want := fmt.Sprint(cmd.options.Servers), "[127.0.0.1:53 [::1]:53 [::1]:53 [::1]:5353]"; err != nil || got != want {
		t.Errorf("got %s and %v, want %s", got, err, want)
	}
}

func TestVersion(t *testing.T) {
	defer func(linked string) { version = linked }(version)
	version = "v1.2.3"
	var stdout, stderr strings.Builder
	want := fmt.Sprintf("muster-conformance v1.2.3 %s/%s %s\n", runtime.GOOS, runtime.GOARCH, runtime.Version())
	if status := run(t.Context(), []string{"--version"}, &stdout, &stderr); status != exitPassed || stderr.Len() > 0 || stdout.String() != want {
		t.Errorf("status %d:\n%s%s", status, &stdout, &stderr)
	}
}

func TestHelp(t *testing.T) {
	var stdout, stderr strings.Builder
	if status := run(t.Context(), []string{"--help"}, &stdout, &stderr); status != exitPassed || stderr.Len() > 0 ||
		!strings.Contains(stdout.String(), "--endpoint-cidr CIDRS") {
		t.Errorf("status %d:\n%s%s", status, &stdout, &stderr)
	}
}
