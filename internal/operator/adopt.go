package operator

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// optionalFields are those of deploy/base's pods that even the first spec may do without, as a [fieldSet].
const optionalFields = `{"f:spec": {"f:template": {"f:spec": {
	"f:affinity": {"f:nodeAffinity": {"f:preferredDuringSchedulingIgnoredDuringExecution": {}}},
	"f:containers": {"k:{\"name\":\"muster\"}": {"f:livenessProbe": {},
		"f:env": {"k:{\"name\":\"MUSTER_SNAPSHOT\"}": {".": {}, "f:name": {}, "f:value": {}}}}}}}}}`

// variantFields are those in which the agents' variants differ. Left behind, they would mix two variants:
// a pod on the node's network as an endpoint of the Service, for example.
const variantFields = `{"f:spec": {"f:template": {
	"f:metadata": {
		"f:labels": {"f:k8s-app": {}, "f:musterdns.io/dns-endpoint": {}},
		"f:annotations": {"f:prometheus.io/port": {}, "f:prometheus.io/scrape": {}}},
	"f:spec": {"f:hostNetwork": {}, "f:securityContext": {"f:runAsNonRoot": {}, "f:fsGroup": {}},
		"f:containers": {"k:{\"name\":\"muster\"}": {"f:livenessProbe": {}, "f:readinessProbe": {"f:successThreshold": {}}, "f:ports": {
			"k:{\"containerPort\":53,\"protocol\":\"UDP\"}": {},
			"k:{\"containerPort\":53,\"protocol\":\"TCP\"}": {},
			"k:{\"containerPort\":9153,\"protocol\":\"TCP\"}": {}}}}}}}}`

// adopt takes a Deployment or a DaemonSet from whoever installed it, and changes none of its values.
//
// Server-side apply removes no field that has another owner. Were kubectl or Helm to stay one, the pods
// would keep a probe of a port that has closed, or the volume of a Secret that is gone. Fields that the
// operator never applies are left with no owner, and stay.
func adopt(ctx context.Context, c client.Client, live *metav1.PartialObjectMetadata) error {
	fields := optionalFields
	if live.Name == agentName {
		fields = variantFields
	}
	adopted := live.DeepCopy()
	adopted.ManagedFields = []metav1.ManagedFieldsEntry{{
		Manager: fieldManager, Operation: metav1.ManagedFieldsOperationApply, APIVersion: live.APIVersion,
		FieldsType: "FieldsV1", FieldsV1: new(metav1.FieldsV1),
	}}
	if err := adopted.ManagedFields[0].FieldsV1.UnmarshalJSON([]byte(fields)); err != nil {
		return err
	}
	return c.Patch(ctx, adopted, client.MergeFromWithOptions(live, client.MergeFromWithOptimisticLock{}))
}
