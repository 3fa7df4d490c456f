package operator

import (
	"context"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"musterdns.io/muster/api/v1alpha1"
	"musterdns.io/muster/internal/policy"
	"musterdns.io/muster/zone"
)

const (
	// maxBriefSpec is the longest spec that a brief holds. Most are shorter, and so cost no request of their own.
	maxBriefSpec = 512
	// policyPage is small, since a policy can be as large as etcd allows.
	policyPage = 8
)

// brief is what is kept of every policy of either kind, whether it counts or not. Tenants write
// policies, so nothing in it grows with what they write. It is immutable.
type brief struct {
	metav1.TypeMeta
	metav1.ObjectMeta
	// dated has the weight of any spec, but the text only of a short one.
	dated policy.Dated
	// hasClient is set with spec.client, and replaces if its mode is Replace.
	hasClient, replaces bool
	status              v1alpha1.PolicyStatus
}

func (b *brief) DeepCopyObject() runtime.Object {
	clone := *b
	return &clone
}

// wholeBrief returns a brief that has the text of a long spec too.
func wholeBrief(object client.Object) *brief {
	b := &brief{ObjectMeta: metav1.ObjectMeta{
		Namespace: object.GetNamespace(), Name: object.GetName(), UID: object.GetUID(),
		ResourceVersion: object.GetResourceVersion(), Generation: object.GetGeneration(),
	}}
	var spec []byte // Strings and numbers cannot fail to be marshalled.
	switch p := object.(type) {
	case *v1alpha1.DNSPolicy:
		spec, _ = json.Marshal(p.Spec)
		b.status, b.hasClient = p.Status, p.Spec.Client != nil
		b.replaces = b.hasClient && p.Spec.Client.Mode == v1alpha1.ClientReplace
	case *v1alpha1.ClusterDNSPolicy:
		spec, _ = json.Marshal(p.Spec)
		b.status = p.Status
	}
	b.dated = policy.NewDated(zone.Policy{Namespace: b.Namespace, Name: b.Name, Spec: string(spec)}, object.GetCreationTimestamp().Unix())
	return b
}

func shrinkPolicy(object client.Object) *brief {
	b := wholeBrief(object)
	if len(b.dated.Spec) > maxBriefSpec {
		b.dated.Spec = ""
	}
	return b
}

// object returns the policy without its spec, and with this status.
func (b *brief) object(status v1alpha1.PolicyStatus) client.Object {
	if b.Namespace == "" {
		return &v1alpha1.ClusterDNSPolicy{ObjectMeta: b.ObjectMeta, Status: status}
	}
	return &v1alpha1.DNSPolicy{ObjectMeta: b.ObjectMeta, Status: status}
}

// edition names one spec of one object.
type edition struct {
	uid        types.UID
	generation int64
}

func (b *brief) edition() edition { return edition{b.UID, b.Generation} }

// readSpec returns the text that a brief lacks, or "" if the policy has since changed or gone.
func readSpec(ctx context.Context, c client.Reader, b *brief) (string, error) {
	object := b.object(v1alpha1.PolicyStatus{})
	if err := c.Get(ctx, client.ObjectKeyFromObject(b), object); err != nil {
		return "", client.IgnoreNotFound(err)
	}
	if now := wholeBrief(object); now.edition() == b.edition() {
		return now.dated.Spec, nil
	}
	return "", nil
}

// policyKind is the [resource] of one kind of policy.
type policyKind struct {
	client client.WithWatch
	empty  client.ObjectList
}

func (k policyKind) List(ctx context.Context, options metav1.ListOptions) (client.ObjectList, error) {
	list := k.empty.DeepCopyObject().(client.ObjectList)
	return list, k.client.List(ctx, list, client.Limit(options.Limit), client.Continue(options.Continue))
}

func (k policyKind) Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	return k.client.Watch(ctx, k.empty, &client.ListOptions{Raw: &options})
}

func newPolicyInformer(c client.WithWatch, example client.Object, empty client.ObjectList) (toolscache.SharedIndexInformer, error) {
	return newShrinkingInformer(policyKind{c, empty}, example, policyPage, shrinkPolicy)
}
