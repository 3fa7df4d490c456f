package deploy

import (
	"os"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
)

const (
	mutation        = "MutatingAdmissionPolicy/muster-client-settings"
	mutationBinding = "MutatingAdmissionPolicyBinding/muster-client-settings"
	clientSettings  = "policies: {enabled: true, clientSettings: true}"
)

func checkAdmissionVersion(t *testing.T, m manifest, want string) {
	t.Helper()
	for key, version := range map[string]string{mutation: want, mutationBinding: want, "ValidatingAdmissionPolicy/muster-client-settings": "v1"} {
		if m[key] == nil || m[key].GetAPIVersion() != "admissionregistration.k8s.io/"+version {
			t.Fatalf("%s is not %s:\n%s", key, version, m.text(t, key))
		}
	}
}

// checkAdmissionAPI has Helm ask a cluster what it serves.
func checkAdmissionAPI(t *testing.T, c cluster, want string) {
	t.Helper()
	out, err := helm(t, c.kubeconfig, clientSettings, "template", "muster", "chart", "--values=-", "--dry-run=server")
	must(t, err)
	checkAdmissionVersion(t, parse(t, out), want)
}

func TestClientSettingsFitEachKubernetes(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ flags, want, component string }{
		{"--kube-version=1.33.4", "v1alpha1", "client-settings-v1alpha1"},
		{"--kube-version=1.35.1-gke.100", "v1beta1", "client-settings"},
		{"--kube-version=1.36.0-eks-1", "v1", "client-settings-v1"},
		{"--kube-version=1.35.0 --api-versions=admissionregistration.k8s.io/v1/MutatingAdmissionPolicy", "v1", "client-settings-v1"},
	} {
		out, err := helm(t, os.DevNull, clientSettings, append(strings.Fields(test.flags), "template", "muster", "chart", "--values=-")...)
		must(t, err)
		for _, m := range []manifest{parse(t, out), kustomize(t, overlay(t, "base", test.component))} {
			checkAdmissionVersion(t, m, test.want)
			// The tests' API server is too old for v1, so its types stand in: they know every field.
			decode[admissionv1.MutatingAdmissionPolicy](t, m, mutation)
			decode[admissionv1.MutatingAdmissionPolicyBinding](t, m, mutationBinding)
		}
	}
}
