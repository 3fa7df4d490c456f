package manifest

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	kjson "sigs.k8s.io/json"

	"musterdns.io/muster/internal/kube"
)

// maxMadeUpPods leaves a quarter of the default pod range free, so that a hash soon finds an address.
const maxMadeUpPods = 50_000

// workloadKinds are the kinds that keep Pods running, by API group. A CronJob has none most of the time.
var workloadKinds = map[string][]string{
	"":            {"ReplicationController"},
	"apps":        {"Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"},
	"batch":       {"Job"},
	"argoproj.io": {"Rollout"},
}

func isWorkload(given metav1.TypeMeta) bool {
	gvk := given.GroupVersionKind()
	return slices.Contains(workloadKinds[gvk.Group], gvk.Kind)
}

// workload has what DNS needs of any of the workloadKinds. Their own types would link all of their code.
type workload struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Replicas *int32               `json:"replicas"`
		Template kube.PodTemplateSpec `json:"template"`

		// A StatefulSet's.
		ServiceName string `json:"serviceName"`
		Ordinals    struct {
			Start int32 `json:"start"`
		} `json:"ordinals"`

		// A Job's.
		Parallelism    *int32 `json:"parallelism"`
		Completions    *int32 `json:"completions"`
		CompletionMode string `json:"completionMode"`
		Suspend        bool   `json:"suspend"`
	} `json:"spec"`

	// invalid is why it has no Pods. A workload is not DNS's own kind, so a bad one does not stop the rest.
	invalid error
}

func (all *objects) addWorkload(value json.RawMessage, at place, given metav1.TypeMeta) {
	w := new(workload)
	if err := kjson.UnmarshalCaseSensitivePreserveInts(value, w); err != nil {
		w.invalid = at.fieldError(err)
	} else if w.Name == "" && w.GenerateName == "" {
		w.invalid = at.errorf("metadata.name is missing")
	}
	w.TypeMeta, w.Namespace, w.Name = given, cmp.Or(w.Namespace, metav1.NamespaceDefault), cmp.Or(w.Name, w.GenerateName)
	if isPlanned(w) {
		prune(w)
		w.Spec.Template.Spec = prunedPodSpec(&w.Spec.Template.Spec)
		all.workloads = append(all.workloads, located[*workload]{w, at})
	}
}

// isPlanned reports whether a Pod or a workload is yet to be created, and will then keep running. A Helm hook or test runs only for a moment.
func isPlanned(object metav1.Object) bool {
	_, hook := object.GetAnnotations()["helm.sh/hook"]
	return !hook && !fromCluster(object) && metav1.GetControllerOfNoCopy(object) == nil
}

// size is how many Pods run. A DaemonSet has one, as in a cluster of one node.
func (w *workload) size() int {
	switch spec := &w.Spec; {
	case w.Kind != "Job":
		return int(ptr.Deref(spec.Replicas, 1))
	case spec.Suspend:
		return 0
	default:
		parallelism := ptr.Deref(spec.Parallelism, 1)
		return int(min(parallelism, ptr.Deref(spec.Completions, parallelism)))
	}
}

// pod returns one of a workload's Pods, with the name, hostname and labels that its controller gives.
func (w *workload) pod(index int) *kube.Pod {
	pod := &kube.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Labels: map[string]string{}}, Spec: w.Spec.Template.Spec}
	maps.Copy(pod.Labels, w.Spec.Template.Labels)
	suffix := fmt.Sprintf("-%.4x", sha256.Sum256(fmt.Append(nil, w.Kind, "/", w.Name, "/", index)))
	pod.Name = w.Name + suffix
	switch w.Kind {
	case "StatefulSet":
		ordinal := strconv.Itoa(int(w.Spec.Ordinals.Start) + index)
		pod.Name = w.Name + "-" + ordinal
		pod.Spec.Hostname, pod.Spec.Subdomain = pod.Name, w.Spec.ServiceName
		pod.Labels["statefulset.kubernetes.io/pod-name"], pod.Labels["apps.kubernetes.io/pod-index"] = pod.Name, ordinal
	case "Job":
		pod.Labels["job-name"], pod.Labels["batch.kubernetes.io/job-name"] = w.Name, w.Name
		if strings.EqualFold(w.Spec.CompletionMode, "Indexed") {
			pod.Spec.Hostname = w.Name + "-" + strconv.Itoa(index)
			pod.Name = pod.Spec.Hostname + suffix
			pod.Labels["batch.kubernetes.io/job-completion-index"] = strconv.Itoa(index)
		}
	}
	return pod
}

// workloadPods returns the Pods that the workloads would have, apart from those that the files have already.
func (l *Loader) workloadPods(all *objects) (pods []located[*kube.Pod]) {
	byKind := map[string][]located[*workload]{}
	for _, w := range all.workloads {
		byKind[w.object.Kind] = append(byKind[w.object.Kind], w)
	}
	named := map[string]bool{}
	for _, pod := range all.pods {
		named[pod.key()] = true
	}
	for _, kind := range slices.Sorted(maps.Keys(byKind)) {
		for _, w := range selected(l, byKind[kind], "") {
			err := w.object.invalid
			if err == nil && w.object.size() < 0 {
				err = w.where.errorf("its number of Pods is negative")
			} else if err == nil && w.object.size() > maxMadeUpPods-len(pods) {
				err = w.where.errorf("its %d Pods are past the limit of %d for all workloads", w.object.size(), maxMadeUpPods)
			}
			if err != nil {
				l.skip("workloads", kind+" "+w.key(), err)
				continue
			}
			for i := range w.object.size() {
				if pod := (located[*kube.Pod]{w.object.pod(i), w.where}); !named[pod.key()] {
					named[pod.key()], pods = true, append(pods, pod)
				}
			}
		}
	}
	return pods
}
