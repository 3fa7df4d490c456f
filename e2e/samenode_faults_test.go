//go:build e2e

package e2e

import (
	"fmt"
	"testing"
	"time"

	"musterdns.io/muster/internal/test/testload"
)

// checkOutage expects a fault to have cost at most so long. It must have cost something, or else the agent was not the one asked.
func checkOutage(t *testing.T, report testload.Report, longest time.Duration) {
	t.Helper()
	// New flows move when kube-proxy has written its rules, and old ones when it has cleaned conntrack.
	until := map[string]time.Duration{}
	for _, loss := range report.Lost {
		until[loss.Kind] = loss.Sent.Sub(report.Lost[0].Sent).Round(time.Millisecond)
	}
	t.Logf("the losses ended after: %v", until)
	if len(report.Lost) == 0 || report.Outage() > longest {
		t.Errorf("%d queries were lost within %s; want some, within %s", len(report.Lost), report.Outage(), longest)
	}
}

func testKilledEndpoint(t *testing.T) {
	agent := awaitAgent(t, clientNode)
	finish := measureLoad(t, "1000", "both")
	signalAgent(t, agent, "KILL")
	restarts := agent.Status.ContainerStatuses[0].RestartCount + 1
	system(t, "wait", "pod/"+agent.Name, fmt.Sprint("--for=jsonpath={.status.containerStatuses[0].restartCount}=", restarts), timeoutFlag)
	awaitAgent(t, clientNode)
	time.Sleep(2 * time.Second) // The way back must lose nothing either.
	checkOutage(t, finish(), time.Second)
}

func testFrozenEndpoint(t *testing.T) {
	agent := awaitAgent(t, clientNode)
	finish := measureLoad(t, "1000", "both")
	signalAgent(t, agent, "STOP")
	time.Sleep(8 * time.Second) // by then the clients of its first three seconds have given up
	signalAgent(t, agent, "CONT")
	awaitAgent(t, clientNode)
	time.Sleep(2 * time.Second)
	checkOutage(t, finish(), 2*time.Second)
}

func testEndpointUpgrade(t *testing.T) {
	local, other := awaitAgent(t, clientNode), awaitAgent(t, otherNode)
	finish := measureLoad(t, "1000", "both")
	system(t, "rollout", "restart", "daemonset/muster-node")
	system(t, "wait", "--for=delete", "pod/"+local.Name, "pod/"+other.Name, timeoutFlag)
	time.Sleep(2 * time.Second) // A flow that still leads to an old pod must have time to show.
	checkNoLoss(t, finish())
}

// testEndpointWithoutReplicas takes all replicas away, and brings them back with the stream's port leading nowhere.
func testEndpointWithoutReplicas(t *testing.T) {
	streamTo := func(port int) {
		system(t, "patch", "service/muster-mirror", "--patch", fmt.Sprintf(`{"spec": {"ports": [{"port": 9156, "targetPort": %d}]}}`, port))
	}
	agent := awaitAgent(t, clientNode)
	finish := measureLoad(t, "1000", "both")
	streamTo(9)
	system(t, "scale", "deployment/muster", "--replicas=0")
	system(t, "wait", "--for=delete", "pods", replicaLabel, timeoutFlag)
	time.Sleep(32 * time.Second) // past the time at which it would leave the Service if a replica were current
	checkServesPods(t)
	for _, q := range tenantQuestions(t) {
		must(t, q.askRepeatedly())
	}
	checkNoLoss(t, finish())

	// The agents cannot learn of this Service, and would deny it for as long as they were asked.
	create(t, "---\n{apiVersion: v1, kind: Service, metadata: {name: late, namespace: "+namespace+"}, spec: {ports: [{port: 80}]}}")
	late := tenantQuestion{red, "late." + namespace + ".svc.cluster.local", "NXDOMAIN"}
	must(t, late.askRepeatedly())
	finish = measureLoad(t, "1000", "both")
	system(t, "scale", "deployment/muster", "--replicas=2")
	system(t, "wait", "--for=condition=Ready=false", "pods", agentLabel, timeoutFlag)
	awaitAgentMetric(t, clientNode, inState("stale"))
	late.want = "NOERROR " + system(t, "-n", namespace, "get", "service/late", "-o", "jsonpath={.spec.clusterIP}")
	eventually(t, late.askRepeatedly) // kube-proxy follows readiness a moment later

	streamTo(9156)
	awaitAgent(t, clientNode)
	awaitAgentMetric(t, clientNode, inState("serving"))
	checkNoLoss(t, finish())
	awaitLocalAnswers(t)
	must(t, late.askRepeatedly())
	if now := awaitAgent(t, clientNode); now.Status.ContainerStatuses[0].ContainerID != agent.Status.ContainerStatuses[0].ContainerID {
		t.Error("the agent was restarted")
	}
}
