package main_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"musterdns.io/muster/internal/test/cases"
	"musterdns.io/muster/internal/test/testcluster"
	"musterdns.io/muster/internal/test/testmuster"
)

func clusterIPService(namespace, name, addr string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: Service, metadata: {name: %s, namespace: %s}, spec: {clusterIP: %s, ports: [{port: 80}]}}\n", name, namespace, addr)
}

func podOnNode(namespace, node, addr string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: Pod, metadata: {name: on-%s, namespace: %s}, spec: {nodeName: %[1]s, containers: [{name: c, image: none}]}, "+
		"status: {phase: Running, podIP: %[3]s, podIPs: [{ip: %[3]s}]}}\n", node, namespace, addr)
}

func fileText(t *testing.T, path string) []byte {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

// redated returns a snapshot with another date, as docs/internals/formats.md says where to find it.
func redated(file []byte, taken time.Time) string {
	const date = 8 + 4 + 2 // the magic, the version, and a record's kind and length
	file = slices.Clone(file[:len(file)-sha256.Size])
	binary.PutUvarint(file[date:], uint64(taken.UnixMilli()))
	sum := sha256.Sum256(file)
	return string(append(file, sum[:]...))
}

func stop(t *testing.T, all ...*testmuster.Process) {
	t.Helper()
	for _, m := range all {
		if m.Signal(syscall.SIGINT); m.Wait() != 0 {
			t.Errorf("it did not exit cleanly")
		}
	}
}

func TestNodesAndSnapshotsOfARealAPIServer(t *testing.T) {
	c, dir := startCluster(t, testcluster.Options{Streaming: true}), mirrorCerts(t)
	c.apply(t, string(fileText(t, "../../deploy/crds/musterdns.io_dnspolicies.yaml"))+"\n---\n"+cases.Cluster)

	t.Run("the cases, while replicas are killed", func(t *testing.T) {
		flags := asReplica(dir, "--kubeconfig", c.Kubeconfig, "--pods", "insecure", "--pod-cidr", "10.244.0.0/16")
		replicas := []*testmuster.Process{testmuster.Start(t, slices.Clone(flags)...), testmuster.Start(t, flags...)}
		upstream := reverseUpstream(t)
		agent := testmuster.Start(t, append(asAgent(dir, replicas...), "--upstream", upstream.Addr.String())...)
		cases.Check(t, agent.Addr, cases.Records+cases.Reverse)
		if replicas[0].Metric("muster_mirror_streams") == 0 {
			slices.Reverse(replicas)
		}
		for i, replica := range replicas {
			name, addr := fmt.Sprint("fresh-", i), fmt.Sprint("10.96.8.", i+1)
			cases.Check(t, agent.Addr, name+".shop.svc.cluster.local A => NXDOMAIN")
			services := agent.Metric("muster_zone_objects", `kind="services"`)
			c.apply(t, clusterIPService("shop", name, addr))
			testmuster.Eventually(t, func() error {
				if cases.Check(t, agent.Addr, webLine); agent.Metric("muster_zone_objects", `kind="services"`) == services {
					return fmt.Errorf("%s has not come", name)
				}
				return nil
			})
			cases.Check(t, agent.Addr, name+".shop.svc.cluster.local A => NOERROR | A "+addr) // no denial was kept
			replica.Signal(syscall.SIGKILL)
			replica.Wait()
		}
		awaitGauge(t, agent, "muster_mirror_down_seconds", aboveZero)
		cases.Check(t, agent.Addr, cases.Records+cases.Reverse)
		agent.AwaitStatus("/ready", http.StatusOK)
	})

	// In policyVerify, the client "shop" is a pod on the agent's node, "blog" another tenant's there, and "nowhere" a pod of shop elsewhere.
	tenant := func(namespace, tenant string) string {
		return fmt.Sprintf("---\n{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {musterdns.io/tenant: %s}}}\n", namespace, tenant)
	}
	c.apply(t, tenant("red", "red")+tenant("blue", "blue")+clusterIPService("red", "api", "10.96.8.10")+
		podOnNode("red", "n1", policyClients["shop"])+podOnNode("blue", "n1", policyClients["blog"])+podOnNode("red", "n2", policyClients["nowhere"])+
		"---\n{apiVersion: musterdns.io/v1alpha1, kind: DNSPolicy, metadata: {name: p, namespace: red}, spec: {records: [{name: own.test, type: A, values: [192.0.2.9]}]}}")
	files := t.TempDir()
	replicaWith := func(file string) []string {
		return asReplica(dir, "--kubeconfig", c.Kubeconfig, "--tenancy", "enforce", "--pods", "verified", "--snapshot", filepath.Join(files, file))
	}
	replica := testmuster.Start(t, replicaWith("replica")...)
	agent := testmuster.Start(t, append(asAgent(dir, replica), "--snapshot", filepath.Join(files, "node"))...)
	sees := func(t *testing.T, m *testmuster.Process, lines string) {
		t.Helper()
		testmuster.Eventually(t, func() error { return policyVerify(m.Addr, lines) })
	}
	const live = `
		shop api.red.svc.cluster.local A => 10.96.8.10
		blog api.red.svc.cluster.local A => NXDOMAIN
		shop 127-0-7-3.red.pod.cluster.local A => 127.0.7.3
		blog 127-0-7-3.red.pod.cluster.local A => NXDOMAIN
		shop own.test A => 192.0.2.9
		blog own.test A => REFUSED`

	t.Run("tenants and policies", func(t *testing.T) {
		sees(t, replica, live+"\nnowhere api.red.svc.cluster.local A => 10.96.8.10")
		sees(t, agent, live+"\nnowhere api.red.svc.cluster.local A => NXDOMAIN")
		c.apply(t, tenant("blue", "red"))
		sees(t, agent, "blog api.red.svc.cluster.local A => 10.96.8.10")
		c.apply(t, tenant("blue", "blue"))
		sees(t, agent, live)
	})

	t.Run("a restart in an outage", func(t *testing.T) {
		stop(t, agent, replica)
		c.apply(t, clusterIPService("shop", "late", "10.96.8.11"))
		c.StopAPIServer()
		good := fileText(t, filepath.Join(files, "replica"))
		if !bytes.Contains(good, []byte("labels= namespace_labels= tenants=true")) {
			t.Error("the scope is not spelled as in the files that users have, which would all be ignored")
		}
		writeFile(t, filepath.Join(files, "replica"), redated(good, time.Now().Add(-23*time.Hour)))
		writeFile(t, filepath.Join(files, "old"), redated(good, time.Now().Add(-25*time.Hour)))
		writeFile(t, filepath.Join(files, "damaged"), string(bytes.Replace(good, []byte("web"), []byte("wet"), 1)))
		replica := testmuster.Launch(t, replicaWith("replica")...)
		agent := testmuster.Launch(t, append(asAgent(dir, replica), "--snapshot", filepath.Join(files, "node"))...)
		ignoring := map[string]*testmuster.Process{
			"more than a day ago": testmuster.Launch(t, replicaWith("old")...), "checksum does not match": testmuster.Launch(t, replicaWith("damaged")...),
		}

		for _, m := range []*testmuster.Process{replica, agent} {
			m.AwaitStatus("/ready", http.StatusOK)
			cases.Check(t, m.Addr, webLine+"\nlate.shop.svc.cluster.local A => NXDOMAIN")
			if miss, hit := firstTTL(t, m.Addr, "late.shop.svc.cluster.local A"), firstTTL(t, m.Addr, "web.shop.svc.cluster.local A"); miss != 1 || hit != 30 {
				t.Errorf("a miss lasts %d s, and a hit %d s", miss, hit)
			}
			sees(t, m, "shop api.red.svc.cluster.local A => NXDOMAIN\nshop own.test A => SERVFAIL\nblog own.test A => REFUSED")
			awaitGauge(t, m, "muster_snapshot_in_use", aboveZero)
		}
		if hours := replica.Metric("muster_snapshot_age_seconds") / 3600; hours < 23 || hours > 24 {
			t.Errorf("the snapshot's age is %v hours", hours)
		}
		testmuster.Eventually(t, func() error {
			if replica.Metric("muster_mirror_refused_connections_total", `reason="unsynced"`) == 0 {
				return errors.New("the replica has not refused the agent")
			}
			return nil
		})
		for reason, m := range ignoring {
			m.AwaitLog(reason)
			cases.Check(t, m.Addr, "web.shop.svc.cluster.local A => SERVFAIL")
		}

		if err := c.StartAPIServer(t.Context()); err != nil {
			t.Fatal(err)
		}
		for _, m := range []*testmuster.Process{replica, agent} {
			await(t, m.Addr, "late.shop.svc.cluster.local A => NOERROR | A 10.96.8.11")
			sees(t, m, live)
			awaitGauge(t, m, "muster_snapshot_in_use", func(used float64) bool { return used == 0 })
			if miss := firstTTL(t, m.Addr, "nope.shop.svc.cluster.local A"); miss != 30 {
				t.Errorf("a miss still lasts %d s", miss)
			}
		}
		for _, m := range ignoring {
			if m.AwaitLog("wrote the snapshot"); strings.Contains(m.Log(), "answering from the snapshot") {
				t.Error("it answered from a snapshot that it should ignore")
			}
		}
	})
}
