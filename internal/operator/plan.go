package operator

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"

	"musterdns.io/muster/api/v1alpha1"
	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/config/flags"
	"musterdns.io/muster/internal/wire"
)

// The names that the manifests use.
const (
	namespace   = "kube-system"
	serverName  = "muster"
	serviceName = "kube-dns"
	agentName   = "muster-node"
	mirrorName  = "muster-mirror"
	nameLabel   = "app.kubernetes.io/name"
	dnsLabel    = "k8s-app"
	// endpointLabel is on replicas and on the agents of SameNode, and on no other DNS server's pods.
	endpointLabel = "musterdns.io/dns-endpoint"
	dnsPort       = 53
	metricsPort   = 9153
)

const (
	defaultDomain = "cluster.local"
	// settingPrefix starts the variables that stand for the server's flags.
	settingPrefix      = "MUSTER_"
	snapshotVariable   = "MUSTER_SNAPSHOT"
	corefileAnnotation = "musterdns.io/corefile"
	corefileDir        = "/etc/muster/corefile"
)

// plan is a spec that has passed the checks, and the objects that it stands for.
type plan struct {
	spec     v1alpha1.ClusterDNSSpec
	image    string
	corefile string
	// origin says where the Corefile is from, for messages.
	origin string
	env    map[string]string
	// config is what a replica will make of all that.
	config *config.Config
	// objects still lack what depends on the cluster: addresses, and the number of replicas.
	objects manifest
}

// newPlan returns a refusal if the spec could not serve.
func newPlan(spec v1alpha1.ClusterDNSSpec, defaultImage string, previous *predecessor) (_ *plan, err error) {
	p := &plan{spec: spec, image: cmp.Or(spec.Image, defaultImage), corefile: spec.Corefile, origin: "spec.corefile"}
	if previous != nil && !spec.Takeover.IgnoreConfig {
		if p.env = previous.Env; spec.Corefile == "" {
			p.corefile, p.origin = previous.corefile, "the configuration of "+previous.Workload
			if previous.corefile == "" {
				return nil, refusef("%s cannot be imported: %s. %s", p.origin, cmp.Or(previous.NotImported, "it is empty"), p.advice())
			}
		}
	}
	if p.objects, err = render(components(spec)...); err != nil {
		return nil, err
	}
	deployment := p.objects.find("Deployment", serverName)
	var refused error
	if err := editPods(deployment, func(pod *corev1.PodTemplateSpec) {
		p.configure(pod, p.env)
		p.configureReplica(pod)
		if refused = p.check(&pod.Spec.Containers[0]); refused == nil && previous != nil {
			refused = previous.checkCanJoin(pod.Labels)
		}
	}); err != nil || refused != nil {
		return nil, cmp.Or(err, refused)
	}
	if previous != nil { // kubeadm refuses to upgrade a cluster that has two Deployments with this label.
		unstructured.RemoveNestedField(deployment.Object, "metadata", "labels", dnsLabel)
	}
	if hasAgents(spec) {
		return p, editPods(p.objects.find("DaemonSet", agentName), p.placeAgent)
	}
	return p, nil
}

func hasAgents(spec v1alpha1.ClusterDNSSpec) bool {
	return agentComponents[spec.NodeLocal.Variant] != nil
}

func (p *plan) sameNode() bool { return p.spec.NodeLocal.Variant == v1alpha1.NodeLocalSameNode }

func flagValue(mode string) string {
	return strings.Replace(strings.ToLower(mode), "disabled", "off", 1)
}

// components leaves out tenancy, which is a flag here: that component's ConfigMap would outlast the spec.
func components(spec v1alpha1.ClusterDNSSpec) (names []string) {
	if spec.Push {
		names = append(names, "push")
	}
	return append(names, agentComponents[spec.NodeLocal.Variant]...)
}

var agentComponents = map[v1alpha1.NodeLocalVariant][]string{
	v1alpha1.NodeLocalSameNode:  {"same-node"},
	v1alpha1.NodeLocalIntercept: {"node-local"},
	v1alpha1.NodeLocalLinkLocal: {"node-local", "node-link-local"},
}

// configure sets what replicas and agents have in common.
func (p *plan) configure(pod *corev1.PodTemplateSpec, env map[string]string) {
	container := &pod.Spec.Containers[0]
	container.Image = p.image
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if name != snapshotVariable { // An imported one names a volume that these pods lack.
			unsetEnv(container, name)
			container.Env = append(container.Env, corev1.EnvVar{Name: name, Value: env[name]})
		}
	}
	if p.corefile == "" {
		setFlag(container, "domain", p.spec.Domain)
		if len(p.spec.Upstreams) > 0 {
			setFlag(container, "upstream", p.spec.Upstreams...)
		}
		return
	}
	// The pod carries its own Corefile. A change is then a rollout, which stalls on the old pods if the
	// new ones fail, where a shared ConfigMap would reach all of them at once.
	setFlag(container, "upstream")
	setFlag(container, "conf", corefileDir+"/Corefile")
	pod.Annotations = merged(pod.Annotations, map[string]string{corefileAnnotation: p.corefile})
	container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: "corefile", MountPath: corefileDir, ReadOnly: true})
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: "corefile", VolumeSource: corev1.VolumeSource{
		DownwardAPI: &corev1.DownwardAPIVolumeSource{Items: []corev1.DownwardAPIVolumeFile{{
			Path: "Corefile", FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.annotations['" + corefileAnnotation + "']"},
		}}},
	}})
}

func (p *plan) configureReplica(pod *corev1.PodTemplateSpec) {
	spec, container := &p.spec, &pod.Spec.Containers[0]
	if p.corefile == "" {
		setFlag(container, "clusterset-domain", spec.ClustersetDomain)
	}
	setFlag(container, "ptr-guard", flagValue(spec.Guard.Mode))
	setFlag(container, "ptr-allow", spec.Guard.Allow...)
	setFlag(container, "tenancy", flagValue(spec.Tenancy.Mode))
	setFlag(container, "pod-cidr", spec.Tenancy.PodCIDRs...)
	setFlag(container, "trusted-cidr", spec.Tenancy.TrustedCIDRs...)
	container.Resources.Requests = merged(container.Resources.Requests, spec.Resources.Requests)
	container.Resources.Limits = merged(container.Resources.Limits, spec.Resources.Limits)

	pod.Spec.NodeSelector = merged(pod.Spec.NodeSelector, spec.Placement.NodeSelector)
	pod.Spec.Tolerations = append(pod.Spec.Tolerations, spec.Placement.Tolerations...)
	if spec.Placement.AllowSpot {
		pod.Spec.Affinity.NodeAffinity = nil
	}
}

// check has the server's own loader read what a container is given, and points its probes at what that will serve.
func (p *plan) check(container *corev1.Container) (err error) {
	p.config, err = p.load(container)
	if err != nil && p.corefile == "" {
		return refusef("the server would not start: %w", err)
	}
	if err == nil && p.corefile != "" {
		err = p.checkCorefile(container)
	}
	if err != nil {
		return refusef("the server cannot run with %s: %w. %s", p.origin, err, p.advice())
	}
	return nil
}

// load takes the snapshot from a container that could not start with one. A snapshot holds one zone, and a Corefile may have several.
func (p *plan) load(container *corev1.Container) (*config.Config, error) {
	load := func() (*config.Config, error) {
		env := map[string]string{}
		for _, variable := range container.Env {
			env[variable.Name] = variable.Value
		}
		return flags.LoadSealed(container.Args, env, p.corefile)
	}
	loaded, withSnapshot := load()
	if withSnapshot == nil {
		return loaded, nil
	}
	unsetEnv(container, snapshotVariable)
	loaded, err := load()
	if err != nil {
		return nil, err
	}
	loaded.Warnings = append(loaded.Warnings, fmt.Sprintf("the replicas keep no snapshot: %v", withSnapshot))
	return loaded, nil
}

func (p *plan) advice() string {
	if p.spec.Corefile != "" {
		return "Correct the spec"
	}
	return "Write spec.corefile, or set spec.takeover.ignoreConfig"
}

func (p *plan) checkCorefile(container *corev1.Container) error {
	if !slices.ContainsFunc(p.config.Blocks, func(b *config.Block) bool {
		return b.Cluster != nil && slices.Contains(b.Listen, config.Listen{Port: dnsPort})
	}) {
		return fmt.Errorf("it needs a block with the kubernetes directive on port %d of every address", dnsPort)
	}
	if len(p.spec.Upstreams) > 0 {
		return fmt.Errorf("it decides the upstreams, so spec.upstreams (%s) would have no effect", p.spec.Upstreams[0])
	}
	if domain, _ := wire.ParseName(p.spec.Domain); p.spec.Domain != "" && !slices.Contains(p.domains(), domainText(domain)) {
		return fmt.Errorf("it serves %s, but spec.domain is %q", strings.Join(p.domains(), " and "), p.spec.Domain)
	}
	clusterset, _ := wire.ParseName(p.spec.ClustersetDomain)
	if p.spec.ClustersetDomain != "" && !slices.ContainsFunc(p.config.Clusters(), func(c *config.Cluster) bool {
		return slices.Contains(c.Authority.ClustersetDomains(), clusterset)
	}) {
		return fmt.Errorf("it has no multicluster option for %q, which is spec.clustersetDomain", p.spec.ClustersetDomain)
	}
	ready, found := p.port(config.Ready)
	if !found {
		return fmt.Errorf("it needs the ready directive, on every address and not on port %d, or a pod would get queries before it can answer", dnsPort)
	}
	container.ReadinessProbe.HTTPGet.Port = ready
	if container.LivenessProbe.HTTPGet.Port, found = p.port(config.Health); !found {
		container.LivenessProbe = nil
	}
	return nil
}

// port returns one on which the kubelet can reach an HTTP service.
func (p *plan) port(kind config.EndpointKind) (_ intstr.IntOrString, found bool) {
	for _, e := range p.config.Endpoints {
		host, text, _ := net.SplitHostPort(e.Addr)
		if port := intstr.Parse(text); e.Kind == kind && host == "" && port.IntVal != 0 && port.IntVal != dnsPort {
			return port, true
		}
	}
	return intstr.IntOrString{}, false
}

// domains returns those that are served, the clusterset's last.
func (p *plan) domains() (all []string) {
	var own, clusterset []wire.Name
	for _, cluster := range p.config.Clusters() {
		own, clusterset = append(own, cluster.Authority.ClusterDomains()...), append(clusterset, cluster.Authority.ClustersetDomains()...)
	}
	for _, domain := range append(own, clusterset...) {
		all = config.AppendNew(all, domainText(domain))
	}
	return all
}

func domainText(name wire.Name) string {
	return cmp.Or(strings.TrimSuffix(name.String(), "."), ".")
}
