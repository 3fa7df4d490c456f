package xds_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"musterdns.io/muster/internal/test/testcluster"
	"musterdns.io/muster/internal/test/testmuster"
)

const clusterDNS = "10.96.0.10"

// inPod runs the test again in network and mount namespaces of its own, as in a pod that has the
// example bootstrap file and reaches the given addresses. It reports whether this is that run.
func inPod(t *testing.T, addresses ...string) bool {
	const marker = "TEST_IN_POD"
	if os.Getenv(marker) == "" {
		// Whatever must be fetched is fetched now, while there is a network.
		testmuster.Binary(t)
		run(t, "../../hack/install-node-client")
		_, err := testcluster.Program(t.Context(), "kube-apiserver")
		must(t, err)
		bootstrap, err := filepath.Abs("../../examples/xds-bootstrap.json")
		must(t, err)

		cmd := exec.Command(os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), marker+"=1", "GRPC_XDS_BOOTSTRAP="+bootstrap, "no_proxy=*", "NO_PROXY=*", "https_proxy=", "http_proxy=", "grpc_proxy=")
		cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL}
		if os.Geteuid() != 0 {
			cmd.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
			cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
			cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
		}
		out, err := cmd.CombinedOutput()
		t.Logf("in namespaces of its own, which needs root or user namespaces:\n%s", out)
		if err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()+" ") {
			t.Errorf("it did not pass there: %v", err)
		}
		return false
	}
	must(t, syscall.Mount("", "/", "", syscall.MS_REC|syscall.MS_PRIVATE, ""))
	for path, text := range map[string]string{
		"/etc/resolv.conf":   "nameserver " + clusterDNS + "\nsearch shop.svc.cluster.local svc.cluster.local cluster.local\noptions ndots:5\n",
		"/etc/nsswitch.conf": "hosts: dns\n",
	} {
		file := filepath.Join(t.TempDir(), "file")
		must(t, os.WriteFile(file, []byte(text), 0o644))
		must(t, syscall.Mount(file, path, "", syscall.MS_BIND, ""))
	}
	run(t, "ip", "link", "set", "lo", "up")
	// The API server refuses loopback addresses in a slice.
	for _, address := range append(addresses, clusterDNS) {
		run(t, "ip", "address", "add", address, "dev", "lo")
	}
	return true
}

func run(t *testing.T, program string, args ...string) {
	t.Helper()
	if out, err := exec.Command(program, args...).CombinedOutput(); err != nil {
		t.Fatalf("%s %s: %v\n%s", program, args, err, out)
	}
}
