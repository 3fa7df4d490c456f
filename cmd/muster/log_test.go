package main_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"

	"musterdns.io/muster/internal/test/cases"
	"musterdns.io/muster/internal/test/testcluster/child"
	"musterdns.io/muster/internal/test/testmuster"
)

func TestAnUnreadLogStopsNothing(t *testing.T) {
	dnsPort, err := child.FreePort()
	httpPort, httpErr := child.FreePort()
	unread, out, pipeErr := os.Pipe()
	if err != nil || httpErr != nil || pipeErr != nil {
		t.Fatal(err, httpErr, pipeErr)
	}
	defer unread.Close()
	objects, addr := manifests(t, ""), fmt.Sprint("127.0.0.1:", dnsPort)
	// Each query's line is 9 KB, so a few fill the pipe and the queue.
	corefile := writeFile(t, filepath.Join(t.TempDir(), "Corefile"), fmt.Sprintf(
		".:%d {\nbind 127.0.0.1\nlog . \"{name}%9000s\"\nprometheus 127.0.0.1:%d\nkubernetes cluster.local\n}", dnsPort, ".", httpPort))
	cmd := exec.Command(testmuster.Binary(t), "--admin=", "-conf", corefile, "--manifests", objects)
	cmd.Stdout, cmd.Stderr = out, out
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	out.Close()
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	defer cmd.Process.Kill() //nolint:errcheck // it should have exited

	await(t, addr, webLine)
	for range 300 {
		cases.Check(t, addr, webLine)
	}
	// Each edit is logged, the odd Service with a warning.
	for i := 1; i <= 2; i++ {
		writeFile(t, objects, fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {name: new}, spec: {clusterIP: 10.96.9.%d}}\n---\n"+
			"{apiVersion: v1, kind: Service, metadata: {name: odd%[1]d}, spec: {type: ExternalName, externalName: 192.0.2.1}}", i))
		await(t, addr, fmt.Sprintf("new.default.svc.cluster.local A => NOERROR | A 10.96.9.%d\nweb.shop.svc.cluster.local A => NXDOMAIN", i))
	}
	response, err := (&http.Client{Timeout: testmuster.Timeout}).Get(fmt.Sprintf("http://127.0.0.1:%d/metrics", httpPort))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if metrics, _ := io.ReadAll(response.Body); !regexp.MustCompile(`(?m)^muster_log_dropped_lines_total [1-9]`).Match(metrics) {
		t.Error("no line was counted as dropped")
	}
	if err := cmd.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	testmuster.Eventually(t, func() error {
		if len(exited) == 0 {
			return fmt.Errorf("process %d has not ended", cmd.Process.Pid)
		}
		return nil
	})
	if err := <-exited; err != nil {
		t.Error(err)
	}
}

func TestEmptyManifestsAreAnError(t *testing.T) {
	out, status := execute(t, nil, "--listen", "127.0.0.1:0", "--http=", "--manifests", writeFile(t, filepath.Join(t.TempDir(), "dump.yaml"), ""))
	if status != 1 || !regexp.MustCompile(`dump.yaml is empty`).MatchString(out) {
		t.Errorf("status %d: %s", status, out)
	}
}
