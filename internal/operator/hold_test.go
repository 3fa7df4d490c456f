package operator

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"
)

const holding = "takeover: {hold: true}"

// awaitHold lets the one replica become ready, and expects the Service to select it and the old pods.
func awaitHold(t *testing.T) {
	t.Helper()
	await(t, "Accepted", "Accepted")
	awaitReplicas(t, 1)
	setReady(t, serverName, 1)
	await(t, "Takeover", "Holding", "remove spec.takeover.hold")
	await(t, "Ready", "Holding")
	selector := labels.SelectorFromSet(fetch[corev1.Service](t, serviceName).Spec.Selector)
	for _, name := range []string{serverName, "coredns"} {
		if pod := fetch[appsv1.Deployment](t, name).Spec.Template; !selector.Matches(labels.Set(pod.Labels)) {
			t.Fatalf("the Service selects %s, and not %v", selector, pod.Labels)
		}
	}
}

func TestHold(t *testing.T) {
	reset(t)
	create(t, coreDNS(stockCorefile, "53"))
	original := fetch[corev1.Service](t, serviceName)
	o := start(t)
	const rest = "scaling: {linear: {min: 3}}, " + sameNode
	setSpec(t, "{"+holding+", "+rest+"}")
	awaitHold(t)
	if fetch[corev1.Service](t, serviceName).ResourceVersion != original.ResourceVersion || fetch[appsv1.DaemonSet](t, agentName) != nil {
		t.Error("the Service was changed, or there are agents")
	}
	o = o.checkIdle()

	// None of these ends it.
	setReady(t, "coredns", 0)
	await(t, "Takeover", "PreviousDown")
	awaitReplicas(t, 3)
	setReady(t, "coredns", 1)
	awaitHold(t)
	setSpec(t, "{corefile: nonsense, "+rest+"}")
	await(t, "Takeover", "Holding")
	setSpec(t, "{takeover: {handBack: true}, "+rest+"}")
	await(t, "Takeover", "WaitingToHandBack")
	if o.reconcile(); *fetch[appsv1.Deployment](t, serverName).Spec.Replicas != 1 || leadsToMuster(fetch[corev1.Service](t, serviceName)) {
		t.Fatal("a hand-back that waits has taken over")
	}

	setSpec(t, "{"+rest+"}")
	await(t, "Takeover", "TakingOver")
	if awaitReplicas(t, 3); leadsToMuster(fetch[corev1.Service](t, serviceName)) {
		t.Fatal("the Service has moved to one replica")
	}
	setReady(t, serverName, 3)
	await(t, "Takeover", "TakenOver")
	await(t, "NodeLocal", "RollingOut")

	// As after a revert in Git.
	setSpec(t, "{"+holding+", "+rest+"}")
	await(t, "Takeover", "WaitingToHold", "1 of 2")
	awaitReplicas(t, 3)
	setReady(t, "coredns", 2)
	awaitHold(t)
	if collectAgents(t); fetch[appsv1.DaemonSet](t, agentName) != nil {
		t.Error("the agents stay")
	}

	merge(t, &corev1.Service{}, serviceName, "{metadata: {labels: {version: next}}}")
	setSpec(t, "{takeover: {hold: true, handBack: true}}")
	await(t, "Takeover", "HandedBack")
	s := fetch[corev1.Service](t, serviceName)
	if !equality.Semantic.DeepEqual(s.Spec, original.Spec) || s.Labels["version"] != "next" || fetch[appsv1.Deployment](t, serverName) != nil {
		t.Errorf("Muster runs, or the Service was %+v and is %+v", original, s)
	}
}

func TestHoldBehindAServiceOfOtherLabelsAndPorts(t *testing.T) {
	reset(t)
	const own = "k8s-app: coredns, app.kubernetes.io/name: coredns"
	old := strings.NewReplacer("selector: {k8s-app: kube-dns}", "selector: {"+own+"}", "{k8s-app: kube-dns}", "{release: dns, "+own+"}",
		"UDP, targetPort: named", "UDP, targetPort: udp-53", "TCP, targetPort: named", "TCP, targetPort: dns")
	create(t, old.Replace(coreDNS(stockCorefile, "named")))
	o := start(t)
	const external = "scaling: {external: true}"
	setSpec(t, "{"+holding+", "+external+"}")
	await(t, "Takeover", "CannotHold", "k8s-app=coredns", "Add a label")

	const other = "---\n{apiVersion: v1, kind: Pod, metadata: {name: autoscaler, namespace: kube-system, labels: {release: dns}, finalizers: [example.test/slow]}, spec: {containers: [{name: c, image: i}]}}"
	create(t, other)
	merge(t, &corev1.Service{}, serviceName, "{spec: {selector: {release: dns}}}")
	original := fetch[corev1.Service](t, serviceName)
	await(t, "Takeover", "CannotHold", "also on the pod autoscaler")
	defer merge(t, &corev1.Pod{}, "autoscaler", "{metadata: {finalizers: null}}")
	must(t, admin.Delete(t.Context(), fetch[corev1.Pod](t, "autoscaler"))) // It stays, as on a node that is down.
	await(t, "Takeover", "Starting")
	awaitHold(t)
	if ports := server(t).Spec.Containers[0].Ports; ports[0].Name != "udp-53" || ports[1].Name != "dns" {
		t.Errorf("the replica's ports are %v", ports)
	}
	o = o.checkIdle()

	setSpec(t, "{takeover: {handBack: true}}")
	await(t, "Takeover", "HandedBack")
	if s := fetch[corev1.Service](t, serviceName); !equality.Semantic.DeepEqual(s.Spec, original.Spec) {
		t.Fatalf("the Service was %+v, and is %+v", original.Spec, s.Spec)
	}

	// A hold that goes on leaves nothing behind, and does not leave an external scaler's one replica to serve alone.
	must(t, admin.Create(t.Context(), newNode("a", "1", corev1.ConditionTrue)))
	must(t, admin.Create(t.Context(), newNode("b", "1", corev1.ConditionTrue)))
	setSpec(t, "{"+holding+", "+external+"}")
	awaitHold(t)
	install(t, "{"+external+"}")
	awaitReplicas(t, 2)
	if o.reconcile(); server(t).Labels["release"] != "" || server(t).Spec.Containers[0].Ports[0].Name != "dns" {
		t.Errorf("the pod is %+v", server(t))
	}
}

func TestAHoldOutlastsItsServiceAndItsOldServer(t *testing.T) {
	reset(t)
	create(t, coreDNS(stockCorefile, "53"))
	o := start(t)
	setSpec(t, "{"+holding+", scaling: {linear: {min: 3}}, nodeLocal: {variant: Intercept}}")
	awaitHold(t)
	original, generation := fetch[corev1.Service](t, serviceName), fetch[appsv1.Deployment](t, serverName).Generation
	o.stop()
	must(t, admin.Delete(t.Context(), original))
	o = start(t)
	eventually(t, "the old server's Service", func() bool {
		s := fetch[corev1.Service](t, serviceName)
		return s != nil && maps.Equal(s.Spec.Selector, original.Spec.Selector) && s.Spec.ClusterIP == original.Spec.ClusterIP
	})
	if fetch[appsv1.Deployment](t, serverName).Generation != generation || fetch[appsv1.DaemonSet](t, agentName) != nil {
		t.Fatal("the hold has ended meanwhile")
	}

	// Its owner gives the Service to another workload.
	create(t, "---\n{apiVersion: apps/v1, kind: Deployment, metadata: {name: next, namespace: kube-system}, spec: {selector: {matchLabels: {app: next}}, "+
		"template: {metadata: {labels: {app: next}}, spec: {containers: [{name: c, image: i}]}}}}")
	setReady(t, "next", 1)
	merge(t, &corev1.Service{}, serviceName, "{spec: {selector: {k8s-app: null, app: next}}}")
	o.reconcile()
	if selector := fetch[corev1.Service](t, serviceName).Spec.Selector; selector["app"] != "next" || server(t).Labels["app"] != "next" {
		t.Errorf("the Service selects %v, and the replica has %v", selector, server(t).Labels)
	}
}

func TestAHandBackWaitsOnlyWhileMusterServes(t *testing.T) {
	reset(t)
	create(t, coreDNS(stockCorefile, "53"))
	start(t)
	install(t, "{}")
	setReady(t, "coredns", 0)
	setReady(t, serverName, 0)
	setSpec(t, "{takeover: {handBack: true}}")
	await(t, "Takeover", "WaitingToHandBack", "0 of 2")
	setReady(t, "coredns", 1)
	await(t, "Takeover", "HandedBack")
}

func TestHoldWithoutAnotherServer(t *testing.T) {
	reset(t)
	start(t)
	install(t, "{"+holding+", scaling: {linear: {min: 3}}}")
	awaitReplicas(t, 3)
}

// The add-on manager of AKS runs kubectl apply on the Service and the budget, again and again.
func TestBesideAnInstallerThatReconciles(t *testing.T) {
	reset(t)
	const budget = "---\n{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: coredns, namespace: kube-system}, " +
		"spec: {minAvailable: 1, selector: {matchLabels: {k8s-app: kube-dns}}}}"
	create(t, coreDNS(stockCorefile, "53")+budget)
	o := start(t)
	install(t, "{}")
	await(t, "UpToDate", "UpToDate", "while coredns covers them")
	if fetch[policyv1.PodDisruptionBudget](t, serverName) != nil {
		t.Error("the replicas are under two budgets")
	}
	o.reconcile()
	before := fetch[corev1.Service](t, serviceName)
	merge(t, &corev1.Service{}, serviceName, "{metadata: {labels: {kubernetes.io/name: CoreDNS}}, spec: {selector: {k8s-app: kube-dns}}}")
	if o.reconcile(); fetch[corev1.Service](t, serviceName).ResourceVersion != before.ResourceVersion {
		t.Error("the installer and the operator change the Service in turn")
	}

	install(t, "{nodeLocal: {variant: SameNode}}")
	for _, spec := range []string{"{minAvailable: 50%}", "{minAvailable: null, maxUnavailable: 1}"} {
		merge(t, &policyv1.PodDisruptionBudget{}, "coredns", "{spec: "+spec+"}")
		o.reconcile()
		await(t, "UpToDate", "DrainsBlocked", "coredns")
	}
	must(t, cluster.Delete(t.Context(), []byte(budget)))
	eventually(t, "a budget of their own", func() bool { return fetch[policyv1.PodDisruptionBudget](t, serverName) != nil })
}

// The state is as the first release wrote it.
func TestAnEarlierReleasesStateIsRead(t *testing.T) {
	reset(t)
	create(t, coreDNS(stockCorefile, "53"))
	merge(t, &corev1.Service{}, serviceName, "{spec: {selector: {app.kubernetes.io/name: muster}}}")
	create(t, fmt.Sprintf("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: muster-operator, namespace: kube-system}, data: {Corefile: %s, state.json: %s}}",
		quote(stockCorefile), quote(`{"accepted": {"push": true}, "clusterIPs": ["10.96.0.77"], "previous": {"workload": "deployment/coredns",
			"selector": {"k8s-app": "kube-dns"}, "ports": [{"name": "dns", "protocol": "UDP", "port": 53, "targetPort": 53}], "env": {"UPSTREAM": "192.0.2.1"}}}`)))
	start(t)
	setSpec(t, "{corefile: nonsense}")
	await(t, "Takeover", "TakenOver")
	checkArgs(t, server(t), "--grpc=:9155", "--conf=/etc/muster/corefile/Corefile")
	setSpec(t, "{takeover: {handBack: true}}")
	await(t, "Takeover", "HandedBack")
	if s := fetch[corev1.Service](t, serviceName).Spec; !maps.Equal(s.Selector, map[string]string{dnsLabel: serviceName}) || len(s.Ports) != 1 {
		t.Errorf("the Service is %+v", s)
	}
}
