package main

import (
	"io"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/yaml"

	"musterdns.io/muster/deploy"
)

func TestManifestsArgumentsAreAccepted(t *testing.T) {
	text, err := deploy.Files.ReadFile("components/operator/deployment.yaml")
	var deployment appsv1.Deployment
	if err == nil {
		err = yaml.UnmarshalStrict(text, &deployment)
	}
	if err != nil {
		t.Fatal(err)
	}
	container := deployment.Spec.Template.Spec.Containers[0]
	for _, variable := range container.Env {
		for i, arg := range container.Args {
			container.Args[i] = strings.ReplaceAll(arg, "$("+variable.Name+")", variable.Value)
		}
	}
	t.Setenv("KUBERNETES_SERVICE_HOST", "") // so it stops just after the flags, even where the tests run in a pod
	if err := run(t.Context(), container.Args, io.Discard); err == nil || !strings.Contains(err.Error(), "this is not a pod") {
		t.Errorf("%q: %v", container.Args, err)
	}
}
