// Package push checks the overlay that turns push on.
package push

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"musterdns.io/muster/internal/testcluster"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func render(t *testing.T, folder string) (container corev1.Container, ports []corev1.ServicePort) {
	t.Helper()
	kubectl, err := testcluster.Program(t.Context(), "kubectl")
	must(t, err)
	cmd := exec.Command(kubectl, "kustomize", folder)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	must(t, err)
	var deployment appsv1.Deployment
	var service corev1.Service
	for document := range strings.SplitSeq(string(out), "\n---\n") {
		if strings.Contains(document, "\nkind: Deployment\n") {
			must(t, yaml.UnmarshalStrict([]byte(document), &deployment))
		} else if strings.Contains(document, "\nkind: Service\n") {
			must(t, yaml.UnmarshalStrict([]byte(document), &service))
		}
	}
	return deployment.Spec.Template.Spec.Containers[0], service.Spec.Ports
}

func TestPushIsAddedToTheBase(t *testing.T) {
	base, basePorts := render(t, "../base")
	got, gotPorts := render(t, ".")
	if !slices.Equal(got.Args, append(base.Args, "--grpc=:9155")) {
		t.Errorf("the arguments are %q", got.Args)
	}
	if !slices.Equal(got.Ports, append(base.Ports, corev1.ContainerPort{Name: "grpc", ContainerPort: 9155, Protocol: "TCP"})) {
		t.Errorf("the container's ports are %v", got.Ports)
	}
	if !slices.Equal(gotPorts, append(basePorts, corev1.ServicePort{Name: "grpc", Port: 9155, Protocol: "TCP"})) {
		t.Errorf("the Service's ports are %v", gotPorts)
	}
}
