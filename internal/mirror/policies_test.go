package mirror

import (
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"musterdns.io/muster/internal/certs"
	"musterdns.io/muster/zone"
)

func policyNamed(namespace, name string) zone.Policy {
	return zone.Policy{Namespace: namespace, Name: name, Spec: `{"blocked":["a.test"]}`}
}

func addPod(z *zone.Zone, namespace, addr string) {
	z.SetPod(must(zone.NewPod(zone.PodSpec{Namespace: namespace, Name: "p", Addrs: addrs(addr), Node: "n1"})))
}

func (n *testAgent) awaitPolicies(unread zone.Unread, want ...zone.Policy) {
	n.t.Helper()
	await(n.t, "the agent has the policies", func() bool { return n.zone.Unread() == unread && slices.Equal(n.zone.Policies(), want) })
}

func TestAnAgentKeepsWhatItsReplicaCannotRead(t *testing.T) {
	r, whole, lacking := newRig(t), syncedZone(1), syncedZone(2)
	general, own, newer := policyNamed("", "old"), policyNamed("shop", "old"), policyNamed("", "new")
	whole.SetPolicy(general)
	whole.SetPolicy(own)
	addPod(whole, "shop", "10.244.0.5")
	lacking.SetUnread(zone.UnreadAll)
	c := r.replica(whole)
	n := r.agent(c.Addr)
	n.awaitPolicies(0, general, own)

	c.Publish(State{Zone: lacking, Settings: plain, Current: time.Now})
	n.awaitAnswer("s1", "NOERROR | A 10.96.0.2")
	n.awaitPolicies(zone.UnreadPods, general, own)
	identity := func() string { namespace, _ := n.zone.PodAt(addrs("10.244.0.5")[0]); return namespace }
	if identity() != "shop" {
		t.Error("the agent has lost its Pod")
	}
	fresh := r.agent(c.Addr, func(n *Client) {
		z := zone.New()
		z.Assume((*Snapshotter)(nil).LastPolicies())
		n.Store = zone.NewSecondary(z)
		n.Synced = func() {
			if z.Unread() != zone.UnreadAll {
				t.Error("a new agent takes it that there are no policies")
			}
		}
	})
	fresh.awaitSyncs(1, 0)

	lacking.SetPolicy(newer)
	setService(lacking, "mark", "10.96.9.9")
	n.awaitAnswer("mark", "NOERROR | A 10.96.9.9")
	n.awaitPolicies(zone.UnreadPods, general, own)
	lacking.SetUnread(zone.UnreadNamespaces | zone.UnreadPods)
	n.awaitPolicies(zone.UnreadPods, newer, own)
	lacking.SetUnread(0)
	n.awaitPolicies(0, newer)
	if identity() != "" {
		t.Error("the agent keeps a Pod that has gone")
	}
}

func TestAgentsLeaveAReplicaThatIsOutdated(t *testing.T) {
	r := newRig(t)
	var outdated atomic.Bool
	c := must(listen(ServerOptions{Addr: "127.0.0.1:0", Certs: r.side(certs.Server), Log: quiet, Outdated: outdated.Load}, r.timing))
	defer c.Close()
	c.Publish(State{Zone: syncedZone(1), Settings: plain, Current: time.Now})
	n := r.agent(c.Addr)
	n.awaitSyncs(1, 0)
	outdated.Store(true)
	n.awaitFailure("out of date")
	outdated.Store(false)
	n.awaitSyncs(1, 1)
}

func TestTheLastPoliciesOfAFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "snapshot")
	k := must(NewSnapshotter(path, quiet, nil))
	assume := func(file []byte) *zone.Zone {
		t.Helper()
		if err := os.WriteFile(path, file, 0o600); err != nil {
			t.Fatal(err)
		}
		z := zone.New()
		z.Assume(k.LastPolicies())
		return z
	}
	check := func(z *zone.Zone, unread zone.Unread, policies int, want string) {
		t.Helper()
		addr := addrs("10.244.0.5")[0]
		if last, _ := z.LastNamespaceAt(addr); last != want || z.Unread() != unread || len(z.Policies()) != policies {
			t.Errorf("%03b is unread, the policies are %v, and the address was in %q", z.Unread(), z.Policies(), last)
		}
		if namespace, _ := z.PodAt(addr); namespace != "" {
			t.Error("a file gives an identity")
		}
	}
	check(assume(must(os.ReadFile(samplePath))), zone.UnreadPods, 1, "shop") // the first release's, and long expired
	check(assume([]byte("damaged")), zone.UnreadAll, 0, "")

	live := syncedZone(1)
	addPod(live, "shop", "10.244.0.5")
	check(assume(encodeBytes(State{Zone: live, Settings: plain})), zone.UnreadPods, 0, "")
	live.SetPolicy(policyNamed("blog", "p"))
	live.SetUnread(zone.UnreadCluster)
	for range 2 { // a process that never reads them hands them on
		live = assume(encodeBytes(State{Zone: live, Settings: plain}))
		check(live, zone.UnreadCluster|zone.UnreadPods, 1, "shop")
	}
}
