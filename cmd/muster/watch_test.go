package main_test

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"musterdns.io/muster/internal/test/testdns"
	"musterdns.io/muster/internal/test/testmuster"
)

var revisionNumber = regexp.MustCompile(`(revision\W+)\d+`)

// watchOutput runs muster watch, and returns a check of its next lines, in which N stands for any revision.
func watchOutput(t *testing.T, args ...string) func(lines ...string) {
	binary := testmuster.Binary(t)
	ctx, cancel := context.WithTimeout(t.Context(), testmuster.Timeout)
	cmd := exec.CommandContext(ctx, binary, append([]string{"watch"}, args...)...)
	cmd.Stderr = t.Output()
	out, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { cancel(); _ = cmd.Wait() }) // it is killed
	scanner := bufio.NewScanner(out)
	return func(lines ...string) {
		t.Helper()
		for _, want := range lines {
			scanner.Scan()
			if got := revisionNumber.ReplaceAllString(scanner.Text(), "${1}N"); got != want {
				t.Fatalf("got  %s\nwant %s", got, want)
			}
		}
	}
}

// savedOnWindows returns the path of a file's copy with a byte order mark and CRLF.
func savedOnWindows(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	if err == nil {
		path = filepath.Join(t.TempDir(), filepath.Base(path))
		err = os.WriteFile(path, []byte("\ufeff"+strings.ReplaceAll(string(text), "\n", "\r\n")), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func TestWatchVerb(t *testing.T) {
	t.Parallel()
	example, err := os.ReadFile("../../examples/grpc/db.yaml")
	if err != nil {
		t.Fatal(err)
	}
	files := newConfigMap(t, "db.yaml", string(example))
	pair := testdns.Start(t, testdns.Silent) // for its certificate
	_, addr := startGRPC(t, "--manifests", filepath.Join(files.dir, "db.yaml"), "--grpc-cert", pair.CAFile, "--grpc-key", pair.KeyFile, "--grpc-client-ca", pair.CAFile)
	cert, key := savedOnWindows(t, pair.CAFile), savedOnWindows(t, pair.KeyFile)
	secure := "--server " + addr + " --ca " + cert + " --cert " + cert + " --key " + key + " "

	a, srv := watchOutput(t, strings.Fields(secure+"db.demo a")...), watchOutput(t, strings.Fields(secure+"db-1.db.demo.svc SRV --json")...)
	a("; revision N, records: 1", "+ db.demo.svc.cluster.local. 30 A 127.0.0.1")
	srv(`{"name":"db-1.db.demo.svc.cluster.local.","revision":N,"exists":false,"records":[],"added":[],"removed":[]}`)

	files.set("db.yaml", strings.Replace(strings.Replace(string(example), "ready: false", "ready: true", 1), "ready: true", "ready: false", 1))
	a("; revision N, records: 1", "- db.demo.svc.cluster.local. 30 A 127.0.0.1", "+ db.demo.svc.cluster.local. 30 A 127.0.0.2")
	const record = `[{"type":"SRV","ttl":30,"data":"15432 db-1.db.demo.svc.cluster.local."}]`
	srv(`{"name":"db-1.db.demo.svc.cluster.local.","revision":N,"exists":true,"records":` + record + `,"added":` + record + `,"removed":[]}`)

	files.set("db.yaml", "{apiVersion: v1, kind: Service, metadata: {name: other, namespace: demo}, spec: {clusterIP: None}}")
	a("; revision N, no such name", "- db.demo.svc.cluster.local. 30 A 127.0.0.2")

	for args, want := range map[string]string{
		"db.demo A":                            "needs --server",
		secure:                                 "a name and a type",
		secure + "db.demo MX":                  `"MX" cannot be watched`,
		secure + "--ca /dev/zero db.demo":      "larger than the limit of 1 MiB",
		secure + "--ca= db.demo":               "--ca is empty",
		"--server http://" + addr + " db.demo": "is not HOST[:PORT]",
		secure + "www.example.com A":           "is not the name of a Service",
		"--server " + addr + " db.demo ":       "watching at " + addr,
	} {
		if out, status := execute(t, nil, strings.Fields("watch "+args)...); status != 1 || !strings.Contains(out, want) || strings.Count(out, "\n") != 1 {
			t.Errorf("%s: status %d, want one line with %q: %s", args, status, want, out)
		}
	}
}
