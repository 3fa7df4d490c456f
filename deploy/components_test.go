package deploy

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"musterdns.io/muster/internal/config/flags"
)

func TestPushIsAddedToTheBase(t *testing.T) {
	t.Parallel()
	render := func(folder string) (corev1.Container, []corev1.ServicePort) {
		m := kustomize(t, folder)
		return m.pod(t, server).Spec.Containers[0], decode[corev1.Service](t, m, "Service/kube-dns").Spec.Ports
	}
	base, basePorts := render("base")
	got, gotPorts := render("push")
	if !slices.Equal(got.Args, append(base.Args, "--grpc=:9155")) {
		t.Errorf("the arguments are %q", got.Args)
	}
	if !slices.Equal(got.Ports, append(base.Ports, corev1.ContainerPort{Name: "grpc", ContainerPort: 9155, Protocol: "TCP"})) {
		t.Errorf("the container's ports are %v", got.Ports)
	}
	if !slices.Equal(gotPorts, append(basePorts, corev1.ServicePort{Name: "grpc", Port: 9155, TargetPort: intstr.FromString("grpc"), Protocol: "TCP"})) {
		t.Errorf("the Service's ports are %v", gotPorts)
	}
}

func secrets(pod corev1.PodTemplateSpec) (names []string) {
	for _, volume := range pod.Spec.Volumes {
		if volume.Secret != nil {
			names = append(names, volume.Secret.SecretName)
		} else if volume.EmptyDir == nil {
			names = append(names, "whatever is in "+volume.Name)
		}
	}
	return names
}

func TestAgents(t *testing.T) {
	t.Parallel()
	for folder, intercepted := range map[string]string{"node-local": "fd00:96::a", "node-link-local": "169.254.20.10"} {
		m := kustomize(t, folder)
		replica, agent := m.pod(t, server), m.pod(t, agents)
		if !slices.Equal(secrets(replica), []string{"muster-mirror-server"}) || !slices.Equal(secrets(agent), []string{"muster-mirror-client"}) {
			t.Errorf("%s: replicas get %q, and agents get %q", folder, secrets(replica), secrets(agent))
		}
		c := agent.Spec.Containers[0]
		if own, replicas := c.Resources.Limits.Memory(), replica.Spec.Containers[0].Resources.Limits.Memory(); own.Cmp(*replicas) < 0 {
			t.Errorf("%s: a zone that fits a replica's %s may not fit an agent's %s", folder, replicas, own)
		}
		if *agent.Spec.AutomountServiceAccountToken || len(c.Ports) > 0 || agent.Labels["k8s-app"] != "" {
			t.Errorf("%s: an agent has a token, a hostPort, or the Service's label", folder)
		}
		if affinity := decode[corev1.Service](t, m, "Service/muster-mirror").Spec.SessionAffinity; affinity != "" {
			t.Errorf("%s: the affinity %s would hold an agent to one replica", folder, affinity)
		}

		// These are as a kubelet sets them. None may be taken for a flag.
		env := map[string]string{
			"KUBE_DNS_SERVICE_HOST": "fd00:96::a", "NODE_NAME": "node-1.example",
			"MUSTER_MIRROR_SERVICE_HOST": "fd00:96::b", "MUSTER_MIRROR_SERVICE_PORT": "9156", "MUSTER_MIRROR_PORT": "tcp://[fd00:96::b]:9156",
		}
		for i := range c.Args {
			for name, value := range env {
				c.Args[i] = strings.ReplaceAll(c.Args[i], "$("+name+")", value)
			}
		}
		f, err := flags.Parse(c.Args, func(name string) (string, bool) { return env[name], env[name] != "" })
		must(t, err)
		_, err = f.Load()
		must(t, err)
		if n := f.Agent; n.Intercept[0].String() != intercepted || n.Services()[0].String() != "fd00:96::a" {
			t.Errorf("%s: an agent has %+v", folder, n)
		}
	}
}
