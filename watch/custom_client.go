package watch

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"

	"musterdns.io/muster/watch/convert"
)

type customList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []convert.CustomObject `json:"items"`
}

func (l *customList) DeepCopyObject() runtime.Object {
	clone := &customList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for i := range l.Items {
		clone.Items = append(clone.Items, *l.Items[i].DeepCopyObject().(*convert.CustomObject))
	}
	return clone
}

// customClient shares another client's connection. Custom resources come only as JSON.
func customClient(other *rest.RESTClient, version schema.GroupVersion, kinds ...string) (*rest.RESTClient, error) {
	scheme := runtime.NewScheme()
	for _, kind := range kinds {
		scheme.AddKnownTypeWithName(version.WithKind(kind), &convert.CustomObject{})
		scheme.AddKnownTypeWithName(version.WithKind(kind+"List"), &customList{})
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
