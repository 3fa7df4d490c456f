//go:build e2e

// Package namespaces counts the queries that an agent's death or upgrade loses, for both families,
// on a node made of network namespaces. Run it with `make e2e`.
package namespaces

import (
	"syscall"
	"testing"
	"time"

	"musterdns.io/muster/internal/test/testload"
	"musterdns.io/muster/internal/test/testmuster"
	"musterdns.io/muster/internal/test/testnode"
)

func TestMain(m *testing.M) { testnode.Main(m) }

// timeout is how long the C libraries wait for a reply.
const timeout = 5 * time.Second

func TestAgentInNamespaces(t *testing.T) {
	n := testnode.ForLoad(t)
	// measure has an agent meet a fault at 1,000 queries a second in each family.
	measure := func(name string, fault func(*testmuster.Process), check func(testload.Report) error) {
		t.Run(name, func(t *testing.T) {
			agent := n.Agent(testnode.Service4, testnode.Service6)
			finish4, finish6 := n.StartLoad(testnode.Service4, 1000, timeout), n.StartLoad(testnode.Service6, 1000, timeout)
			fault(agent)
			for family, report := range map[string]testload.Report{"IPv4": finish4(), "IPv6": finish6()} {
				t.Logf("%s: %s", family, report)
				if err := check(report); err != nil || report.Answers[testnode.ByAgent] == 0 || report.Answers[testnode.ByReplica] == 0 {
					t.Errorf("%s: %v; the answers were %v", family, err, report.Answers)
				}
			}
		})
	}
	var killed, gone time.Time
	kill := func(agent *testmuster.Process) {
		killed = time.Now()
		agent.Signal(syscall.SIGKILL)
		agent.Wait()
		gone = time.Now()
	}

	measure("killed for a minute", func(agent *testmuster.Process) {
		kill(agent)
		time.Sleep(time.Minute)
	}, func(r testload.Report) error { return r.OnlyInFlight(killed, gone) })

	measure("frozen", func(agent *testmuster.Process) {
		agent.Signal(syscall.SIGSTOP)
		time.Sleep(timeout + 2*time.Second)
		kill(agent)
	}, testload.Report.AtMostTwoSeconds)

	measure("upgraded twice and removed", func(agent *testmuster.Process) {
		for i := range 3 {
			old := agent
			if i < 2 {
				agent = n.Agent(testnode.Service4, testnode.Service6)
			}
			old.Signal(syscall.SIGTERM)
			old.Wait()
		}
	}, testload.Report.NoLoss)
}
