package operator

import (
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"musterdns.io/muster/api/v1alpha1"
	"musterdns.io/muster/internal/test/testmuster"
)

func TestReplicas(t *testing.T) {
	const ladder = "{ladder: {nodes: [{from: 100, replicas: 5}, {from: 10, replicas: 3}], cores: [{from: 0, replicas: 0}, {from: 4096, replicas: 8}]}}"
	for _, test := range []struct {
		scaling                     string
		nodes, cordoned, millicores int64
		want                        int32
	}{
		{"{}", 0, 0, 0, 1},
		{"{}", 1, 0, 4000, 1},
		{"{}", 2, 0, 4000, 2},
		{"{}", 2, 2, 4000, 2},
		{"{}", 100, 0, 8000, 7},
		{"{}", 8, 0, 96000, 3},
		{"{}", 8, 0, 96001, 4},
		{"{}", 100, 50, 8000, 4},
		{"{includeUnschedulableNodes: true}", 100, 50, 8000, 7},
		{"{linear: {max: 1}}", 100, 0, 8000, 2},
		{"{linear: {max: 5}}", 100, 0, 8000, 5},
		{"{linear: {min: 3}}", 1, 0, 8000, 3},
		{"{linear: {nodesPerReplica: 0}}", 100, 0, 8000, 4},
		{"{linear: {nodesPerReplica: 0, coresPerReplica: 0}}", 100, 0, 8000, 2},
		{ladder, 1, 0, 1000, 3},
		{ladder, 99, 0, 1000, 3},
		{ladder, 100, 0, 1000, 5},
		{ladder, 64, 0, 64000, 8},
		{"{ladder: {nodes: [{from: 0, replicas: 0}]}}", 5, 0, 1000, 2},
	} {
		var scaling v1alpha1.Scaling
		must(t, yaml.UnmarshalStrict([]byte(test.scaling), &scaling))
		usable := test.nodes - test.cordoned
		if got := replicas(scaling, clusterSize{capacity{test.nodes, test.nodes * test.millicores}, capacity{usable, usable * test.millicores}}); got != test.want {
			t.Errorf("%+v: got %d", test, got)
		}
	}
}

func awaitReplicas(t *testing.T, want int32) {
	t.Helper()
	testmuster.Eventually(t, func() error {
		if got := *fetch[appsv1.Deployment](t, serverName).Spec.Replicas; got != want {
			return fmt.Errorf("%d replicas, want %d", got, want)
		}
		return nil
	})
}

func TestExternalScaling(t *testing.T) {
	reset(t)
	o := start(t)
	install(t, "{scaling: {linear: {min: 4}}}")
	install(t, "{scaling: {external: true}}")
	awaitReplicas(t, 4)
	scale := &autoscalingv1.Scale{Spec: autoscalingv1.ScaleSpec{Replicas: 7}}
	must(t, admin.SubResource("scale").Update(t.Context(), fetch[appsv1.Deployment](t, serverName), client.WithSubResourceBody(scale)))
	install(t, "{push: true, scaling: {external: true}}")
	o.checkIdle()
	awaitReplicas(t, 7)
	setSpec(t, "{}")
	awaitReplicas(t, 1)

	if err := cluster.Apply(t.Context(), []byte(clusterDNS("cluster", "{scaling: {external: true, linear: {min: 2}}}"))); err == nil {
		t.Error("the CRD takes two ways of scaling at once")
	}
}
