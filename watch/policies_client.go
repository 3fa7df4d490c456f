package watch

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"

	"musterdns.io/muster/api/v1alpha1"
	"musterdns.io/muster/watch/convert"
)

type policyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []convert.PolicyObject `json:"items"`
}

func (l *policyList) DeepCopyObject() runtime.Object {
	clone := &policyList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for i := range l.Items {
		clone.Items = append(clone.Items, *l.Items[i].DeepCopyObject().(*convert.PolicyObject))
	}
	return clone
}

// policyClient shares another client's connection. Custom resources come only as JSON.
func policyClient(other *rest.RESTClient) (*rest.RESTClient, error) {
	version, scheme := v1alpha1.GroupVersion, runtime.NewScheme()
	for _, kind := range []string{"DNSPolicy", "ClusterDNSPolicy"} {
		scheme.AddKnownTypeWithName(version.WithKind(kind), &convert.PolicyObject{})
		scheme.AddKnownTypeWithName(version.WithKind(kind+"List"), &policyList{})
	}
	metav1.AddToGroupVersion(scheme, version)
	return rest.RESTClientForConfigAndClient(&rest.Config{
		Host: other.Get().AbsPath("/").URL().String(), APIPath: "/apis",
		QPS: -1, RateLimiter: other.GetRateLimiter(), WarningHandler: rest.NoWarnings{},
		ContentConfig: rest.ContentConfig{
			GroupVersion: &version, ContentType: runtime.ContentTypeJSON,
			NegotiatedSerializer: serializer.NewCodecFactory(scheme).WithoutConversion(),
		},
	}, other.Client)
}
