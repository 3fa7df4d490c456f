package convert

import (
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// CustomObject is a policy or a ServiceImport. Its spec stays text, so that no one
// object, whatever CRD admitted it, can make a whole list fail to decode.
type CustomObject struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              json.RawMessage `json:"spec"`
	// Status is not read. A dump of a cluster has one.
	Status unread `json:"status,omitzero"`
}

type unread struct{}

// UnmarshalJSON takes anything, also under a strict decoder.
func (*unread) UnmarshalJSON([]byte) error { return nil }

// DeepCopyObject implements [runtime.Object].
func (o *CustomObject) DeepCopyObject() runtime.Object {
	return &CustomObject{TypeMeta: o.TypeMeta, ObjectMeta: *o.DeepCopy(), Spec: slices.Clone(o.Spec)}
}
