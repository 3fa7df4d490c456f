package operator

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// setVariable does as kubectl set env.
func setVariable(t *testing.T, object client.Object, pod *corev1.PodSpec, name, value string) {
	t.Helper()
	before := object.DeepCopyObject().(client.Object)
	if unsetEnv(&pod.Containers[0], name); value != "" {
		pod.Containers[0].Env = append(pod.Containers[0].Env, corev1.EnvVar{Name: name, Value: value})
	}
	must(t, admin.Patch(t.Context(), object, client.StrategicMergeFrom(before)))
}

func TestAgentsShareTheReplicasSettings(t *testing.T) {
	onReplicas := func(name, value string) {
		d := fetch[appsv1.Deployment](t, serverName)
		setVariable(t, d, &d.Spec.Template.Spec, name, value)
	}
	awaitValue := func(name, value string) {
		t.Helper()
		eventually(t, name+"="+value, func() bool {
			got := findSetting(new(agent(t).Spec), name)
			return got != nil && got.Value == value && (got.ValueFrom == nil) == (value != "")
		})
	}
	reset(t)
	installByHand(t, "same-node")
	onReplicas("MUSTER_SERVE_STALE", "0")
	onReplicas("MUSTER_CACHE_SIZE", "64Mi")
	onReplicas("MUSTER_TTL", "5")
	d := fetch[appsv1.DaemonSet](t, agentName)
	setVariable(t, d, &d.Spec.Template.Spec, "MUSTER_CACHE_SIZE", "4Mi")
	o := start(t)
	for _, variant := range []string{"SameNode", "Intercept", "LinkLocal"} {
		install(t, "{domain: corp.local, nodeLocal: {variant: "+variant+"}}")
		awaitValue("MUSTER_SERVE_STALE", "0")
		awaitValue("MUSTER_CACHE_SIZE", "4Mi")
		checkArgs(t, agent(t), "--domain=corp.local")
		if findSetting(new(agent(t).Spec), "MUSTER_TTL") != nil {
			t.Errorf("%s: an agent would refuse MUSTER_TTL", variant)
		}
	}
	onReplicas("MUSTER_SERVE_STALE", "")
	awaitValue("MUSTER_SERVE_STALE", "")

	d = fetch[appsv1.DaemonSet](t, agentName)
	setVariable(t, d, &d.Spec.Template.Spec, "MUSTER_QUERY_LOG", "true")
	o.checkIdle()
	awaitValue("MUSTER_QUERY_LOG", "true")
}
