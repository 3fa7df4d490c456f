package manifest

import (
	"fmt"
	"net/netip"
	"os/exec"
	"strings"
	"testing"

	"musterdns.io/muster/internal/test/testcluster"
	"musterdns.io/muster/internal/test/testmuster"
	"musterdns.io/muster/internal/test/testzone"
)

func headless(name, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: Service, metadata: {name: %s}, spec: {clusterIP: None, %s}}\n", name, spec)
}

func workloadOf(apiVersion, kind, name, spec, podSpec string) string {
	return fmt.Sprintf("---\n{apiVersion: %s, kind: %s, metadata: {name: %s}, spec: {template: {metadata: {labels: {app: %[3]s}}, spec: {%[5]s}}, %[4]s}}\n",
		apiVersion, kind, name, spec, podSpec)
}

// checkCounts wants each name in the namespace default to have so many IPv4 addresses.
func checkCounts(f *testzone.Fixture, want map[string]int) {
	f.T.Helper()
	for name, count := range want {
		if got := f.Answer(name + ".default.svc.cluster.local A"); strings.Count(got, "| A ") != count {
			f.T.Errorf("%s: got %s, want %d addresses", name, got, count)
		}
	}
}

func TestAStatefulSetHasItsNames(t *testing.T) {
	text := headless("db", "selector: {app: db}, ipFamilyPolicy: PreferDualStack, ports: [{name: sql, port: 1, targetPort: pg}]") +
		headless("other", "selector: {app: db}") +
		headless("first", "selector: {statefulset.kubernetes.io/pod-name: db-5}") +
		workloadOf("apps/v1", "StatefulSet", "db", "replicas: 2, serviceName: db, ordinals: {start: 5}", "containers: [{ports: [{name: pg, containerPort: 5432}]}]")
	source := fromText(t, text)
	f := start(t, source)
	const stable = `
		db-5.db.default.svc.cluster.local A => NOERROR | A 10.244.9.116
		db-5.db.default.svc.cluster.local AAAA => NOERROR | AAAA fd00:10:244::e0c0
		first.default.svc.cluster.local A => NOERROR | A 10.244.9.116`
	f.Check(stable + `
		10-244-9-116.default.pod.cluster.local A => NOERROR | A 10.244.9.116
		_sql._tcp.db.default.svc.cluster.local SRV => NOERROR | SRV 5432 db-5.db.default.svc.cluster.local. | SRV 5432 db-6.db.default.svc.cluster.local.
		other.default.svc.cluster.local AAAA => NOERROR`)
	checkCounts(f, map[string]int{"db": 2, "other": 2, "db-0.db": 0, "db-6.db": 1, "db-7.db": 0, "db-5.other": 0})
	if got := f.Answer("10.244.9.116 PTR"); !strings.Contains(got, "PTR db-5.db.default.svc.cluster.local.") {
		t.Errorf("its PTR is %s", got)
	}

	save(t, source.Manifests, strings.Replace(text, "replicas: 2", "replicas: 3", 1))
	f.AwaitLog("reloaded")
	f.Check(stable)
	checkCounts(f, map[string]int{"db": 3, "db-7.db": 1})
}

func TestEachKindOfWorkloadHasItsPods(t *testing.T) {
	text, want := "", map[string]int{"indexed-1.indexed": 1, "indexed-2.indexed": 0, "host.named": 2, "host.lone": 1}
	for name, w := range map[string]struct {
		apiVersion, kind, spec, podSpec string
		pods                            int
	}{
		"three":     {"apps/v1", "Deployment", "replicas: 3", "", 3},
		"unsaid":    {"apps/v1", "Deployment", "", "", 1},
		"none":      {"apps/v1", "Deployment", "replicas: 0", "", 0},
		"named":     {"apps/v1", "Deployment", "replicas: 2", "hostname: host, subdomain: named", 2},
		"daemon":    {"apps/v1", "DaemonSet", "", "", 1},
		"set":       {"apps/v1", "ReplicaSet", "replicas: 2", "", 2},
		"old":       {"v1", "ReplicationController", "replicas: 2", "", 2},
		"rollout":   {"argoproj.io/v1alpha1", "Rollout", "replicas: 2", "", 2},
		"indexed":   {"batch/v1", "Job", "parallelism: 3, completions: 2, completionMode: Indexed", "subdomain: indexed", 2},
		"suspended": {"batch/v1", "Job", "suspend: true", "", 0},
		"foreign":   {"example.test/v1", "Deployment", "", "", 0},
		"mistyped":  {"apps/v1", "Deployment", "replicas: two", "", 0},
		"negative":  {"apps/v1", "Deployment", "replicas: -1", "", 0},
		"vast":      {"apps/v1", "Deployment", "replicas: 2000000000", "", 0},
	} {
		text += headless(name, "selector: {app: "+name+"}") + workloadOf(w.apiVersion, w.kind, name, w.spec, w.podSpec)
		want[name] = w.pods
	}
	want["lone"] = 1
	f := start(t, fromText(t, text+headless("lone", "selector: {app: lone}")+`---
apiVersion: v1
kind: PodList
items:
- {metadata: {name: lone, labels: {app: lone}}, spec: {hostname: host, subdomain: lone}}
- {metadata: {name: test, labels: {app: lone}, annotations: {helm.sh/hook: test}}}
- {metadata: {name: elsewhere, namespace: shop, labels: {app: lone}}}`))
	checkCounts(f, want)
	for _, reason := range []string{"spec.replicas cannot be a string", "is negative", "past the limit of 50000"} {
		f.AwaitLog(reason)
	}
}

func TestAFullPodRangeIsReported(t *testing.T) {
	source := fromText(t, headless("a", "selector: {app: a}")+workloadOf("apps/v1", "Deployment", "a", "replicas: 9", "")+
		"---\n{apiVersion: v1, kind: Pod, metadata: {name: given}, status: {podIP: 10.9.0.2}}")
	source.AssignPodsFrom[0] = netip.MustParsePrefix("10.9.0.0/30")
	f := start(t, source)
	f.Check("a.default.svc.cluster.local A => NOERROR | A 10.9.0.1 | A 10.9.0.3")
	f.AwaitLog("give a larger --pod-cidr")
}

func TestGivenEndpointsStand(t *testing.T) {
	start(t, fromText(t, headless("a", "selector: {app: a}")+workloadOf("apps/v1", "Deployment", "a", "", "")+
		"---\n{apiVersion: v1, kind: Endpoints, metadata: {name: a}, subsets: [{addresses: [{ip: 10.1.0.9}]}]}")).
		Check("a.default.svc.cluster.local A => NOERROR | A 10.1.0.9")
}

func TestTheAPIServerHasAService(t *testing.T) {
	const question = "kubernetes.default.svc.cluster.local A => "
	source := fromText(t, webYAML)
	start(t, source).Check(question + `NOERROR | A 10.96.0.1
		_https._tcp.kubernetes.default.svc.cluster.local SRV => NOERROR | SRV 443 kubernetes.default.svc.cluster.local.`)
	source.AssignFrom[0] = netip.MustParsePrefix("172.20.0.0/16")
	start(t, source).Check(question + "NOERROR | A 172.20.0.1")

	start(t, fromText(t, web("web", "kubernetes", "shop", "default"))).Check(question + "NOERROR | A 10.96.1.10")
	start(t, fromText(t, web("name: web", "name: web\n  uid: a1"))).Check(question + "NXDOMAIN")
	f := start(t, fromText(t, web("10.96.1.10", "10.96.0.1")))
	f.Check("10.96.0.1 PTR => NOERROR | PTR web.shop.svc.cluster.local.")
	checkCounts(f, map[string]int{"kubernetes": 1})
}

// The same objects give the same answers from a file, and from a dump of a cluster whose controller has written their slices.
func TestKubernetesAgreesOnEndpoints(t *testing.T) {
	pod := func(name, spec, phase, ready string, host int) string {
		return fmt.Sprintf("---\n{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {app: db}}, spec: {nodeName: node, %s}, "+
			"status: {phase: %s, podIP: 10.244.0.%[5]d, podIPs: [{ip: 10.244.0.%[5]d}], conditions: [{type: Ready, status: '%[4]s'}]}}\n", name, spec, phase, ready, host)
	}
	const plain, ports = "containers: [{name: c, image: c}]", "selector: {app: db}, ports: [{name: sql, port: 1, targetPort: pg}, {name: raw, port: 2}]"
	text := "{apiVersion: v1, kind: Node, metadata: {name: node}}\n" + headless("db", ports) + headless("all", ports+", publishNotReadyAddresses: true") +
		pod("a", "hostname: a, subdomain: db, containers: [{name: c, image: c, ports: [{name: pg, containerPort: 5432}]}]", "Running", "True", 1) +
		pod("b", "hostname: b, subdomain: all, initContainers: [{name: i, image: c, restartPolicy: Always, ports: [{name: pg, containerPort: 5433}]}], "+plain, "Running", "True", 2) +
		pod("c", "subdomain: db, containers: [{name: c, image: c, ports: [{name: pg, containerPort: 5432, protocol: UDP}]}]", "Running", "True", 3) +
		pod("d", plain, "Running", "False", 4) + pod("e", plain, "Succeeded", "False", 5)
	const answers = `
		db.default.svc.cluster.local A => NOERROR | A 10.244.0.1 | A 10.244.0.2 | A 10.244.0.3
		all.default.svc.cluster.local A => NOERROR | A 10.244.0.1 | A 10.244.0.2 | A 10.244.0.3 | A 10.244.0.4
		_sql._tcp.db.default.svc.cluster.local SRV => NOERROR | SRV 5432 a.db.default.svc.cluster.local. | SRV 5433 10-244-0-2.db.default.svc.cluster.local.
		_raw._tcp.db.default.svc.cluster.local SRV => NOERROR | SRV 2 10-244-0-2.db.default.svc.cluster.local. | SRV 2 10-244-0-3.db.default.svc.cluster.local. | SRV 2 a.db.default.svc.cluster.local.
		b.all.default.svc.cluster.local A => NOERROR | A 10.244.0.2
		kubernetes.default.svc.cluster.local A => NOERROR | A 10.96.0.1`
	start(t, fromText(t, text)).Check(answers)

	kubectl, err := testcluster.Program(t.Context(), "kubectl")
	if err != nil {
		t.Fatal(err)
	}
	c, err := testcluster.Start(t.Context(), testcluster.Options{ControllerManager: true})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Stop()
	// This cluster starts no Pod for a Deployment, and its dump must get none.
	text += headless("idle", "selector: {app: idle}") + workloadOf("apps/v1", "Deployment", "idle", "selector: {matchLabels: {app: idle}}", plain) +
		"---\n{apiVersion: v1, kind: Pod, metadata: {name: pending, labels: {app: idle}}, spec: {" + plain + "}}"
	if err := c.Apply(t.Context(), []byte(text)); err != nil {
		t.Fatal(err)
	}
	cache := t.TempDir()
	for kinds, format := range map[string]string{"services,endpointslices,pods,deployments": "yaml", "services,pods,deployments": "json"} {
		testmuster.Eventually(t, func() error {
			dump, err := exec.CommandContext(t.Context(), kubectl, "--kubeconfig", c.Kubeconfig, "--cache-dir", cache, "get", kinds, "-A", "-o", format).Output()
			if err != nil {
				return err
			}
			f, _, err := open(t, fromText(t, string(dump)))
			if err != nil {
				t.Fatal(err)
			}
			return f.Verify(answers + "\nidle.default.svc.cluster.local A => NXDOMAIN")
		})
	}
}
