//go:build linux

package monitoring

import (
	"encoding/json"
	"fmt"
	"net"
	"path/filepath"
	"regexp"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/yaml"

	"musterdns.io/muster/internal/test/testcluster"
)

// discovery stands in for Prometheus's discovery of Pods, which Debian's build lacks. The API server
// applies the selectors of scrape.yaml, and Prometheus its relabeling.
type discovery struct {
	cluster *testcluster.Cluster
	dir     string
}

// jobs returns scrape.yaml, with each job's targets in a file.
func (d discovery) jobs(t *testing.T) string {
	t.Helper()
	return regexp.MustCompile(`job_name: (\S+)\n  kubernetes_sd_configs:\n  - role: pod\n(    .*\n)+`).ReplaceAllString(
		readFile(t, "scrape.yaml"), "job_name: $1\n  file_sd_configs: [{files: ['"+d.dir+"/${1}.json']}]\n")
}

// addPod gives the cluster a running Pod of a shipped Deployment or DaemonSet.
func (d discovery) addPod(t *testing.T, file, name, ip string) {
	t.Helper()
	var workload struct {
		Spec struct{ Template corev1.PodTemplateSpec }
	}
	must(t, yaml.Unmarshal([]byte(readFile(t, file)), &workload))
	pod := corev1.Pod{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, ObjectMeta: workload.Spec.Template.ObjectMeta,
		Spec: workload.Spec.Template.Spec, Status: corev1.PodStatus{Phase: corev1.PodRunning, PodIP: ip, PodIPs: []corev1.PodIP{{IP: ip}}},
	}
	pod.Name, pod.Namespace, pod.Spec.NodeName = name, "kube-system", name
	text, err := json.Marshal(pod)
	must(t, err)
	must(t, d.cluster.Apply(t.Context(), text))
	d.refresh(t)
}

func (d discovery) refresh(t *testing.T) {
	t.Helper()
	var config struct {
		Jobs []struct {
			Name    string `json:"job_name"`
			Sources []struct {
				Namespaces struct{ Names []string }
				Selectors  []struct{ Label, Field string }
			} `json:"kubernetes_sd_configs"`
		} `json:"scrape_configs"`
	}
	must(t, yaml.Unmarshal([]byte(readFile(t, "scrape.yaml")), &config))
	client, err := kubernetes.NewForConfig(d.cluster.Config)
	must(t, err)
	for _, job := range config.Jobs {
		source := job.Sources[0]
		options := metav1.ListOptions{LabelSelector: source.Selectors[0].Label, FieldSelector: source.Selectors[0].Field}
		pods, err := client.CoreV1().Pods(source.Namespaces.Names[0]).List(t.Context(), options)
		must(t, err)
		groups := []targetGroup{}
		for i := range pods.Items {
			groups = append(groups, targetsOf(&pods.Items[i])...)
		}
		text, err := json.Marshal(groups)
		must(t, err)
		writeFile(t, filepath.Join(d.dir, job.Name+".json"), string(text))
	}
}

type targetGroup struct {
	Targets []string          `json:"targets"`
	Labels  map[string]string `json:"labels"`
}

// targetsOf gives one for each of a Pod's ports, or the bare address if it lists none.
func targetsOf(pod *corev1.Pod) (groups []targetGroup) {
	add := func(address, portName string) {
		groups = append(groups, targetGroup{[]string{address}, map[string]string{
			"__meta_kubernetes_namespace": pod.Namespace, "__meta_kubernetes_pod_name": pod.Name, "__meta_kubernetes_pod_ip": pod.Status.PodIP,
			"__meta_kubernetes_pod_node_name": pod.Spec.NodeName, "__meta_kubernetes_pod_container_port_name": portName,
		}})
	}
	for _, port := range pod.Spec.Containers[0].Ports {
		add(net.JoinHostPort(pod.Status.PodIP, fmt.Sprint(port.ContainerPort)), port.Name)
	}
	if groups == nil {
		add(pod.Status.PodIP, "")
	}
	return groups
}
