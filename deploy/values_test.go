package deploy

import (
	"crypto/tls"
	"log/slog"
	"maps"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"musterdns.io/muster/internal/certs"
	"musterdns.io/muster/internal/test/testmuster"
)

const (
	server = "Deployment/muster"
	agents = "DaemonSet/muster-node"

	tenancySettings = "ConfigMap/muster-tenancy"
)

// siteValues sets every value of the server that goes with flags.
const siteValues = `
image: {repository: "registry.example:5000/muster", tag: "1.0", pullPolicy: Always}
imagePullSecrets: [{name: registry}]
clusterIP: 10.96.0.53
secondClusterIP: fd00:10:96::a
service: {annotations: {team: net}}
domain: corp.local
clustersetDomain: set.local
upstreams: [192.0.2.1, "[2001:db8::1]:5353", "tls://192.0.2.2%dns.example", "https://192.0.2.3:8443%dns.example"]
stubDomains: {corp.example: [192.0.2.53, 192.0.2.54]}
replicas: 5
resources: {limits: {memory: 2Gi}}
placement: {nodeSelector: {pool: system}, tolerations: [{key: system, operator: Exists}], allowSpot: true}
extraArgs: [--ttl=5]
env: [{name: MUSTER_DEBUG, value: "true"}]
podLabels: {team: net}
podAnnotations: {note: a}
guard: {mode: Verified, allow: [192.0.2.0/24]}
push: {enabled: true}
tenancy: {mode: Audit, podCIDRs: [10.244.0.0/16, "fd00:244::/56"], trustedCIDRs: [10.0.0.0/24]}
policies: {enabled: true, clientSettings: true}
nodeLocal: {variant: Intercept, resources: {requests: {cpu: 50m}}, extraArgs: [--cache-size=4Mi]}
monitoring: {dashboard: true, namespace: default, labels: {release: stack}}
`

const sameNodePool = "nodeLocal: {variant: SameNode, nodeSelector: {pool: first}}\n"

// podValues sets every value that goes into the pods as it is.
const podValues = `
corefile: ".:53 {\n ready\n kubernetes\n dnstap /run/tap/socket # not /etc/keys\n}"
imagePullSecrets: [{name: registry}]
env: [{name: KUBERNETES_SERVICE_HOST, value: 192.0.2.9}, {name: MUSTER_DEBUG, value: "true"}]
placement: {nodeSelector: {pool: system}, tolerations: [{key: system, operator: Exists}]}
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: replicas-here, operator: Exists}]}]}
  podAntiAffinity:
    preferredDuringSchedulingIgnoredDuringExecution: [{weight: 7, podAffinityTerm: {topologyKey: room, labelSelector: {matchLabels: {app: db}}}}]
topologySpreadConstraints:
- {maxSkew: 1, topologyKey: rack, whenUnsatisfiable: DoNotSchedule}
- {maxSkew: 2, topologyKey: row, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {team: net}}}
priorityClassName: for-replicas
extraVolumes: [{name: tap, emptyDir: {}}, {name: keys, secret: {secretName: keys}}]
extraVolumeMounts: [{name: tap, mountPath: /run/tap/}, {name: keys, mountPath: /etc/keys}]
nodeLocal:
  variant: SameNode
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: agents-here, operator: Exists}]}]}
  topologySpreadConstraints: [{maxSkew: 1, topologyKey: shelf, whenUnsatisfiable: ScheduleAnyway}]
  priorityClassName: for-agents
  extraVolumes: [{name: tap, emptyDir: {medium: Memory}}]
  extraVolumeMounts: [{name: tap, mountPath: /run/tap}]
`

func corefile(lines string) string {
	return "corefile: " + strconv.Quote(".:53 {\n"+lines+"\n  forward . /etc/resolv.conf\n}\n") + "\n"
}

func TestValues(t *testing.T) {
	t.Parallel()
	// An object has each text, or lacks it if that starts with "!".
	type has map[string][]string
	for name, test := range map[string]struct {
		values string
		want   has
	}{
		"site": {siteValues, has{
			server: {
				"image: registry.example:5000/muster:1.0", "imagePullPolicy: Always", "- name: registry", "--domain=corp.local", "--clusterset-domain=set.local",
				"--upstream=192.0.2.1,[2001:db8::1]:5353,tls://192.0.2.2%dns.example,https://192.0.2.3:8443%dns.example", "!=/etc/resolv.conf", "--stub-domain=corp.example=192.0.2.53,192.0.2.54",
				"replicas: 5", "memory: 2Gi", "memory: 70Mi", "pool: system", "kubernetes.io/os: linux", "key: system", "key: CriticalAddonsOnly", "!nodeAffinity",
				"--ttl=5", "MUSTER_DEBUG", "MUSTER_SNAPSHOT", "team: net", "note: a", "--ptr-guard=verified", "--ptr-allow=192.0.2.0/24",
				"--tenancy=audit", "!enforce", "--pod-cidr=10.244.0.0/16,fd00:244::/56", "--trusted-cidr=10.0.0.0/24",
			},
			agents: {
				"muster:1.0", "- name: registry", "--intercept=$(KUBE_DNS_SERVICE_HOST),fd00:10:96::a", "--domain=corp.local", "--upstream=192.0.2.1,",
				"--stub-domain=", "cpu: 50m", "memory: 2Gi", "--cache-size=4Mi", "!pool: system", "!--clusterset-domain",
			},
			"Service/kube-dns":           {"clusterIP: 10.96.0.53", "- fd00:10:96::a", "team: net"},
			"ConfigMap/muster-dashboard": {"namespace: default", "release: stack", "grafana_dashboard", "coredns_dns_requests_total"},
		}},
		"pods": {podValues, has{
			server: {
				"replicas-here", "gke-spot", "weight: 7", "!kubernetes.io/hostname", "!topology.kubernetes.io/zone", "priorityClassName: for-replicas",
				"k8s-app: kube-dns\n        matchLabelKeys:\n        - pod-template-hash\n        maxSkew: 1", "team: net\n        maxSkew: 2",
				"secretName: keys", "mountPath: /etc/keys", "mountPath: /var/lib/muster", "secretName: muster-mirror-server", "!agents-here", "!medium",
			},
			agents: {
				"agents-here", "muster-node\n        maxSkew: 1", "priorityClassName: for-agents", "medium: Memory", "mountPath: /run/tap",
				"secretName: muster-mirror-client", "!replicas-here", "!rack", "!name: keys",
			},
			"Job/muster-certs": {
				"- name: registry", "pool: system", "key: system", "key: CriticalAddonsOnly", "replicas-here", "priorityClassName: for-replicas", "dnsPolicy: Default",
				"KUBERNETES_SERVICE_HOST", "!MUSTER_DEBUG", "!podAntiAffinity", "!volumes", "!k8s-app",
			},
		}},
		"no preferences": {
			"placement: {allowSpot: true}\naffinity: {podAntiAffinity: {preferredDuringSchedulingIgnoredDuringExecution: []}}", has{server: {"!weight"}},
		},
		"kubeadm's Corefile": {
			corefile("  health {\n lameduck 5s\n }\n  ready\n  kubernetes cluster.local {\n pods verified\n }") + "nodeLocal: {variant: LinkLocal, address: 169.254.0.53, certificates: External}",
			has{server: {"port: 8181", "port: 8080", "name: mirror-certs", "downwardAPI", "MUSTER_SNAPSHOT"}, agents: {"--conf=", "--intercept=169.254.0.53"}},
		},
		"a Corefile with CRLF, tabs and its own ports": {
			corefile("\t# ready :1\r\n\tready\t:8000 # probe\r\n\thealth :8001\r\n\tkubernetes\r"),
			has{server: {"port: 8000", "port: 8001"}},
		},
		"health that the kubelet cannot reach": {corefile("ready\r\nhealth localhost:8080\nkubernetes"), has{server: {"!livenessProbe"}}},
		"two zones in a Corefile": {
			corefile("ready\nkubernetes\n}\nopen.local:53 {\nkubernetes {\n labels open\n}"), has{server: {"!MUSTER_SNAPSHOT"}},
		},
		"one zone in two blocks": {corefile("ready\nkubernetes\n}\nold.local:53 {\nkubernetes"), has{server: {"MUSTER_SNAPSHOT"}}},
		"no snapshot":            {"env: [{name: MUSTER_SNAPSHOT, value: ''}]", has{server: {"!/var/lib/muster/snapshot"}}},
		"no guard":               {"extraArgs: [--query-log]\nguard: {mode: Disabled}", has{server: {"--ptr-guard=off"}}},
		"others' Service, CRDs and scaling": {
			"replicas: null\nservice: {create: false}\npolicies: {enabled: true}\ncrds: {create: false}",
			has{server: {"!replicas", "!\n    k8s-app:", "\n        k8s-app:"}, "Service/kube-dns": {"!kind"}, "CustomResourceDefinition/dnspolicies.musterdns.io": {"!kind"}},
		},
		"agents inherit what would leak": {
			"extraArgs: [--ttl=5, --allow-from, 10.0.0.0/8, --stub-domain=corp.example=192.0.2.53]\nenv: [{name: MUSTER_ALLOW_FROM, value: 10.1.0.0/16}]\n" +
				"nodeLocal: {variant: Intercept, certificates: External}",
			has{agents: {"!--ttl", "- --allow-from\n        - 10.0.0.0/8", "--stub-domain=corp.example=", "value: 10.1.0.0/16", "!key: MUSTER_ALLOW_FROM"}},
		},
		"agents have their own": {
			"extraArgs: [--allow-from=10.0.0.0/8]\nnodeLocal: {variant: Intercept, certificates: External, extraArgs: [--allow-from=10.1.0.0/16]}",
			has{agents: {"!10.0.0.0/8", "--allow-from=10.1.0.0/16"}},
		},
		"cert-manager": {"nodeLocal: {variant: Intercept, certificates: CertManager}", has{
			"Certificate/muster-mirror-server": {"dnsNames:\n  - " + certs.ServerName + "\n", "server auth", "secretName: muster-mirror-server"},
			"Certificate/muster-mirror-client": {"!dnsNames", "client auth", "secretName: muster-mirror-client"},
			"Job/muster-certs":                 {"!kind"},
		}},
		"one pool goes first": {
			"secondClusterIP: fd00:10:96::a\nnodeLocal: {variant: SameNode, certificates: External, nodeSelector: {pool: first}, tolerations: [{key: gpu, operator: Exists}]}",
			has{
				agents: {"pool: first", "kubernetes.io/os: linux", "key: gpu", "!- operator: Exists", "--dns-service=$(KUBE_DNS_SERVICE_HOST),fd00:10:96::a", "!--intercept"},
				server: {"!pool: first", "!gpu"},
			},
		},
		"one pool intercepts": {
			"nodeLocal: {variant: Intercept, certificates: External, nodeSelector: {pool: first}}", has{agents: {"pool: first", "- operator: Exists"}},
		},
		"endpoints with the replicas' Corefile and flags": {
			corefile("ready\nprometheus :9153\nkubernetes") + "extraArgs: [--allow-from=10.0.0.0/8]\n" + sameNode,
			has{agents: {"--conf=", "!--upstream", "--allow-from=10.0.0.0/8"}},
		},
		"only the agents need scraping": {
			"nodeLocal: {variant: Intercept, certificates: External}\nmonitoring: {podMonitors: true, replicasScraped: true}",
			has{"PodMonitor/muster": {"!kind"}, "PodMonitor/muster-node": {"$1:9253", "jobLabel: app.kubernetes.io/name", "action: drop"}},
		},
		"operator, watched": {
			"operator: {enabled: true, image: {tag: v2}}\nimage: {digest: 'sha256:" + strings.Repeat("0", 64) + "'}\nmonitoring: {podMonitors: true, alerts: true}",
			has{
				"Deployment/muster-operator": {"image: localhost/muster-operator:v2", "value: localhost/muster:dev@sha256:000"},
				"PodMonitor/muster":          {"port: metrics"}, "PodMonitor/muster-node": {"$1:9253", "!action: drop"}, "PodMonitor/muster-operator": {"port: metrics"},
				"PrometheusRule/muster": {"alert: MusterDown", "{{ $labels.instance }}"},
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := chart(t, test.values)
			checkStarts(t, m)
			for key := range maps.Clone(m) {
				if strings.HasPrefix(key, "Job/muster-certs-") { // the rest is a digest
					m["Job/muster-certs"] = m[key]
				}
			}
			for key, wants := range test.want {
				text := m.text(t, key)
				for _, want := range wants {
					if part, lacks := strings.CutPrefix(want, "!"); strings.Contains(text, part) == lacks {
						t.Errorf("%s fails %q:\n%s", key, want, text)
					}
				}
			}
		})
	}
}

// A key with nothing after it is what is left when all below it is commented out.
func TestAnEmptyKeyHasItsDefault(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile("chart/values.yaml")
	must(t, err)
	var defaults map[string]any
	must(t, yaml.Unmarshal(text, &defaults))
	delete(defaults, "replicas") // for which null has a meaning
	// emptied has every key down to a depth, and no value.
	var emptied func(value any, depth int) any
	emptied = func(value any, depth int) any {
		below, _ := value.(map[string]any)
		if len(below) == 0 || depth == 0 {
			return nil
		}
		below = maps.Clone(below)
		for key := range below {
			below[key] = emptied(below[key], depth-1)
		}
		return below
	}
	same := map[string]string{ // These keys are not in values.yaml.
		`{global: , resources: {limits: , requests: {cpu: }}, stubDomains: {corp.example: }, podLabels: {team: }, nodeLocal: {variant: SameNode, nodeSelector: {pool: }},
		  affinity: {podAffinity: , nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: , preferredDuringSchedulingIgnoredDuringExecution: }}}`: "nodeLocal: {variant: SameNode}",
		"{resources: {limits: }, operator: {enabled: true, image: , resources: {limits: }, clusterDNS: {create: true, spec: {upstreams: }}}}": "operator: {enabled: true, clusterDNS: {create: true}}",
	}
	for depth := range 3 {
		values, err := yaml.Marshal(emptied(defaults, depth+1))
		must(t, err)
		same[string(values)] = ""
	}
	for values, plain := range same {
		if got, want := chart(t, values), chart(t, plain); !reflect.DeepEqual(got, want) {
			t.Errorf("%s\ngives\n%v\nwant\n%v", values, got, want)
		}
	}
}

func TestMistakesAreRefused(t *testing.T) {
	t.Parallel()
	for values, want := range map[string][]string{
		// The schema names every mistake at once.
		"replicaCount: 3\nnodeLocal: {flavor: Intercept}\nresources: {limit: {}, requests: {memroy: 1Gi}}\ntenancy: {mode: enforce, podCIDRs: [10.0.0.0/33]}\n" +
			"clusterIP: 10.96.0.256\nimage: {repository: 'muster:1', tag: 1.10}\nupstreams: [dns.example]\nreplicas: 0\npush: true": {
			"replicaCount", "flavor", "limit", "memroy", "Enforce", "podCIDRs", "clusterIP", "repository", "tag", "upstreams", "replicas", "push",
		},
		"affinity: {nodeAfinity: {}}\ntopologySpreadConstraints: [{maxSkew: 1}]\npriorityClassName: High\nextraVolumes: [{emptyDir: {}}]\n" +
			"nodeLocal: {extraVolumeMounts: [{name: a, mountPath: etc}]}\noperator: {clusterDNS: {enabled: true}}": {
			"nodeAfinity", "topologyKey", "priorityClassName", "extraVolumes", "mountPath", "clusterDNS",
		},
		"extraVolumes: [{name: corefile}]":                                                                         {"which the chart uses"},
		"extraVolumes: [{name: a}, {name: a}]":                                                                     {"has the name a twice"},
		"extraVolumes: [{name: a}]\nextraVolumeMounts: [{name: a, mountPath: /var/lib/muster/}]":                   {"has the path /var/lib/muster,"},
		"extraVolumes: [{name: a}]\nextraVolumeMounts: [{name: a, mountPath: /etc/muster}]":                        {"choose a folder below it"},
		"extraVolumes: [{name: a}]\nextraVolumeMounts: [{name: a, mountPath: /a}, {name: a, mountPath: /a/}]":      {"has the path /a twice"},
		"extraVolumes: [{name: a}]\nnodeLocal: {variant: SameNode, extraVolumeMounts: [{name: a, mountPath: /a}]}": {"not in nodeLocal.extraVolumes"},
		sameNode + corefile("ready\nkubernetes\nhosts /a/hosts") + "extraVolumes: [{name: a}]\nextraVolumeMounts: [{name: a, mountPath: /a}]": {
			"corefile reads /a, which agents lack",
		},
		sameNode + "extraArgs: [--allow-from]":                                           {"needs a value"},
		"operator: {enabled: true}\npriorityClassName: high":                             {"priorityClassName has no effect with operator.enabled"},
		"operator: {clusterDNS: {create: true}}":                                         {"needs operator.enabled"},
		"operator: {enabled: true, clusterDNS: {spec: {push: true}}}":                    {"no effect without operator.clusterDNS.create"},
		corefile("kubernetes"):                                                           {"needs a line with ready"},
		corefile("ready"):                                                                {"needs the kubernetes directive"},
		corefile("ready\nkubernetes") + "upstreams: [192.0.2.1]":                         {"upstreams has no effect with corefile"},
		corefile("ready\nkubernetes") + "clustersetDomain: set.local":                    {"clustersetDomain has no effect with corefile"},
		"operator: {enabled: true}\npush: {enabled: true}":                               {"push has no effect with operator.enabled"},
		"operator: {enabled: true}\nnodeLocal: {nodeSelector: {pool: canary}}":           {"nodeLocal.nodeSelector has no effect with operator.enabled"},
		"operator: {enabled: true}\nnodeLocal: {preferSameNode: false}":                  {"nodeLocal.preferSameNode has no effect with operator.enabled"},
		clusterDNSWith("takeover: {hodl: true}"):                                         {`operator.clusterDNS.spec.takeover has no field "hodl"`},
		clusterDNSWith("placement: {tolerations: [{key: a}, {Key: b}]}"):                 {`tolerations[1] has no field "Key"`},
		"policies: {clientSettings: true}":                                               {"needs policies.enabled"},
		"nodeLocal: {variant: Intercept, address: 169.254.0.1}":                          {"is for the variant LinkLocal"},
		sameNode + "service: {annotations: {service.kubernetes.io/topology-mode: Auto}}": {"overrules the trafficDistribution"},
		"secondClusterIP: 10.96.0.11":                                                    {"different families"},
		"podLabels: {k8s-app: dns}":                                                      {"may not have k8s-app"},
	} {
		_, err := tryChart(t, values)
		for _, text := range want {
			if err == nil || !strings.Contains(err.Error(), text) {
				t.Errorf("%s\ngave %v, want %q", values, err, text)
			}
		}
	}
}

// checkHandshake has the server's own code connect the two Secrets.
func checkHandshake(t *testing.T, m manifest) {
	t.Helper()
	dir := t.TempDir()
	open := func(role certs.Role) *tls.Config {
		var secret corev1.Secret
		must(t, yaml.Unmarshal([]byte(m.text(t, "Secret/muster-mirror-"+string(role))), &secret))
		must(t, os.Mkdir(filepath.Join(dir, string(role)), 0o700))
		for name, data := range secret.Data {
			must(t, os.WriteFile(filepath.Join(dir, string(role), name), data, 0o600))
		}
		side, err := certs.OpenSide(dir, role, slog.New(slog.DiscardHandler))
		must(t, err)
		return side.Config()
	}
	a, b := net.Pipe()
	defer a.Close()
	defer b.Close()
	agent, replica := open(certs.Client), open(certs.Server)
	go func() {
		defer a.Close()
		conn := tls.Client(a, agent)
		_, _ = conn.Read(make([]byte, 1)) // shakes hands, and takes any alert
	}()
	must(t, b.SetDeadline(time.Now().Add(testmuster.Timeout)))
	must(t, tls.Server(b, replica).HandshakeContext(t.Context()))
	pair, err := agent.GetClientCertificate(nil)
	must(t, err)
	if pair.Leaf.VerifyHostname(certs.ServerName) == nil {
		t.Error("an agent could pose as a replica")
	}
}
