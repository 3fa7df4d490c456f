package crds

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"musterdns.io/muster/internal/test/testmuster"
)

// admitted returns the DNS settings that the API server would give a new pod. The fields go into the pod's spec.
func admitted(t *testing.T, namespace, metadata, fields string) string {
	t.Helper()
	client, err := rest.UnversionedRESTClientFor(dynamic.ConfigFor(cluster.Config))
	must(t, err)
	body := fmt.Sprintf("apiVersion: v1\nkind: Pod\nmetadata: {name: p, %s}\nspec: {containers: [{name: c, image: localhost/none}], %s}", metadata, fields)
	text, err := client.Post().AbsPath("/api/v1/namespaces", namespace, "pods").Param("dryRun", "All").
		SetHeader("Content-Type", "application/yaml").Body([]byte(body)).DoRaw(t.Context())
	if err != nil {
		t.Fatalf("the pod was refused: %v: %s", err, text)
	}
	var pod corev1.Pod
	must(t, json.Unmarshal(text, &pod))
	config, err := json.Marshal(pod.Spec.DNSConfig)
	must(t, err)
	return string(pod.Spec.DNSPolicy) + " " + strings.ReplaceAll(string(config), `"`, "")
}

func TestClientSettings(t *testing.T) {
	const unchanged = "ClusterFirst null"
	await := func(namespace, want string) {
		t.Helper()
		testmuster.Eventually(t, func() error {
			if got := admitted(t, namespace, "", ""); got != want {
				return fmt.Errorf("got %s, want %s", got, want)
			}
			return nil
		})
	}
	label := func(labels string) {
		must(t, apply(t, "{apiVersion: v1, kind: Namespace, metadata: {name: team, labels: {%s}}}", labels))
	}
	set := func(spec string) error { return apply(t, own, "default", "team", spec) }
	kubectl(t, "apply", "-k", ".")
	kubectl(t, "wait", "--for=condition=Established", "crd", "--all", "--timeout=1m")
	kubectl(t, "apply", "-f", "../components/client-settings/mutation.yaml", "-f", "../components/client-settings/validation.yaml")
	label("")

	must(t, set(`{client: {nameservers: [10.20.0.53, "fd00::53"], searches: [corp.test.], options: [{name: ndots, value: "2"}, {name: edns0}]}}`))
	const appended = "{nameservers:[10.20.0.53,fd00::53],searches:[corp.test.],options:[{name:ndots,value:2},{name:edns0}]}"
	await("team", "ClusterFirst "+appended)
	await("kube-public", unchanged)
	for fields, want := range map[string]string{
		"dnsConfig: {searches: [own.test]}":                     "ClusterFirst {searches:[own.test]}",
		"dnsPolicy: None, dnsConfig: {nameservers: [10.0.0.1]}": "None {nameservers:[10.0.0.1]}",
		"dnsPolicy: Default":                                    "Default null",
		"hostNetwork: true":                                     unchanged,
		"hostNetwork: true, dnsPolicy: ClusterFirstWithHostNet": "ClusterFirstWithHostNet " + appended,
	} {
		if got := admitted(t, "team", "", fields); got != want {
			t.Errorf("%s: got %s, want %s", fields, got, want)
		}
	}
	if got := admitted(t, "team", "annotations: {kubernetes.io/config.mirror: x}", "nodeName: node"); got != unchanged {
		t.Errorf("a static pod got %s", got)
	}
	if got := admitted(t, "team", "annotations: {a: b}", ""); got != "ClusterFirst "+appended {
		t.Errorf("a pod with an annotation got %s", got)
	}

	// The most that the CRD admits is valid in a pod.
	must(t, set("{client: {searches: "+searches(2048)+"}}"))
	await("team", "ClusterFirst {searches:"+strings.ReplaceAll(searches(2048), " ", "")+"}")
	must(t, set("{blocked: [a.test]}"))
	await("team", unchanged)

	const replace = "{client: {mode: Replace, nameservers: [10.20.0.54]}}"
	testmuster.Eventually(t, func() error {
		must(t, set("{}"))
		if err := set(replace); err == nil || !strings.Contains(err.Error(), "allow-replace=true") {
			return fmt.Errorf("without the label, Replace gives %w", err)
		}
		return nil
	})
	label(`musterdns.io/allow-replace: "true"`)
	testmuster.Eventually(t, func() error { return set(replace) })
	await("team", "None {nameservers:[10.20.0.54]}")
	label(`musterdns.io/allow-replace: "false"`)
	await("team", unchanged)

	// With the CRD gone, the admission policy has no parameter and must fail open.
	must(t, set("{client: {searches: [last.test]}}"))
	await("team", "ClusterFirst {searches:[last.test]}")
	kubectl(t, "delete", "-k", ".")
	await("team", unchanged)
	kubectl(t, "delete", "-f", "../components/client-settings/mutation.yaml", "-f", "../components/client-settings/validation.yaml")
}
