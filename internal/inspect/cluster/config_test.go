package cluster

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func TestAContainersConfigIsPutTogetherAsByTheKubelet(t *testing.T) {
	var pod corev1.Pod
	if err := yaml.UnmarshalStrict([]byte(`
spec:
  containers:
  - {name: sidecar, image: proxy}
  - name: coredns
    command: [/coredns, -conf]
    args: [$(DIR)/Corefile, $(UNSET)]
    envFrom: [{prefix: X_, configMapRef: {name: custom}}]
    env: [{name: DIR, value: /etc/coredns}, {name: HOSTS, valueFrom: {configMapKeyRef: {name: coredns, key: hosts}}}]
    volumeMounts:
    - {name: config, mountPath: /etc/coredns}
    - {name: custom, mountPath: /etc/custom/}
    - {name: config, mountPath: /Corefile, subPath: Corefile}
  volumes:
  - {name: config, configMap: {name: coredns, items: [{key: Corefile, path: Corefile}, {key: hosts, path: data/hosts}]}}
  - {name: custom, projected: {sources: [{configMap: {name: custom}}, {configMap: {name: missing}}]}}
`), &pod); err != nil {
		t.Fatal(err)
	}
	read := func(name string) map[string][]byte {
		return map[string]map[string][]byte{"coredns": {"Corefile": []byte("c"), "hosts": []byte("h"), "unused": nil}, "custom": {"A": []byte("a")}}[name]
	}
	container, c := NewServer(&pod).Container, &Config{Env: map[string]string{}, Files: map[string][]byte{}}
	c.setEnv(container, read)
	for i, volume := range []int{0, 1, 0} {
		c.mount(&container.VolumeMounts[i], &pod.Spec.Volumes[volume], read)
	}
	const want = "[-conf /etc/coredns/Corefile $(UNSET)] map[DIR:/etc/coredns HOSTS:h X_A:a] map[/Corefile:c /etc/coredns/Corefile:c /etc/coredns/data/hosts:h /etc/custom/A:a]"
	if got := fmt.Sprintf("%s %s %s", c.Args, c.Env, c.Files); got != want {
		t.Errorf("got %s", got)
	}
}
