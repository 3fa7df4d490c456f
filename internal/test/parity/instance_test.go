package parity

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"musterdns.io/muster/internal/test/testcluster"
	"musterdns.io/muster/internal/test/testcluster/child"
	"musterdns.io/muster/internal/test/testdns"
	"musterdns.io/muster/internal/test/testmuster"
)

// instance is one server's port, upstreams and Corefile. It fills in these words of the Corefile:
//
//	$PORT            the server's port, on 127.0.0.2
//	$UP(QUIRK,VIEW)  the address of a new upstream, also after tls:// or https://
//	$CA              a file with the upstreams' certificates
//	$DATA            the folder testdata
//	$CLUSTER         the options of kubernetes that name the API server, if there is one
//
// Nothing listens on 127.0.0.3:$PORT.
type instance struct {
	addr       netip.AddrPort
	dir        string
	kubeconfig string
}

var (
	upstreamWord = regexp.MustCompile(`(tls://|https://)?\$UP\(([a-z-]+),(\d)\)`)
	blockStart   = regexp.MustCompile(`(?m)^\s*\S+:\$PORT \{$`)
)

func newInstance(t *testing.T, corefile, kubeconfig string) *instance {
	// While this holds the port on 127.0.0.1, no other test picks it.
	port := testdns.Start(t, testdns.Silent).Addr.Port()
	s := &instance{addr: netip.AddrPortFrom(netip.MustParseAddr("127.0.0.2"), port), dir: t.TempDir(), kubeconfig: kubeconfig}
	certificates := ""
	corefile = upstreamWord.ReplaceAllStringFunc(corefile, func(word string) string {
		match := upstreamWord.FindStringSubmatch(word)
		u := s.startUpstream(t, match[2], match[3])
		if match[1] == "" {
			return u.Addr.String()
		}
		certificates += readFile(t, u.CAFile)
		if match[1] == "https://" {
			return match[1] + u.ServeHTTPS(t, true, nil).String()
		}
		return "tls://" + u.TLSAddr.String()
	})
	data, err := filepath.Abs("testdata")
	if err != nil {
		t.Fatal(err)
	}
	cluster := ""
	if kubeconfig != "" {
		cluster = "kubeconfig " + kubeconfig + "\nstartup_timeout 5m"
	}
	words := strings.NewReplacer("$PORT", strconv.Itoa(int(port)), "$CA", s.write(t, "ca.pem", certificates), "$DATA", data, "$CLUSTER", cluster)
	// Every block binds the one address. The last one is there to tell when the server is ready.
	corefile = blockStart.ReplaceAllString(corefile+"\nready.invalid:$PORT {\nready 127.0.0.4:$PORT\n}\n", "$0\nbind 127.0.0.2")
	s.write(t, "Corefile", words.Replace(corefile))
	return s
}

func (s *instance) write(t *testing.T, name, text string) string {
	return testmuster.WriteFile(t, filepath.Join(s.dir, name), text)
}

func readFile(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// serviceRanges is the object that an API server makes for itself.
const serviceRanges = "- {apiVersion: networking.k8s.io/v1, kind: ServiceCIDR, metadata: {name: kubernetes}, spec: {cidrs: [10.96.0.0/12, 'fd00:10:96::/112']}}\n"

func (s *instance) startMuster(t *testing.T, args ...string) {
	args = append(args, "-conf", filepath.Join(s.dir, "Corefile"))
	if s.kubeconfig == "" {
		args = append(args, "--manifests", s.write(t, "objects.yaml", objects(t)+serviceRanges))
	}
	testmuster.Run(t, args...).AwaitStatus("/ready", 200)
}

func (s *instance) startCoreDNS(t *testing.T, program string) {
	log := filepath.Join(s.dir, "log")
	p, err := child.Start("CoreDNS", exec.Command(program, "-conf", filepath.Join(s.dir, "Corefile")), log)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Kill)
	// It prints its version once it has synced and listens.
	err = p.Await(t.Context(), 20*time.Millisecond, func(context.Context) error {
		if !strings.Contains(readFile(t, log), "CoreDNS-") {
			return errors.New("it has not printed its version")
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

// objects returns the cluster as YAML.
func objects(t *testing.T) string {
	slice := func(service string, subnet byte, count int) string {
		var endpoints []string
		for i := range count {
			endpoints = append(endpoints, fmt.Sprintf("{addresses: [%s]}", net.IPv4(10, 244, subnet, byte(i+1))))
		}
		return fmt.Sprintf(`- apiVersion: discovery.k8s.io/v1
  kind: EndpointSlice
  metadata: {name: %[1]s-a, namespace: shop, labels: {kubernetes.io/service-name: %[1]s, endpointslice.kubernetes.io/managed-by: endpointslice-controller.k8s.io}}
  addressType: IPv4
  ports: [{name: http, port: 80}]
  endpoints: [%s]
`, service, strings.Join(endpoints, ", "))
	}
	return readFile(t, "testdata/objects.yaml") + slice("big", 2, 40) + slice("huge", 3, 120)
}

// startCluster returns the kubeconfig of an API server that has the objects, and any ServiceImports.
func startCluster(t *testing.T) string {
	c, err := testcluster.Start(t.Context(), testcluster.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Stop)
	if err := c.InstallMultiCluster(t.Context()); err != nil {
		t.Fatal(err)
	}
	if err := c.Apply(t.Context(), []byte(objects(t))); err != nil {
		t.Fatal(err)
	}
	return c.Kubeconfig
}
