package operator

import (
	"fmt"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"musterdns.io/muster/api/v1alpha1"
	"musterdns.io/muster/internal/test/testmuster"
)

const goodCorefile = `.:53 {
    health :8085
    ready
    kubernetes example.test in-addr.arpa
    forward . /etc/resolv.conf
}
`

// snapshot returns the managed objects that exist.
func snapshot(t *testing.T) (all manifest) {
	t.Helper()
	objects, err := managed()
	must(t, err)
	for _, object := range objects {
		if err := admin.Get(t.Context(), client.ObjectKeyFromObject(object), object); !apierrors.IsNotFound(err) {
			must(t, err)
			all = append(all, object)
		}
	}
	return all
}

func TestEmptySpecIsAWholeInstall(t *testing.T) {
	reset(t)
	o := start(t)
	setSpec(t, "{}")
	await(t, "Ready", "Starting")
	install(t, "{}")
	var got []string
	for _, object := range snapshot(t) {
		got = append(got, describe(object))
	}
	if want := []string{
		"ServiceAccount muster", "ClusterRole muster", "ClusterRoleBinding muster", "Service kube-dns",
		"Deployment muster", "PodDisruptionBudget muster", "ConfigMap muster-operator",
	}; !slices.Equal(got, want) {
		t.Errorf("it made %q", got)
	}
	status := fetch[v1alpha1.ClusterDNS](t, "cluster").Status
	if status.ClusterIP != "10.96.0.10" || status.ReadyReplicas != 1 || !slices.Equal(status.Domains, []string{"cluster.local"}) {
		t.Errorf("the status is %+v", status)
	}
	if checkArgs(t, server(t), "--upstream=/etc/resolv.conf"); server(t).Spec.Containers[0].Image != testImage {
		t.Errorf("the image is %s", server(t).Spec.Containers[0].Image)
	}
	awaitEvent(t, "default", "Normal", "Serving")
	o.checkIdle()
}

func TestTypedFields(t *testing.T) {
	reset(t)
	o := start(t)
	install(t, `{image: other.example/muster:2, clusterIP: 10.96.0.53, domain: example.test, upstreams: [192.0.2.1, "tls://192.0.2.2%dns.example"],
		clustersetDomain: set.test, push: true, guard: {mode: Verified, allow: [192.0.2.0/24]}, tenancy: {mode: Audit, podCIDRs: [10.1.0.0/16], trustedCIDRs: [10.2.0.0/16]},
		resources: {limits: {memory: 2048Mi}, requests: {cpu: "0.5"}},
		placement: {allowSpot: true, nodeSelector: {pool: system}, tolerations: [{key: dedicated, operator: Exists}]}}`)
	pod := server(t)
	checkArgs(t, pod, "--domain=example.test", "--upstream=192.0.2.1,tls://192.0.2.2%dns.example", "--grpc=:9155", "--ptr-guard=verified",
		"--clusterset-domain=set.test", "--ptr-allow=192.0.2.0/24", "--tenancy=audit", "--pod-cidr=10.1.0.0/16", "--trusted-cidr=10.2.0.0/16")
	c := pod.Spec.Containers[0]
	got := fmt.Sprintln(c.Image, c.Resources.Limits.Memory(), c.Resources.Requests.Cpu(), c.Resources.Requests.Memory(), pod.Spec.NodeSelector,
		len(pod.Spec.Tolerations), pod.Spec.Affinity.NodeAffinity == nil, pod.Spec.Affinity.PodAntiAffinity == nil)
	if want := "other.example/muster:2 2Gi 500m 70Mi map[kubernetes.io/os:linux pool:system] 3 true false\n"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if s := fetch[corev1.Service](t, serviceName).Spec; s.ClusterIP != "10.96.0.53" || len(s.Ports) != 4 {
		t.Errorf("the Service is %+v", s)
	}
	o.checkIdle()

	install(t, "{}")
	if s := fetch[corev1.Service](t, serviceName).Spec; s.ClusterIP != "10.96.0.53" || len(s.Ports) != 3 || len(server(t).Spec.Containers[0].Args) != 2 {
		t.Errorf("with the fields removed, the Service is %+v and the pod %+v", s, server(t))
	}
	setSpec(t, "{clusterIP: 10.96.0.54}")
	await(t, "UpToDate", "AddressKept", "10.96.0.53")
}

func TestDriftIsRepaired(t *testing.T) {
	reset(t)
	o := start(t)
	install(t, "{clusterIP: 10.96.0.53}")
	install(t, "{}")
	want := server(t)

	merge(t, &appsv1.Deployment{}, serverName, "{spec: {replicas: 9, template: {spec: {dnsPolicy: ClusterFirst, affinity: null, tolerations: [{operator: Exists}]}}}}")
	merge(t, &corev1.Service{}, serviceName, "{spec: {selector: {k8s-app: other}, ports: [{name: dns, port: 53, protocol: UDP, targetPort: 54}]}}")
	merge(t, &rbacv1.ClusterRole{}, serverName, "{rules: []}")
	merge(t, &policyv1.PodDisruptionBudget{}, serverName, "{spec: {maxUnavailable: 5}}")
	eventually(t, "the repair", func() bool {
		s := fetch[corev1.Service](t, serviceName)
		return equality.Semantic.DeepEqual(server(t), want) && *fetch[appsv1.Deployment](t, serverName).Spec.Replicas == 1 &&
			leadsToMuster(s) && len(s.Spec.Ports) == 3 && s.Spec.Ports[0].TargetPort.IntVal == 53 &&
			len(fetch[rbacv1.ClusterRole](t, serverName).Rules) > 0 && fetch[policyv1.PodDisruptionBudget](t, serverName).Spec.MaxUnavailable.IntVal == 1
	})

	// Each deletion must be noticed by itself, with no condition false to make the operator poll.
	for _, object := range snapshot(t) {
		install(t, "{}")
		must(t, admin.Delete(t.Context(), object))
		testmuster.Eventually(t, func() error { return admin.Get(t.Context(), client.ObjectKeyFromObject(object), object) })
	}
	if ip := fetch[corev1.Service](t, serviceName).Spec.ClusterIP; ip != "10.96.0.53" {
		t.Errorf("the Service came back at %s", ip)
	}

	// What others add beside the operator's fields is theirs.
	merge(t, &appsv1.Deployment{}, serverName, "{spec: {template: {spec: {imagePullSecrets: [{name: registry}]}}}}")
	install(t, "{push: true}")
	if o.checkIdle(); len(server(t).Spec.ImagePullSecrets) != 1 {
		t.Error("the pull secret is gone")
	}
}

func TestBadSpecIsRefusedAndTheRunningOneStays(t *testing.T) {
	reset(t)
	o := start(t)
	setSpec(t, "{corefile: nonsense}")
	await(t, "Accepted", "Refused", "Nothing was changed")
	if objects := snapshot(t); len(objects) > 0 {
		t.Errorf("it made %s", describe(objects[0]))
	}

	install(t, "{corefile: "+quote(goodCorefile)+"}")
	want := server(t)
	if c := want.Spec.Containers[0]; want.Annotations[corefileAnnotation] != goodCorefile ||
		c.ReadinessProbe.HTTPGet.Port.IntVal != 8181 || c.LivenessProbe.HTTPGet.Port.IntVal != 8085 {
		t.Errorf("the pod is %+v", want)
	}
	o = o.checkIdle()
	corefile := func(text string) string { return "{corefile: " + quote(text) + "}" }
	for spec, words := range map[string]string{
		corefile(".:53 {\n  ready\n  kubernets\n}"):                           "Corefile:3",
		corefile(".:53 {\n  ready\n  forward . 192.0.2.1\n}"):                 "kubernetes directive on port 53",
		corefile(".:1053 {\n  ready\n  kubernetes example.test\n}"):           "on port 53",
		corefile(".:53 {\n  ready 127.0.0.1:8181\n  kubernetes a.test\n}"):    "ready directive",
		corefile(goodCorefile + "import doc.go"):                              "no files to import",
		"{upstreams: [192.0.2.1], corefile: " + quote(goodCorefile) + "}":     "spec.upstreams",
		"{domain: cluster.local, corefile: " + quote(goodCorefile) + "}":      "it serves example.test",
		"{clustersetDomain: set.test, corefile: " + quote(goodCorefile) + "}": "no multicluster option",
		"{upstreams: [192.0.2.256]}":                                          "192.0.2.256",
		"{guard: {allow: [everything]}}":                                      "everything",
		"{resources: {requests: {memory: 1Ti}}}":                              "must be less than or equal to memory limit",
	} {
		setSpec(t, spec)
		await(t, "Accepted", "Refused", "stays in force", words)
		if await(t, "Ready", "Serving"); !equality.Semantic.DeepEqual(server(t), want) {
			t.Fatalf("%s changed the pod to %+v", spec, server(t))
		}
	}
	awaitEvent(t, "default", "Warning", "Refused")

	// Meanwhile even a new operator repairs and scales.
	o.stop()
	setSpec(t, "{corefile: nonsense, scaling: {linear: {min: 3}}}")
	must(t, admin.Delete(t.Context(), fetch[appsv1.Deployment](t, serverName)))
	start(t)
	await(t, "Accepted", "Refused")
	if d := fetch[appsv1.Deployment](t, serverName); !equality.Semantic.DeepEqual(d.Spec.Template, want) || *d.Spec.Replicas != 3 {
		t.Errorf("the Deployment came back as %+v", d.Spec)
	}

	t.Setenv("PRIVATE", "the operator's own")
	setSpec(t, corefile(goodCorefile+"a.test {\n  nsid x{$PRIVATE}\n}"))
	await(t, "Accepted", "AcceptedWithWarnings", `"PRIVATE" is not set`)
}

func TestStatusSaysWhyPodsAreNotReady(t *testing.T) {
	reset(t)
	start(t)
	setSpec(t, "{}")
	for reason, status := range map[string]string{
		"Unschedulable":    "{conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable}]}",
		"ImageUnavailable": "{containerStatuses: [{name: c, image: i, imageID: '', ready: false, restartCount: 0, state: {waiting: {reason: ImagePullBackOff}}}]}",
		"OutOfMemory":      "{containerStatuses: [{name: c, image: i, imageID: '', ready: false, restartCount: 1, lastState: {terminated: {reason: OOMKilled, exitCode: 137}}}]}",
		"Crashing":         "{containerStatuses: [{name: c, image: i, imageID: '', ready: false, restartCount: 1, lastState: {terminated: {exitCode: 1}}}]}",
	} {
		pod := "---\n{apiVersion: v1, kind: Pod, metadata: {name: muster-a, namespace: kube-system, labels: {app.kubernetes.io/name: muster}}, " +
			"spec: {containers: [{name: c, image: i}]}, status: " + status + "}"
		create(t, pod)
		await(t, "Ready", reason, "muster-a")
		must(t, cluster.Delete(t.Context(), []byte(pod)))
	}
}

func TestOnlyTheOldestCounts(t *testing.T) {
	reset(t)
	start(t)
	install(t, "{}")
	create(t, clusterDNS("another", "{push: true}"))
	testmuster.Eventually(t, func() error {
		return checkCondition(fetch[v1alpha1.ClusterDNS](t, "another").Status.Conditions, 1, "Accepted", "Duplicate", "cluster")
	})
	if args := server(t).Spec.Containers[0].Args; len(args) != 2 {
		t.Errorf("the arguments are %q", args)
	}
	must(t, admin.Delete(t.Context(), fetch[v1alpha1.ClusterDNS](t, "cluster")))
	eventually(t, "the other to count", func() bool { return len(server(t).Spec.Containers[0].Args) == 3 })
}

func TestDNSOutlivesTheOperatorAndItsResources(t *testing.T) {
	reset(t)
	o := start(t)
	install(t, "{nodeLocal: {variant: Intercept}}")
	o.reconcile()
	before := snapshot(t)
	for _, object := range before { // These are all that the garbage collector goes by.
		if len(object.GetOwnerReferences()) > 0 {
			t.Errorf("%s has an owner", describe(object))
		}
	}
	definition := new(unstructured.Unstructured)
	definition.SetAPIVersion("apiextensions.k8s.io/v1")
	definition.SetKind("CustomResourceDefinition")
	definition.SetName("clusterdnses.musterdns.io")
	must(t, admin.Delete(t.Context(), definition))
	eventually(t, "the CRD to go", func() bool {
		return apierrors.IsNotFound(admin.Get(t.Context(), client.ObjectKeyFromObject(definition), definition))
	})
	must(t, installOperator(t.Context()))
	o.stop()
	if after := snapshot(t); !equality.Semantic.DeepEqual(before, after) {
		t.Errorf("the objects were %v, and are %v", before, after)
	}

	// The same spec, anew, finds nothing to do.
	testmuster.Eventually(t, func() error {
		return cluster.Apply(t.Context(), []byte(clusterDNS("cluster", "{nodeLocal: {variant: Intercept}}")))
	})
	start(t)
	if await(t, "Ready", "Serving"); !equality.Semantic.DeepEqual(before, snapshot(t)) {
		t.Error("a new ClusterDNS changed the objects")
	}
}

func TestOnlyTheLeaderWorks(t *testing.T) {
	reset(t)
	first := startWith(t, Options{LeaderElect: true})
	install(t, "{}")
	second := startWith(t, Options{LeaderElect: true})
	install(t, "{push: true}")
	if second.passes.Load() > 0 {
		t.Error("both work")
	}
	first.stop()
	install(t, "{}")
}

func TestTheRoleReachesNoFurther(t *testing.T) {
	reset(t)
	c, err := client.New(account, client.Options{})
	must(t, err)
	base, err := render()
	must(t, err)
	other, role := base.find("Deployment", serverName), base.find("ClusterRole", serverName)
	other.SetName("coredns")
	must(t, patch(role, `[{op: add, path: /rules/-, value: {apiGroups: [""], resources: [secrets], verbs: [list]}}]`))
	_, readErr := get[corev1.Secret](t.Context(), c, "other")
	write := func(object *unstructured.Unstructured) error {
		_, err := send(t.Context(), c, object)
		return err
	}
	for what, err := range map[string]error{
		"read another Secret":     readErr,
		"list Secrets":            c.List(t.Context(), &corev1.SecretList{}, client.InNamespace(namespace)),
		"make another Secret":     write(coreObject("Secret", "other")),
		"make another Deployment": write(other),
		"grant more than it has":  write(role),
		"delete the Service":      c.Delete(t.Context(), base.find("Service", serviceName)),
	} {
		if !apierrors.IsForbidden(err) {
			t.Errorf("the operator may %s: %v", what, err)
		}
	}
}
