// Package node checks the overlays that run an agent on every node.
package node

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/testcluster"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func render(t *testing.T, folder string) (centre, agent corev1.PodTemplateSpec) {
	t.Helper()
	kubectl, err := testcluster.Program(t.Context(), "kubectl")
	must(t, err)
	cmd := exec.Command(kubectl, "kustomize", folder)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	must(t, err)
	var deployment appsv1.Deployment
	var daemonSet appsv1.DaemonSet
	for document := range strings.SplitSeq(string(out), "\n---\n") {
		if strings.Contains(document, "\nkind: Deployment\n") {
			must(t, yaml.UnmarshalStrict([]byte(document), &deployment))
		} else if strings.Contains(document, "\nkind: DaemonSet\n") {
			must(t, yaml.UnmarshalStrict([]byte(document), &daemonSet))
		}
	}
	return deployment.Spec.Template, daemonSet.Spec.Template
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
	for folder, intercepted := range map[string]string{".": "fd00:96::a", "../node-link-local": "169.254.20.10"} {
		centre, agent := render(t, folder)
		if !slices.Equal(secrets(centre), []string{"muster-mirror-server"}) || !slices.Equal(secrets(agent), []string{"muster-mirror-client"}) {
			t.Errorf("%s: the centre gets %q, and nodes get %q", folder, secrets(centre), secrets(agent))
		}
		c := agent.Spec.Containers[0]
		if *agent.Spec.AutomountServiceAccountToken || len(c.Ports) > 0 || agent.Labels["k8s-app"] != "" {
			t.Errorf("%s: an agent has a token, a hostPort, or the Service's label", folder)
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
		flags, err := config.ParseFlags(c.Args, func(name string) (string, bool) { return env[name], env[name] != "" })
		must(t, err)
		_, err = flags.Load()
		must(t, err)
		if n := flags.Node; n.Intercept[0].String() != intercepted || n.Services()[0].String() != "fd00:96::a" {
			t.Errorf("%s: an agent has %+v", folder, n)
		}
	}
}
