package main

import (
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/yaml"

	"musterdns.io/muster/deploy"
)

func TestCleanupManifestsArgumentsAreAccepted(t *testing.T) {
	text, err := deploy.Files.ReadFile("node-cleanup/daemonset.yaml")
	var set appsv1.DaemonSet
	if err == nil {
		err = yaml.UnmarshalStrict(text, &set)
	}
	if err != nil {
		t.Fatal(err)
	}
	for _, container := range slices.Concat(set.Spec.Template.Spec.InitContainers, set.Spec.Template.Spec.Containers) {
		// An unknown last argument is reached only if all before it are good, and nothing is removed from this machine.
		if err := run(append(container.Args, "--last"), new(strings.Builder)); err == nil || !strings.Contains(err.Error(), `"--last" (see muster cleanup`) {
			t.Errorf("%q: %v", container.Args, err)
		}
	}
}
