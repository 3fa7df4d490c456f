// Package v1alpha1 holds the types of Muster's custom resources.
//
// It imports only Kubernetes' own API packages. After changing a type or one of
// its comments, run hack/generate-api, which writes the deep copies and deploy/crds.
//
// +kubebuilder:object:generate=true
// +groupName=musterdns.io
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupName is the API group.
const GroupName = "musterdns.io"

// GroupVersion is the API group and version of these types.
var GroupVersion = schema.GroupVersion{Group: GroupName, Version: "v1alpha1"}

// kinds is added to by the file of each kind.
var kinds []runtime.Object

// AddToScheme registers the types.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, kinds...)
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
