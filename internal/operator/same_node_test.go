package operator

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"musterdns.io/muster/api/v1alpha1"
)

const sameNode = "nodeLocal: {variant: SameNode}"

func agent(t *testing.T) corev1.PodTemplateSpec {
	t.Helper()
	return fetch[appsv1.DaemonSet](t, agentName).Spec.Template
}

// checkEndpoints expects the Service to select the replicas, never another server, and perhaps the agents.
func checkEndpoints(t *testing.T, agents bool, distribution string) {
	t.Helper()
	service := fetch[corev1.Service](t, serviceName).Spec
	selects := func(pod map[string]string) bool {
		return labels.SelectorFromSet(service.Selector).Matches(labels.Set(pod))
	}
	daemonSet := fetch[appsv1.DaemonSet](t, agentName)
	if !selects(server(t).Labels) || selects(map[string]string{dnsLabel: "kube-dns"}) || agents != (daemonSet != nil && selects(daemonSet.Spec.Template.Labels)) {
		t.Errorf("the Service selects %v, and should select agents: %t", service.Selector, agents)
	}
	if got := ptr.Deref(service.TrafficDistribution, ""); got != distribution {
		t.Errorf("trafficDistribution is %q, want %q", got, distribution)
	}
}

// addReplica stands in for the ReplicaSet controller and the kubelet.
func addReplica(t *testing.T, name, ip, moreLabels string) {
	t.Helper()
	create(t, fmt.Sprintf(`---
{apiVersion: v1, kind: Pod, metadata: {name: %s, namespace: kube-system, labels: {app.kubernetes.io/name: muster, %s}},
  spec: {containers: [{name: muster, image: muster, ports: [{name: mirror, containerPort: 9156}]}]},
  status: {podIP: %[3]q, podIPs: [{ip: %[3]q}], conditions: [{type: Ready, status: "True"}]}}`, name, moreLabels, ip))
}

func TestSameNodeOnAndOff(t *testing.T) {
	reset(t)
	o := start(t)
	install(t, "{}")
	plain := len(snapshot(t))

	// The selector that covers agents would drop a replica of an older release.
	addReplica(t, "old", "127.0.0.1", "")
	install(t, "{push: true, nodeLocal: {variant: SameNode, nodeSelector: {pool: first}, tolerations: [{key: gpu, operator: Exists}]}}")
	await(t, "LocalTraffic", "RollingOut", endpointLabel)
	checkEndpoints(t, false, "")
	must(t, admin.Delete(t.Context(), fetch[corev1.Pod](t, "old")))
	await(t, "LocalTraffic", "Starting")
	checkEndpoints(t, true, "PreferSameNode")
	pod := agent(t)
	checkArgs(t, pod, "--same-node", "--dns-service=10.96.0.10", "--mirror="+fetch[corev1.Service](t, mirrorName).Spec.ClusterIP)
	if got := fmt.Sprint(pod.Spec.NodeSelector, len(pod.Spec.Tolerations), pod.Spec.Tolerations[0].Key); got != "map[kubernetes.io/os:linux pool:first] 1gpu" {
		t.Errorf("the agents' placement is %s", got)
	}
	if grpc := fetch[corev1.Service](t, serviceName).Spec.Ports[3]; grpc.TargetPort.StrVal != "grpc" {
		t.Errorf("agents would be endpoints of %+v", grpc)
	}
	o = o.checkIdle()

	setSpec(t, "{nodeLocal: {variant: SameNode, tolerations: [{key: gpu, operator: Maybe}]}}")
	await(t, "Accepted", "Refused", "Maybe")

	// These agents leave nothing on a node, so no privileged pod follows them.
	install(t, "{}")
	collectAgents(t)
	eventually(t, "all that the agents needed to go", func() bool { return len(snapshot(t)) == plain })
	checkEndpoints(t, false, "")
	if o.reconcile(); len(fetch[v1alpha1.ClusterDNS](t, "cluster").Status.Conditions) != 3 {
		t.Error("the agents' conditions stay")
	}
}

// Whatever ran before, and whoever installed it, the agents end as a fresh install has them.
func TestSwitchingVariants(t *testing.T) {
	variants := []v1alpha1.NodeLocalVariant{v1alpha1.NodeLocalSameNode, v1alpha1.NodeLocalIntercept, v1alpha1.NodeLocalLinkLocal}
	switchTo := func(variant v1alpha1.NodeLocalVariant) corev1.PodTemplateSpec {
		t.Helper()
		install(t, fmt.Sprintf("{nodeLocal: {variant: %s}}", variant))
		pod := agent(t)
		for i, arg := range pod.Spec.Containers[0].Args {
			if strings.HasPrefix(arg, "--mirror=") { // Each install gets another address.
				pod.Spec.Containers[0].Args[i] = ""
			}
		}
		return pod
	}
	fresh := map[v1alpha1.NodeLocalVariant]corev1.PodTemplateSpec{}
	for _, variant := range variants {
		reset(t)
		o := start(t)
		fresh[variant] = switchTo(variant)
		o.stop()
	}
	check := func(from, to v1alpha1.NodeLocalVariant) {
		t.Helper()
		if got := switchTo(to); !equality.Semantic.DeepEqual(got, fresh[to]) {
			t.Errorf("%s, then %s:\ngot  %+v\nwant %+v", from, to, got, fresh[to])
		}
	}
	for from, to := range map[v1alpha1.NodeLocalVariant]v1alpha1.NodeLocalVariant{variants[0]: variants[1], variants[1]: variants[0]} {
		reset(t)
		installByHand(t, agentComponents[from]...)
		o := start(t)
		check("adopted "+from, to)
		o.stop()
	}

	reset(t)
	start(t)
	var from v1alpha1.NodeLocalVariant
	for _, i := range []int{0, 1, 2, 0, 2, 1, 0} {
		check(from, variants[i])
		if from = variants[i]; from == v1alpha1.NodeLocalSameNode {
			checkEndpoints(t, true, "PreferSameNode")
		} else {
			checkEndpoints(t, false, "")
		}
	}
	// Earlier agents have intercepted.
	install(t, "{}")
	await(t, "NodeLocal", "CleaningUp")
	if cleaner := agent(t); cleaner.Labels[dnsLabel] != "" || len(cleaner.Spec.Containers[0].Ports) > 0 {
		t.Errorf("a cleaner would be an endpoint: %+v", cleaner)
	}
}

func TestSameNodeAfterATakeover(t *testing.T) {
	reset(t)
	create(t, coreDNS(stockCorefile, "53"))
	merge(t, &corev1.Service{}, serviceName, "{spec: {trafficDistribution: PreferClose}}")
	original := fetch[corev1.Service](t, serviceName)
	o := start(t)
	install(t, "{"+sameNode+"}")
	await(t, "LocalTraffic", "PortNotServed", "port 9000")
	checkEndpoints(t, false, "PreferClose")

	service := fetch[corev1.Service](t, serviceName)
	for i, port := range service.Spec.Ports {
		if port.Port == 9000 {
			service.Spec.Ports[i].TargetPort = intstr.FromString("metrics")
		}
	}
	service.Annotations[corev1.AnnotationTopologyMode] = "Auto"
	must(t, admin.Update(t.Context(), service))
	await(t, "LocalTraffic", "NotLocal", corev1.AnnotationTopologyMode)
	checkEndpoints(t, true, "PreferSameNode")
	checkArgs(t, agent(t), "--dns-service=10.96.0.77,fd00:10:96::77", "--conf=/etc/muster/corefile/Corefile")
	o = o.checkIdle()

	install(t, "{}")
	checkEndpoints(t, false, "PreferClose")
	install(t, "{"+sameNode+"}")
	await(t, "NodeLocal", "Starting", "earlier ones")
	collectAgents(t)
	await(t, "NodeLocal", "RollingOut")
	checkEndpoints(t, true, "PreferSameNode")

	// The old selector covers the agents, so they must go with the replicas.
	setReady(t, "coredns", 0)
	setSpec(t, "{takeover: {handBack: true}, "+sameNode+"}")
	await(t, "Takeover", "WaitingToHandBack", "variant to Disabled")
	setReady(t, "coredns", 2)
	await(t, "Takeover", "HandedBack")
	collectAgents(t)
	if got := fetch[corev1.Service](t, serviceName); !equality.Semantic.DeepEqual(got.Spec, original.Spec) || fetch[appsv1.DaemonSet](t, agentName) != nil {
		t.Errorf("there are agents, or the Service was %+v and is %+v", original.Spec, got.Spec)
	}
	o.checkIdle()
}

func TestSameNodeInstallsWithoutPreferSameNode(t *testing.T) {
	for name, flags := range map[string][]string{
		"refused": {"--emulated-version=1.33"},
		"dropped": {"--emulated-version=1.32", "--feature-gates=ServiceTrafficDistribution=false"},
	} {
		t.Run(name, func(t *testing.T) {
			useOwnCluster(t, flags...)
			o := start(t)
			install(t, "{"+sameNode+"}")
			await(t, "LocalTraffic", "Unsupported", "not local", "1.34")
			checkEndpoints(t, true, "")
			before := len(o.read(&o.writes))
			o.reconcile()
			for _, write := range o.read(&o.writes)[before:] {
				if strings.Contains(write, "/services/") && !strings.Contains(write, "dryRun=All") {
					t.Errorf("it keeps writing: %s", write)
				}
			}
		})
	}
}
