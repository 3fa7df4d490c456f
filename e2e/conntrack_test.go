//go:build e2e

package e2e

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// flow is an entry in the conntrack table of the client's node.
type flow struct {
	// from and to are the addresses of the first packet, and replyFrom and replyTo those of the reply, after NAT.
	from, to, replyFrom, replyTo string
	ports                        string
}

var conntrackEntry = regexp.MustCompile(`src=(\S+) dst=(\S+) (sport=\d+ dport=\d+) .*?src=(\S+) dst=(\S+) `)

// readFlows returns the entries that go to the DNS Service's port 53, or come from it.
func readFlows(t *testing.T) map[flow]bool {
	t.Helper()
	flows := map[flow]bool{}
	for _, m := range conntrackEntry.FindAllStringSubmatch(onHost(t, "cat", "/proc/net/nf_conntrack"), -1) {
		f := flow{from: m[1], to: m[2], ports: m[3], replyFrom: m[4], replyTo: m[5]}
		if f.to == clusterDNS && strings.HasSuffix(f.ports, " dport=53") || f.from == clusterDNS && strings.HasPrefix(f.ports, "sport=53 ") {
			flows[f] = true
		}
	}
	return flows
}

// newFlows returns the entries that some queries have made.
func newFlows(t *testing.T, queries func()) []flow {
	t.Helper()
	before := readFlows(t)
	queries()
	return slices.DeleteFunc(slices.Collect(maps.Keys(readFlows(t))), func(f flow) bool { return before[f] })
}

// untracked runs some queries of a pod's, and expects them to make no conntrack entry: so the agent has intercepted them.
func untracked(t *testing.T, queries func()) {
	t.Helper()
	if made := newFlows(t, queries); len(made) > 0 {
		t.Errorf("conntrack has %d new entries, such as %+v", len(made), made[0])
	}
}

// endpointsAsked returns the addresses to which kube-proxy has sent a pod's queries. It expects them to keep their source.
func endpointsAsked(t *testing.T, podIP string, queries func()) []string {
	t.Helper()
	asked := map[string]bool{}
	for _, f := range newFlows(t, queries) {
		if f.from != podIP {
			continue
		}
		if f.replyTo != podIP {
			t.Fatalf("a query's source was changed: %+v", f)
		}
		asked[f.replyFrom] = true
	}
	return slices.Sorted(maps.Keys(asked))
}
