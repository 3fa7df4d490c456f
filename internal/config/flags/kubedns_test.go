package flags_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/test/testconfig"
)

func TestKubeDNSShapesBindTheirOwnPorts(t *testing.T) {
	env := map[string]string{"PROMETHEUS_PORT": "10055", "MUSTER_ADMIN": "", "MUSTER_DNS_PORT": "udp://10.96.0.10:53"}
	for args, want := range map[string]string{
		"--domain=cluster.local. --dns-port=10053 --config-dir=/nowhere --v=2": "[:10053] :8081 :10055 127.0.0.1:9154, lameduck 25s",
		"--domain=cluster.local. --dns-port=53 --config-dir=/nowhere --v=2":    "[:53] :8081 :10055 :10054 127.0.0.1:9154, lameduck 0s",
		"-v 2 --http :9153": "[:53] :8081 :10055 :10054 :9153 127.0.0.1:9154, lameduck 0s",
	} {
		c, err := testconfig.LoadArgs(args, env)
		if err != nil {
			t.Fatal(err)
		}
		var addrs []string
		for _, e := range c.Endpoints {
			addrs = append(addrs, e.Addr)
		}
		if got := fmt.Sprintf("%v %s, lameduck %v", c.Blocks[0].Listen, strings.Join(config.AppendNew(nil, addrs...), " "), c.Lameduck); got != want {
			t.Errorf("%s: got %s", args, got)
		}
		if got := c.Blocks[0].Forwards[0].Upstreams; len(got) != 1 || got[0].File != "/etc/resolv.conf" {
			t.Errorf("%s: the upstreams are %v", args, got)
		}
	}
}

func TestKubeDNSMistakes(t *testing.T) {
	for args, want := range map[string]string{
		"--v=2 -conf Corefile":       "--v is a flag of kube-dns",
		"--dns-port=53 --listen :53": "use --dns-bind-address",
		"--config-map=kube-dns":      "give --config-dir",
	} {
		if _, err := testconfig.LoadArgs(args, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", args, err)
		}
	}
	for _, c := range [][3]string{
		{"stubDomains", `{"a.test": "192.0.2.1"}`, "stubDomains: it takes JSON such as"},
		{"stubDomains", `{"a test": ["192.0.2.1"]}`, `"a test" is not a domain name`},
		{"stubDomains", `{"a.test": ["/etc/passwd"]}`, "is not a server's address"},
		{"stubDomains", `{"cluster.local": ["192.0.2.1"]}`, "would hide the cluster's own names"},
		{"upstreamNameservers", `["dns.example"]`, "is not a server's address"},
		{"upstreamNameservers", `["::1", "::2", "::3", "::4"]`, "kube-dns takes 3"},
	} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, c[0]), []byte(c[1]), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := testconfig.LoadArgs("--config-dir="+dir, nil); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%s: got %v", c[1], err)
		}
	}
}
