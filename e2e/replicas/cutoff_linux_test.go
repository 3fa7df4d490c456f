// Package replicas tests replicas that have addresses of their own, in a network namespace, against a real API server.
package replicas

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"musterdns.io/muster/internal/test/cases"
	"musterdns.io/muster/internal/test/testcluster"
	"musterdns.io/muster/internal/test/testmuster"
	"musterdns.io/muster/internal/test/testnode"
)

func TestMain(m *testing.M) {
	// The tests' own namespace has no network to install from.
	if err := testcluster.Install(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	testnode.Main(m)
}

const objects = `
{apiVersion: v1, kind: Service, metadata: {name: kube-dns, namespace: kube-system}, spec: {clusterIP: 10.96.0.10, ports: [{port: 53}]}}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: kube-dns, namespace: kube-system, labels: {kubernetes.io/service-name: kube-dns}}
addressType: IPv4
endpoints: [{addresses: [10.77.0.1]}, {addresses: [10.77.0.2]}]`

// readiness returns the status and the age that a replica's /ready gives.
func readiness(t *testing.T, addr string) (status, age int, body string) {
	response, err := http.Get("http://" + addr + ":8181/ready")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body) // it is only shown
	if age, err = strconv.Atoi(response.Header.Get("Muster-Data-Age")); err != nil {
		t.Fatal(err)
	}
	return response.StatusCode, age, string(text)
}

func TestAReplicaThatAloneIsCutOffLeavesTheService(t *testing.T) {
	own := testnode.Own(t)
	c, err := testcluster.Start(t.Context(), testcluster.Options{Streaming: true})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Stop)
	api, _ := url.Parse(c.Config.Host) // the client has parsed it
	kubeconfig, err := os.ReadFile(c.Kubeconfig)
	if err == nil {
		err = c.Apply(t.Context(), []byte(objects))
	}
	if err != nil {
		t.Fatal(err)
	}

	// Each replica reaches the API server through a port of its own, where its packets can be dropped.
	own.Nft(`table ip test {
		chain ports { type nat hook output priority -100; tcp dport { 701, 702 } redirect to :` + api.Port() + `; }
		chain cuts { type filter hook output priority 0; }
	}`)
	cut := func(ports string) {
		own.Nft("flush chain ip test cuts\nadd rule ip test cuts meta l4proto tcp ct original proto-dst { " + ports + " } drop")
	}
	const first, second = "10.77.0.1", "10.77.0.2"
	for i, addr := range []string{first, second} {
		own.Run("", "ip", "address", "add", addr+"/32", "dev", "lo")
		path := testmuster.WriteFile(t, filepath.Join(t.TempDir(), "kubeconfig"), strings.ReplaceAll(string(kubeconfig), api.Host, fmt.Sprint("127.0.0.1:", 701+i)))
		testmuster.Start(t, "--kubeconfig", path, "--listen", addr+":53", "--http", addr+":8181")
	}
	// await waits for the first replica's state. The second must be ready all the while.
	await := func(want, leastAge, mostAge int) {
		t.Helper()
		testmuster.Eventually(t, func() error {
			if status, _, body := readiness(t, second); status != http.StatusOK {
				t.Fatalf("the second replica left: %s", body)
			}
			cases.Check(t, first+":53", "kube-dns.kube-system.svc.cluster.local A => NOERROR | A 10.96.0.10")
			if status, age, body := readiness(t, first); status != want || age < leastAge || age > mostAge {
				return fmt.Errorf("the first replica says %d at the age of %d s: %s", status, age, body)
			}
			return nil
		})
	}

	cut("701")
	await(http.StatusServiceUnavailable, 12, 60)
	cut("701, 702")
	await(http.StatusOK, 12, 120)
	testmuster.Eventually(t, func() error {
		if _, age, _ := readiness(t, second); age < 16 {
			return fmt.Errorf("the second replica is %d s old, and may not have compared itself yet", age)
		}
		return nil
	})
	await(http.StatusOK, 12, 120)
}
