package agent_test

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/test/cases"
	"musterdns.io/muster/internal/test/testmuster"
	"musterdns.io/muster/internal/test/testnode"
)

func TestMain(m *testing.M) { testnode.Main(m) }

// The last bytes of a cluster's addresses.
const (
	replica, agent1, agent2, unused = 1, 2, 3, 4
	dnsService, mirrorService       = 10, 11
)

var clusters atomic.Int32

// cluster is a range of addresses on the loopback, and the objects that its replicas read.
type cluster struct {
	*testing.T
	number      int32
	certs, file string
}

func newCluster(t *testing.T) *cluster {
	t.Parallel()
	c := &cluster{T: t, number: clusters.Add(1), certs: filepath.Join(t.TempDir(), "certs"), file: filepath.Join(t.TempDir(), "cluster.yaml")}
	c.run("", testmuster.Binary(t), "certs", c.certs)
	c.run(fmt.Sprintf("link set lo up\naddress add %s/32 dev lo\nroute add local %s/24 dev lo src %[1]s\n", c.addr(agent1), c.addr(0)), "ip", "-batch", "-")
	c.write("")
	return c
}

func (c *cluster) addr(last int) string { return fmt.Sprintf("10.%d.0.%d", c.number, last) }

func (c *cluster) run(input, program string, args ...string) {
	c.Helper()
	cmd := exec.Command(program, args...)
	cmd.Stdin = strings.NewReader(input)
	if out, err := cmd.CombinedOutput(); err != nil {
		c.Fatalf("%s: %v\n%s", program, err, out)
	}
}

// rule makes an nftables rule the only one of the cluster at a type of chain.
// Filters see packets as they arrive, since a drop on the way out would fail the send at once.
func (c *cluster) rule(chain, rule string) {
	hook := map[string]string{"nat": "output", "filter": "input"}[chain]
	c.run(fmt.Sprintf("table ip %s%d\ndelete table ip %[1]s%[2]d\ntable ip %[1]s%[2]d { chain only { type %[1]s hook %[3]s priority 0; %[4]s\n}\n}\n", chain, c.number, hook, rule), "nft", "-f", "-")
}

// proxy sends the DNS Service's traffic to one endpoint.
func (c *cluster) proxy(to int) {
	c.rule("nat", fmt.Sprintf("ip daddr %s dnat to %s", c.addr(dnsService), c.addr(to)))
}

func (c *cluster) service(name string, clusterIP int, ports string, endpoints ...int) string {
	text := fmt.Sprintf("---\n{apiVersion: v1, kind: Service, metadata: {name: %s, namespace: kube-system}, spec: {clusterIP: %s, selector: {a: b}, ports: [%s]}}\n"+
		"---\napiVersion: discovery.k8s.io/v1\nkind: EndpointSlice\naddressType: IPv4\nports: [%[3]s]\nmetadata: {name: %[1]s, namespace: kube-system, "+
		"labels: {kubernetes.io/service-name: %[1]s, endpointslice.kubernetes.io/managed-by: endpointslice-controller.k8s.io}}\nendpoints:\n", name, c.addr(clusterIP), ports)
	for _, endpoint := range endpoints {
		text += "- {addresses: [" + c.addr(endpoint) + "]}\n"
	}
	return text
}

// write makes these the cluster's objects, beside its two Services.
func (c *cluster) write(objects string) {
	const dnsPort = "{name: dns, port: 53, protocol: UDP}"
	testmuster.WriteFile(c, c.file, c.service("dns", dnsService, dnsPort, replica, agent1, agent2)+
		c.service("muster-mirror", mirrorService, dnsPort+", {name: mirror, port: 9156}", replica)+objects)
}

func (c *cluster) replica(args ...string) *testmuster.Process {
	args = append(args, "--manifests", c.file, "--mirror-listen", c.addr(replica)+":9156", "--mirror-certs", c.certs)
	if !slices.Contains(args, "--conf") {
		return testmuster.Start(c, append(args, "--listen", c.addr(replica)+":53", "--upstream", c.addr(unused))...)
	}
	return testmuster.Run(c, args...)
}

// agent launches one with --same-node.
func (c *cluster) agent(at int, node string, args ...string) *testmuster.Process {
	if !slices.Contains(args, "--conf") {
		args = append(args, "--upstream", c.addr(unused))
	}
	return testmuster.Launch(c, append(args, "--same-node", "--node-name", node, "--dns-service", c.addr(dnsService), "--listen", c.addr(at)+":53",
		"--mirror", c.addr(replica), "--mirror-certs", c.certs)...)
}

func (c *cluster) readyAgent(at int, node string, args ...string) *testmuster.Process {
	p := c.agent(at, node, args...)
	p.AwaitStatus("/ready", http.StatusOK)
	return p
}

// cutStream keeps agents from the mirror's port, and from nothing else.
func (c *cluster) cutStream() {
	c.rule("filter", "ip daddr "+c.addr(replica)+" tcp dport 9156 reject with tcp reset")
}

func (c *cluster) await(check func() error) {
	c.Helper()
	testmuster.Eventually(c, check)
}

// holds fails the test unless a check keeps passing for some time.
func (c *cluster) holds(d time.Duration, check func() error) {
	c.Helper()
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(200 * time.Millisecond) {
		if err := check(); err != nil {
			c.Fatal(err)
		}
	}
}

func ready(p *testmuster.Process, want string) func() error {
	return func() error {
		if status, body := p.Get("/ready"); !strings.Contains(body, want) || (status == http.StatusOK) != (want == "OK") {
			return fmt.Errorf("/ready gives %d %q, want %q", status, body, want)
		}
		return nil
	}
}

// only checks that a metric is 1 for one state, and 0 for the others.
func only(p *testmuster.Process, metric, state string) func() error {
	return func() error {
		if m := p.Metrics(); m.Sum(metric) != 1 || m.Sum(metric, `state="`+state+`"`) != 1 {
			return fmt.Errorf("%s is not 1 for %s alone", metric, state)
		}
		return nil
	}
}

func inState(p *testmuster.Process, state string) func() error {
	return only(p, "muster_node_state", state)
}

// answers takes lines of CLIENT NAME TYPE => RESULT. A client is the last byte of an address, and a result is the records' data or a code.
func (c *cluster) answers(p *testmuster.Process, lines string) func() error {
	return func() (failures error) {
		for line := range strings.Lines(strings.TrimSpace(lines)) {
			asked, want, _ := strings.Cut(strings.TrimSpace(line), " => ")
			from, question, _ := strings.Cut(asked, " ")
			local := &net.UDPAddr{IP: net.ParseIP(fmt.Sprintf("10.%d.0.%s", c.number, from))}
			client := dns.Client{Timeout: testmuster.Timeout, Dialer: &net.Dialer{LocalAddr: local}}
			reply, _, err := client.Exchange(cases.Query(question), p.Addr)
			if err != nil {
				return err
			}
			var got []string
			for _, rr := range reply.Answer {
				got = append(got, dns.Field(rr, 1))
			}
			if len(got) == 0 {
				got = append(got, dns.RcodeToString[reply.Rcode])
			}
			if strings.Join(got, " ") != want {
				failures = errors.Join(failures, fmt.Errorf("%s: got %s, want %s", asked, got, want))
			}
		}
		return failures
	}
}
