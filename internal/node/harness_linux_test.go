package node_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/test/testmuster"
	"musterdns.io/muster/internal/test/testnode"
)

func TestMain(m *testing.M) { testnode.Main(m) }

const (
	byAgent, byReplica = testnode.ByAgent, testnode.ByReplica
	// retry is how long a query that may well be lost is waited for, before another is sent.
	retry = 250 * time.Millisecond
)

var (
	services = []string{testnode.Service4, testnode.Service6}
	own      = []string{testnode.Own4, testnode.Own6}
	networks = []string{"udp", "tcp"}
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newNode(t *testing.T) *testnode.Node {
	t.Parallel()
	return testnode.New(t)
}

// client is one socket.
type client struct{ *dns.Conn }

func dial(from *testnode.Namespace, network, server string) (client, error) {
	conn, err := from.Dial(network, net.JoinHostPort(server, "53"))
	return client{&dns.Conn{Conn: conn}}, err
}

func (c client) String() string {
	return c.RemoteAddr().Network() + " from " + c.LocalAddr().String() + " to " + c.RemoteAddr().String()
}

func (c client) port() int { return int(netip.MustParseAddrPort(c.LocalAddr().String()).Port()) }

// ask returns the data of the first record, or else the code or the error.
func (c client) ask(name string, qtype uint16, timeout time.Duration) string {
	reply, _, err := (&dns.Client{Timeout: timeout}).ExchangeWithConn(new(dns.Msg).SetQuestion(name, qtype), c.Conn)
	switch {
	case err != nil:
		return err.Error()
	case len(reply.Question) != 1 || reply.Question[0].Name != name || !reply.Response:
		return "a reply that no resolver would take: " + reply.String()
	case len(reply.Answer) == 0:
		return dns.RcodeToString[reply.Rcode]
	}
	return dns.Field(reply.Answer[0], 1)
}

func (c client) gets(want string, timeout time.Duration) error {
	if got := c.ask(testnode.Name, dns.TypeA, timeout); !strings.HasSuffix(got, want) {
		return fmt.Errorf("%s: got %s, want %s", c, got, want)
	}
	return nil
}

// await returns a socket whose first query got an answer. On a busy machine a lease can run out at any time, so it keeps trying.
func await(t *testing.T, from *testnode.Namespace, network, server, want string) (c client) {
	t.Helper()
	testmuster.Eventually(t, func() (err error) {
		if c, err = dial(from, network, server); err == nil {
			if err = c.gets(want, retry); err != nil {
				c.Close()
			}
		}
		return err
	})
	t.Cleanup(func() { c.Close() })
	return c
}

// awaitAll is await for each server, over UDP and TCP.
func awaitAll(t *testing.T, from *testnode.Namespace, servers []string, want string) (all []client) {
	t.Helper()
	for _, server := range servers {
		for _, network := range networks {
			all = append(all, await(t, from, network, server, want))
		}
	}
	return all
}

// atOnce expects the very next query of each kind to get an answer.
func atOnce(t *testing.T, from *testnode.Namespace, servers []string, want string) {
	t.Helper()
	for _, server := range servers {
		for _, network := range networks {
			c, err := dial(from, network, server)
			must(t, err)
			must(t, c.gets(want, testmuster.Timeout))
			c.Close()
		}
	}
}

// checkMoved expects connections to stay with the server that they had, and datagram sockets to follow to another.
func checkMoved(t *testing.T, clients []client, before, now string) {
	t.Helper()
	for _, c := range clients {
		if c.RemoteAddr().Network() == "tcp" {
			must(t, c.gets(before, testmuster.Timeout))
		} else {
			testmuster.Eventually(t, func() error { return c.gets(now, retry) })
		}
	}
}

// get fetches a page from the agents' HTTP port.
func get(t *testing.T, n *testnode.Node, path string) (status int, body string) {
	t.Helper()
	transport := http.Transport{DisableKeepAlives: true, Dial: n.Host.Dial}
	resp, err := (&http.Client{Transport: &transport, Timeout: testmuster.Timeout}).Get("http://127.0.0.1:9253" + path)
	must(t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	must(t, err)
	return resp.StatusCode, string(text)
}

func awaitMetric(t *testing.T, n *testnode.Node, line string) {
	t.Helper()
	testmuster.Eventually(t, func() error {
		if _, body := get(t, n, "/metrics"); !strings.Contains(body, "\n"+line+"\n") {
			return fmt.Errorf("the metrics lack %s", line)
		}
		return nil
	})
}

// traces returns all of the host that an agent might change, but for the elements of sets, which come and go.
func traces(n *testnode.Node) string {
	const show = "rule show\nroute show table all\n"
	return n.Host.Run("", "nft", "--stateless", "--terse", "list", "ruleset") + n.Host.Run(show, "ip", "-4", "-batch", "-") + n.Host.Run(show, "ip", "-6", "-batch", "-") +
		n.Host.Run("", "ip", "-brief", "address")
}

// awaitNoLease waits until the Service's addresses are no longer taken.
func awaitNoLease(t *testing.T, n *testnode.Node) {
	t.Helper()
	for _, server := range services {
		testmuster.Eventually(t, func() error {
			if lease := n.Host.Nft("list set inet muster lease-" + strings.ReplaceAll(server, ":", "_")); strings.Contains(lease, "elements") {
				return fmt.Errorf("the lease runs: %s", lease)
			}
			return nil
		})
	}
}
