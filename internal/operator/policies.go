package operator

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"musterdns.io/muster/api/v1alpha1"
	"musterdns.io/muster/internal/policy"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/zone"
)

// policyReporter writes the status of every policy. It has one key, since policies bear on each other.
type policyReporter struct {
	client client.Client
	// cache has the ClusterDNS, and the Namespaces that allow Replace.
	cache client.Reader
	// namespaced and cluster have a [brief] of each policy.
	namespaced, cluster toolscache.SharedIndexInformer
	targets             *targets
	recorder            events.EventRecorder
	// poll is for the admission policy of spec.client, whose kind may not be served, and so is not watched, and for what hosts need.
	poll time.Duration
	// specs has the texts that briefs lack, of those policies that are within the servers' limits.
	specs map[edition]string
	// compiled spares the work on namespaces that no change affects.
	compiled *policy.Set
	hosts    hostsCheck
}

func (r *policyReporter) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	if !toolscache.WaitForCacheSync(ctx.Done(), r.namespaced.HasSynced, r.cluster.HasSynced, r.targets.services.HasSynced, r.targets.namespaces.HasSynced) {
		return reconcile.Result{}, nil
	}
	r.targets.asked.Clear()
	briefs := map[client.ObjectKey]*brief{}
	var all []policy.Dated
	var withClient []*brief
	for _, object := range slices.Concat(r.namespaced.GetStore().List(), r.cluster.GetStore().List()) {
		b := object.(*brief)
		briefs[client.ObjectKeyFromObject(b)], all = b, append(all, b.dated)
		if b.hasClient {
			withClient = append(withClient, b)
		}
	}
	if len(all) == 0 {
		r.specs, r.compiled = nil, nil
		return reconcile.Result{}, nil
	}
	options, err := r.options(ctx)
	if err != nil {
		return retry(ctx, err)
	}
	options.Labels = r.targets.labels
	held, refused := policy.Admit(all)
	policy.Fit(held)
	changing, err := r.complete(ctx, held, briefs)
	if err != nil {
		return retry(ctx, err)
	}
	r.compiled = policy.Compile(policy.Undated(held), options, r.compiled)
	unread, err := r.unreadHosts(ctx) // a failure holds up no status, and is returned below
	problems := map[client.ObjectKey][]policy.Problem{}
	for _, p := range slices.Concat(refused, r.compiled.WithHosts(zone.IngressHosts{Unread: unread}).Problems(), r.compiled.Ineffective(r.targets.finds), r.clientProblems(ctx, withClient)) {
		key := client.ObjectKey{Namespace: p.Namespace, Name: p.Name}
		problems[key] = append(problems[key], p)
	}
	for key, b := range briefs {
		// The change will start another pass. The cluster's policies bear on every namespace.
		if !changing[key.Namespace] && !changing[""] {
			err = errors.Join(err, r.writeStatus(ctx, b, problems[key]))
		}
	}
	if err != nil {
		return retry(ctx, err)
	}
	if len(withClient) > 0 || unread != nil {
		return reconcile.Result{RequeueAfter: r.poll}, nil
	}
	return reconcile.Result{RequeueAfter: resyncPeriod}, nil // ServiceCIDRs are not watched.
}

// clientProblems returns one for each of these policies, unless their spec.client is known to be applied.
func (r *policyReporter) clientProblems(ctx context.Context, all []*brief) (problems []policy.Problem) {
	if len(all) == 0 {
		return nil
	}
	message := "it needs the MutatingAdmissionPolicy " + clientSettings + " and its binding: an administrator installs them with the component client-settings"
	if admits, err := admitsClientSettings(ctx, r.client); admits {
		return nil
	} else if err != nil {
		message = fmt.Sprintf("the MutatingAdmissionPolicy %s cannot be read: %v", clientSettings, err)
	}
	for _, b := range all {
		origin := policy.Origin{Namespace: b.Namespace, Name: b.Name, Field: "spec.client"}
		problems = append(problems, policy.Problem{Origin: origin, Reason: "NoAdmissionPolicy", Message: message})
	}
	return problems
}

// complete gives the policies the texts that they lack, and forgets all others. It
// returns the namespaces in which it could not, since a policy is no longer as its brief says.
func (r *policyReporter) complete(ctx context.Context, held []policy.Dated, briefs map[client.ObjectKey]*brief) (changing map[string]bool, err error) {
	changing, specs := map[string]bool{}, map[edition]string{}
	for i := range held {
		p := &held[i]
		if p.Spec != "" {
			continue
		}
		b := briefs[client.ObjectKey{Namespace: p.Namespace, Name: p.Name}]
		if p.Spec = r.specs[b.edition()]; p.Spec == "" {
			if p.Spec, err = readSpec(ctx, r.client, b); err != nil {
				return nil, err
			}
		}
		if specs[b.edition()] = p.Spec; p.Spec == "" {
			p.Spec, changing[p.Namespace] = "{}", true
		}
	}
	r.specs = specs
	return changing, nil
}

// options returns what the servers compile policies against.
func (r *policyReporter) options(ctx context.Context) (options policy.Options, err error) {
	var installs v1alpha1.ClusterDNSList
	if err := r.cache.List(ctx, &installs); err != nil {
		return options, err
	}
	var serviceCIDRs networkingv1.ServiceCIDRList
	if err := r.client.List(ctx, &serviceCIDRs); err != nil && !notServed(err) {
		return options, err
	}
	domains, ranges := []string{defaultDomain}, []string(nil)
	if all := byAge(installs.Items); len(all) > 0 && len(all[0].Status.Domains) > 0 {
		domains, ranges = all[0].Status.Domains, all[0].Spec.Tenancy.PodCIDRs
	}
	for _, s := range serviceCIDRs.Items {
		ranges = append(ranges, s.Spec.CIDRs...)
	}
	// What does not parse is refused in the ClusterDNS's own status.
	for _, text := range domains {
		if name, err := wire.ParseName(text); err == nil {
			options.Domains = append(options.Domains, name)
		}
	}
	for _, text := range ranges {
		if prefix, err := netip.ParsePrefix(text); err == nil {
			options.Ranges = append(options.Ranges, prefix.Masked())
		}
	}
	return options, nil
}

func (r *policyReporter) writeStatus(ctx context.Context, b *brief, problems []policy.Problem) error {
	if b.replaces {
		if err := r.cache.Get(ctx, client.ObjectKey{Name: b.Namespace}, namespaceMetadata()); client.IgnoreNotFound(err) != nil {
			return err
		} else if err != nil {
			problems = slices.Insert(problems, 0, policy.ReplaceNotAllowed(b.Namespace, b.Name))
		}
	}
	var verdict report
	if len(problems) > 0 {
		var texts []string
		for _, p := range problems {
			texts = append(texts, p.String())
		}
		verdict.bad(v1alpha1.PolicyAccepted, problems[0].Reason, "Not in force: %s", strings.Join(texts, "; "))
	}
	verdict.good(v1alpha1.PolicyAccepted, "Accepted", "Every rule is in force.")
	status := *b.status.DeepCopy()
	news := verdict.update(&status.Conditions, b.Generation)
	if equality.Semantic.DeepEqual(status, b.status) {
		return nil
	}
	object := b.object(status)
	if err := r.client.Status().Patch(ctx, object, client.MergeFromWithOptions(b.object(b.status), client.MergeFromWithOptimisticLock{})); err != nil {
		return client.IgnoreNotFound(err)
	}
	if len(b.status.Conditions) > 0 || len(problems) > 0 { // A good policy that is new is no news.
		recordEvents(r.recorder, object, news)
	}
	return nil
}

func namespaceMetadata() *metav1.PartialObjectMetadata {
	object := new(metav1.PartialObjectMetadata)
	object.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Namespace"))
	return object
}
