package operator

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/yaml"

	"musterdns.io/muster/api/v1alpha1"
	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/test/testconfig"
)

const stockCorefile = `.:53 {
    errors
    health {
       lameduck 5s
    }
    ready
    kubernetes cluster.local in-addr.arpa ip6.arpa {
       pods insecure
       fallthrough in-addr.arpa ip6.arpa
    }
    prometheus :9153
    forward . {$UPSTREAM}
    cache 30
    reload
}
`

// coreDNS is a dual-stack install, whose Service names its ports as the Helm chart does.
func coreDNS(corefile, targetPort string) string {
	return fmt.Sprintf(`
apiVersion: v1
kind: ConfigMap
metadata: {name: coredns, namespace: kube-system}
data: {Corefile: %s}
---
apiVersion: v1
kind: Service
metadata: {name: kube-dns, namespace: kube-system, labels: {kubernetes.io/name: CoreDNS}, annotations: {kept: "yes"}}
spec:
  clusterIP: 10.96.0.77
  clusterIPs: [10.96.0.77, "fd00:10:96::77"]
  ipFamilyPolicy: PreferDualStack
  selector: {k8s-app: kube-dns}
  ports:
  - {name: udp-53, port: 53, protocol: UDP, targetPort: %[2]s}
  - {name: tcp-53, port: 53, protocol: TCP, targetPort: %[2]s}
  - {name: metrics, port: 9000, protocol: TCP}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: coredns, namespace: kube-system}
spec:
  replicas: 2
  selector: {matchLabels: {k8s-app: kube-dns}}
  template:
    metadata: {labels: {k8s-app: kube-dns}}
    spec:
      containers:
      - name: coredns
        image: coredns
        args: [-conf, /etc/coredns/Corefile]
        env: [{name: UPSTREAM, value: 192.0.2.1}, {name: MUSTER_PTR_ALLOW, value: 192.0.2.0/24}, {name: GOMEMLIMIT, value: 10MiB}]
        volumeMounts: [{name: config, mountPath: /etc/coredns}]
      volumes: [{name: config, configMap: {name: coredns, items: [{key: Corefile, path: Corefile}]}}]
status: {replicas: 2, readyReplicas: 2}
`, quote(corefile), targetPort)
}

func TestTakeoverAndHandBack(t *testing.T) {
	reset(t)
	create(t, coreDNS(stockCorefile, "old-port"))
	original, old := fetch[corev1.Service](t, serviceName), fetch[appsv1.Deployment](t, "coredns")
	o := start(t)
	const spec = "scaling: {linear: {min: 2}}, nodeLocal: {variant: Intercept}"
	setSpec(t, "{"+spec+"}")
	await(t, "Takeover", "TakingOver", "deployment/coredns")
	if pod := server(t); pod.Annotations[corefileAnnotation] != stockCorefile || len(pod.Spec.Containers[0].Env) != 3 {
		t.Errorf("the pod is %+v", pod)
	}
	setReady(t, serverName, 1)
	await(t, "Ready", "TakingOver")
	if s := fetch[corev1.Service](t, serviceName); s.ResourceVersion != original.ResourceVersion || fetch[appsv1.DaemonSet](t, agentName) != nil {
		t.Fatalf("with a replica not ready, there are agents or the Service is %+v", s)
	}

	setReady(t, serverName, 2)
	await(t, "Takeover", "TakenOver")
	s := fetch[corev1.Service](t, serviceName)
	if p := s.Spec.Ports[0]; !leadsToMuster(s) || s.UID != original.UID || len(s.Spec.ClusterIPs) != 2 || p.Name != "udp-53" || p.TargetPort.IntVal != 53 {
		t.Errorf("the Service is %+v", s)
	}
	checkArgs(t, fetch[appsv1.DaemonSet](t, agentName).Spec.Template, "--intercept=10.96.0.77,fd00:10:96::77", "--conf=/etc/muster/corefile/Corefile")
	if fetch[appsv1.Deployment](t, "coredns").ResourceVersion != old.ResourceVersion || fetch[appsv1.Deployment](t, serverName).Labels[dnsLabel] != "" {
		t.Error("the old Deployment was changed, or kubeadm would find two")
	}
	o = o.checkIdle()

	// An upgrade of the old add-on overwrites its Corefile and the Service.
	create(t, coreDNS(strings.Replace(stockCorefile, "cache 30", "", 1), "old-port"))
	o.reconcile()
	if !leadsToMuster(fetch[corev1.Service](t, serviceName)) || server(t).Annotations[corefileAnnotation] != stockCorefile {
		t.Error("the upgrade had an effect")
	}

	merge(t, &appsv1.Deployment{}, "coredns", "{spec: {replicas: 0}}") // Its status still counts the pods that are about to stop.
	setSpec(t, "{takeover: {handBack: true}, "+spec+"}")
	await(t, "Takeover", "WaitingToHandBack", "scale deployment/coredns")
	setReady(t, "coredns", 0)
	merge(t, &appsv1.Deployment{}, "coredns", "{spec: {replicas: 2}}")
	setReady(t, "coredns", 1)
	await(t, "Takeover", "WaitingToHandBack", "1 of 2")
	await(t, "Ready", "Serving")
	setReady(t, "coredns", 2)
	await(t, "Takeover", "HandedBack")
	if conditions := fetch[v1alpha1.ClusterDNS](t, "cluster").Status.Conditions; !meta.IsStatusConditionTrue(conditions, "Ready") {
		t.Errorf("helm upgrade --wait would fail on %+v", conditions)
	}
	s = fetch[corev1.Service](t, serviceName)
	if !equality.Semantic.DeepEqual(s.Spec, original.Spec) || fmt.Sprint(s.Labels, s.Annotations) != fmt.Sprint(original.Labels, original.Annotations) {
		t.Errorf("the Service was %+v, and is %+v", original, s)
	}
	await(t, "NodeLocal", "CleaningUp")
	finishAgents(t)
	eventually(t, "all but the account and its role to go", func() bool { return len(snapshot(t)) == 4 })
	o.checkIdle()

	install(t, "{}")
	if await(t, "Takeover", "TakenOver"); strings.Contains(server(t).Annotations[corefileAnnotation], "cache") {
		t.Error("a second takeover did not import anew")
	}
}

func TestAHandBackWithNoServerIsNotReady(t *testing.T) {
	reset(t)
	start(t)
	setSpec(t, "{takeover: {handBack: true}}")
	await(t, "Ready", "NoService")
	await(t, "Takeover", "NothingToHandBack")
}

func TestTheOldServerIsToComeBackAtMustersSize(t *testing.T) {
	reset(t)
	create(t, coreDNS(stockCorefile, "53"))
	start(t)
	install(t, "{scaling: {linear: {min: 7}}}")
	merge(t, &appsv1.Deployment{}, "coredns", "{spec: {replicas: 0}}")
	setSpec(t, "{scaling: {linear: {min: 7}}, takeover: {handBack: true}}")
	await(t, "Takeover", "WaitingToHandBack", "--replicas=7")
}

func TestTakeoverRefusesWhatItWouldBreak(t *testing.T) {
	reset(t)
	create(t, coreDNS(stockCorefile, "5353"))
	start(t)
	setSpec(t, "{}")
	await(t, "Accepted", "Refused", "port 5353")
	create(t, coreDNS(strings.Replace(stockCorefile, "errors", "hosts /opt/NodeHosts", 1), "53"))
	await(t, "Accepted", "Refused", "deployment/coredns", "NodeHosts", "spec.takeover.ignoreConfig")
	if objects := snapshot(t); len(objects) != 1 || leadsToMuster(fetch[corev1.Service](t, serviceName)) {
		t.Errorf("there are %v", objects)
	}
	install(t, "{takeover: {ignoreConfig: true}}")
	checkArgs(t, server(t), "--upstream=/etc/resolv.conf")
}

func TestAdoptingAKustomizeInstall(t *testing.T) {
	reset(t)
	installByHand(t, "tenancy")
	original := fetch[appsv1.Deployment](t, serverName)
	o := start(t)
	setSpec(t, "{}")
	await(t, "Accepted", "Refused", "--tenancy=enforce")
	install(t, "{tenancy: {mode: Enforce, podCIDRs: [10.1.0.0/16]}}")
	if fetch[appsv1.Deployment](t, serverName).UID != original.UID {
		t.Error("the Deployment was replaced")
	}
	setSpec(t, "{takeover: {handBack: true}}")
	await(t, "Takeover", "NothingToHandBack")
	await(t, "Ready", "Serving")
	o.stop()
	must(t, admin.Delete(t.Context(), fetch[appsv1.Deployment](t, serverName)))
	start(t)
	eventually(t, "the only server to come back", func() bool { return fetch[appsv1.Deployment](t, serverName) != nil })
	await(t, "Takeover", "NothingToHandBack")
}

func TestImport(t *testing.T) {
	reset(t)
	create(t, `
apiVersion: v1
kind: ConfigMap
metadata: {name: kube-dns, namespace: kube-system}
data:
  stubDomains: "\ufeff{\"corp.example\": [\"192.0.2.1\", \"[2001:db8::1]:5353\"]}\r\n"
  upstreamNameservers: '["192.0.2.2:54"]'
  other: ".:53 {\n}"
  hosts: ".:53 {\n hosts\n}"
---
apiVersion: v1
kind: ConfigMap
metadata: {name: odd, namespace: kube-system}
data: {stubDomains: '{"a.example": ["192.0.2.1\n}"]}'}
`)
	pod := func(configMap, mount, args, more string) string {
		return fmt.Sprintf("{volumes: [{name: v, configMap: {name: %s}}], containers: [{name: c, args: %s, volumeMounts: [{name: v, %s}]}, %s]}", configMap, args, mount, more)
	}
	const aliases = "{hostAliases: [{ip: 192.0.2.7, hostnames: [db.corp.example]}], "
	const kubedns, dir = "[--domain=example.test., --dns-port=10053, --config-dir=/config, --v=2]", "mountPath: /config"
	for _, test := range []struct{ pod, want string }{
		{
			pod("kube-dns", dir, kubedns, "{name: dnsmasq, args: [-v=2, --, -k, '--server=/example.test/127.0.0.1#10053', '--server=/lab.example/192.0.2.3#55']}"),
			"example.test. .=[192.0.2.2:54] corp.example.=[192.0.2.1:53 2001:db8::1:5353] lab.example.=[192.0.2.3:55]",
		},
		{pod("missing", dir, kubedns, ""), "example.test. .=[/etc/resolv.conf]"},
		{"{dnsConfig: {nameservers: [192.0.2.9]}, " + pod("missing", dir, kubedns, "")[1:], "dnsConfig"},
		{"{dnsConfig: {nameservers: [192.0.2.9]}, " + pod("kube-dns", dir, kubedns, "")[1:], ".=[192.0.2.2:54]"},
		{aliases + pod("kube-dns", dir, kubedns, "")[1:], "hostAliases"},
		{aliases + pod("kube-dns", dir, "[-conf=/config/hosts]", "")[1:], "hostAliases"},
		{aliases + pod("kube-dns", dir, "[-conf=/config/other]", "")[1:], "loaded"},
		{pod("odd", dir, kubedns, ""), "neither a domain nor a server"},
		{pod("kube-dns", dir, kubedns, "{name: dnsmasq, args: [--address=/a.example/192.0.2.1]}"), "dnsmasq's --address"},
		{pod("kube-dns", "mountPath: /Corefile, subPath: other", "[-conf, Corefile]", ""), "loaded"},
		{pod("kube-dns", dir, "[-conf=/config/Corefile]", ""), "not a key of a mounted ConfigMap"},
		{pod("kube-dns", dir, "[-conf=/config/other, --tenancy=enforce]", ""), "has --tenancy"},
		{pod("kube-dns", dir, "[serve]", ""), "none of its containers"},
	} {
		var spec corev1.PodSpec
		must(t, yaml.UnmarshalStrict([]byte(test.pod), &spec))
		corefile, _, err := importConfig(configMaps(t.Context(), admin), &spec)
		got := fmt.Sprint(err)
		if err == nil {
			loaded, err := testconfig.LoadInImage([]string{"-conf=Corefile"}, nil, corefile)
			must(t, err)
			got = summarize(loaded)
		} else if !isRefusal(err) {
			t.Fatal(err)
		}
		if !strings.Contains(got, test.want) {
			t.Errorf("%s:\ngot  %s\nwant %s", test.pod, got, test.want)
		}
	}
}

func summarize(c *config.Config) string {
	text := "loaded"
	for _, cluster := range c.Clusters() {
		text += " " + cluster.Authority.Domains[0].String()
	}
	for _, b := range c.Blocks {
		for _, f := range b.Forwards {
			var servers []string
			for _, u := range f.Upstreams {
				if servers = append(servers, u.File); u.File == "" {
					servers[len(servers)-1] = fmt.Sprint(u.Addr, ":", u.Port)
				}
			}
			text += fmt.Sprintf(" %s=%s", b.Zone, servers)
		}
	}
	return text
}
