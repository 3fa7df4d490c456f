//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

const (
	dnsLabel = "--selector=k8s-app=kube-dns"
	// replicaLabel leaves out the agents of deploy/same-node.
	replicaLabel = dnsLabel + ",app.kubernetes.io/name!=muster-node"
)

// refusals are the log lines that the conformance suite provokes by the dozen.
var refusals = regexp.MustCompile(`.*refusing a claim.*slice=dns-check-.*\n?`)

// render returns the objects of a kustomization that names deploy/ as if it stood beside it.
func render(t *testing.T, kustomization string) string {
	t.Helper()
	overlay := t.TempDir()
	must(t, os.CopyFS(filepath.Join(overlay, "deploy"), os.DirFS("../deploy")))
	must(t, os.WriteFile(filepath.Join(overlay, "kustomization.yaml"), []byte(kustomization), 0o600))
	return system(t, "kustomize", overlay)
}

// adapt puts Muster's image into a workload's first container, and gives the DNS Service the address
// that pods are told to ask. Where the node's upstream is not the tests' own, it replaces that too.
func adapt(t *testing.T, manifest string) string {
	t.Helper()
	documents := strings.Split(manifest, "\n---\n")
	for i, text := range documents {
		var kind metav1.TypeMeta
		must(t, yaml.Unmarshal([]byte(text), &kind))
		switch kind.Kind {
		case "Deployment":
			documents[i] = edit(t, text, func(d *appsv1.Deployment) { adaptPod(&d.Spec.Template.Spec) })
		case "DaemonSet":
			documents[i] = edit(t, text, func(d *appsv1.DaemonSet) { adaptPod(&d.Spec.Template.Spec) })
		case "Service":
			documents[i] = edit(t, text, func(s *corev1.Service) {
				if s.Name == "kube-dns" {
					s.Spec.ClusterIP = clusterDNS
				}
			})
		}
	}
	return strings.Join(documents, "\n---\n")
}

func adaptPod(pod *corev1.PodSpec) {
	for i := range pod.InitContainers {
		pod.InitContainers[i].Image = image
	}
	pod.Containers[0].Image = image
	if nodeNameserver == "" {
		pod.DNSPolicy, pod.DNSConfig = corev1.DNSNone, &corev1.PodDNSConfig{Nameservers: []string{upstreamIP}}
	}
}

func edit[T appsv1.Deployment | appsv1.DaemonSet | corev1.Service](t *testing.T, text string, change func(*T)) string {
	t.Helper()
	var object T
	must(t, yaml.UnmarshalStrict([]byte(text), &object))
	change(&object)
	changed, err := yaml.Marshal(object)
	must(t, err)
	return string(changed)
}

// install makes a manifest the cluster's only DNS server until the test ends, and waits for it.
func install(t *testing.T, manifest, deployment string) {
	t.Helper()
	manifest = adapt(t, manifest)
	remove := func() {
		_, err := kubectl(manifest, "delete", "--ignore-not-found", timeoutFlag, "-f", "-")
		must(t, err)
		system(t, "delete", "deployments,replicasets", dnsLabel, timeoutFlag)
		system(t, "delete", "pods", dnsLabel, "--now", timeoutFlag)
	}
	remove()
	t.Cleanup(func() {
		if t.Failed() {
			for _, args := range [][]string{
				{"get", "pods", "-o", "wide", dnsLabel},
				{"events", "--types=Warning"},
				{"logs", "--all-containers", "--prefix", "--tail=200", dnsLabel},
			} {
				out, err := kubectl("", append(args, "-n", "kube-system")...)
				t.Log(refusals.ReplaceAllString(out, ""), err)
			}
		}
		remove()
	})
	_, err := kubectl(manifest, "create", "-f", "-")
	must(t, err)
	awaitRollout(t, deployment)
}

// awaitRollout returns once a Deployment's pods are ready, and those that they replace are gone.
func awaitRollout(t *testing.T, deployment string) {
	t.Helper()
	system(t, "rollout", "status", "deployment/"+deployment, timeoutFlag)
	eventually(t, func() error {
		for _, pod := range replicas(t) {
			if pod.DeletionTimestamp != nil {
				return fmt.Errorf("%s is still terminating", pod.Name)
			}
		}
		return nil
	})
}

func replicas(t *testing.T) []corev1.Pod {
	t.Helper()
	var list corev1.PodList
	must(t, json.Unmarshal([]byte(system(t, "get", "pods", replicaLabel, "-o", "json")), &list))
	if len(list.Items) == 0 {
		t.Fatal("the cluster has no DNS pod")
	}
	return list.Items
}

// checkUndisturbed expects the same pods as before, none of whose containers has ever restarted.
func checkUndisturbed(t *testing.T, before []corev1.Pod) {
	t.Helper()
	now := replicas(t)
	if !slices.EqualFunc(before, now, func(a, b corev1.Pod) bool { return a.UID == b.UID }) {
		t.Error("the DNS pods were replaced")
	}
	for _, pod := range now {
		for _, c := range pod.Status.ContainerStatuses {
			if c.RestartCount > 0 || !c.Ready {
				t.Errorf("%s/%s: %d restarts, ready %t", pod.Name, c.Name, c.RestartCount, c.Ready)
			}
		}
	}
}

// setConfig changes a key of a ConfigMap. A change to a pod then makes the kubelet refresh its
// volume at once, and not within a minute and a half.
func setConfig(t *testing.T, configMap, key, value string) {
	t.Helper()
	patch, err := json.Marshal(map[string]map[string]string{"data": {key: value}})
	must(t, err)
	system(t, "patch", "configmap/"+configMap, "--patch", string(patch))
	system(t, "annotate", "pods", dnsLabel, "--overwrite", "e2e.musterdns.io/touched="+unique())
}
