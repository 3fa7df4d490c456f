package synth

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"musterdns.io/muster/perf/load"
	"musterdns.io/muster/perf/stub"
)

const (
	// ListedNamespaces is how many namespaces have an allow-list of their own.
	ListedNamespaces = 1000
	// namesPerList are of outside hosts.
	namesPerList = 10
)

func listedNamespace(i int) string { return fmt.Sprint("sandbox-", i) }

// ListedClient returns the address of the Pod in one of those namespaces.
func ListedClient(i int) netip.Addr {
	return netip.AddrFrom4([4]byte{127, 127, byte(i >> 8), byte(i)})
}

// LoadListedPods adds those namespaces to a stub, each with one Pod.
func LoadListedPods(api *stub.Server) error {
	for i := range ListedNamespaces {
		ip := ListedClient(i).String()
		ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: listedNamespace(i), Labels: map[string]string{"trust": "none"}}}
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: "job", Namespace: ns.Name},
			Status:     corev1.PodStatus{Phase: corev1.PodRunning, PodIP: ip, PodIPs: []corev1.PodIP{{IP: ip}}},
		}
		if err := api.Load(stored(ns)); err != nil {
			return err
		}
		if err := api.Load(stored(pod)); err != nil {
			return err
		}
	}
	return nil
}

// listedHost returns the nth of the outside hosts on a namespace's list.
func listedHost(outside []load.Query, namespace, n int) load.Query {
	return outside[(namespace*namesPerList+n)%len(outside)]
}

// LoadLists gives each of those namespaces a list of some outside hosts and some more domains, and selects them all with
// one of the cluster, which has the hosts' domains.
func LoadLists(api *stub.Server, outside []load.Query, more ...string) error {
	object := func(kind, namespace string, spec map[string]any) *unstructured.Unstructured {
		o := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "musterdns.io/v1alpha1", "kind": kind, "spec": spec}}
		o.SetNamespace(namespace)
		o.SetName("allowed")
		return o
	}
	var common []any // as an unstructured object has them
	for _, domain := range more {
		common = append(common, domain)
	}
	all := slices.Clone(common)
	for _, q := range outside {
		if _, domain, _ := strings.Cut(strings.TrimSuffix(q.Name, "."), "."); !slices.Contains(all, any(domain)) {
			all = append(all, domain)
		}
	}
	selector := map[string]any{"matchLabels": map[string]any{"trust": "none"}}
	if err := api.Load(object("ClusterDNSPolicy", "", map[string]any{"namespaceSelector": selector, "allowed": all})); err != nil {
		return err
	}
	for i := range ListedNamespaces {
		own := slices.Clone(common)
		for n := range namesPerList {
			own = append(own, strings.TrimSuffix(listedHost(outside, i, n).Name, "."))
		}
		if err := api.Load(object("DNSPolicy", listedNamespace(i), map[string]any{"allowed": own})); err != nil {
			return err
		}
	}
	return nil
}

// ListedQueries returns queries from Pods chosen at random, each for a host on its list. The first ask for each host once, which fills a cache.
func ListedQueries(outside []load.Query, count int) (queries []load.Query) {
	r := rand.New(rand.NewPCG(7, 7))
	for i := range count {
		namespace, n := r.IntN(ListedNamespaces), r.IntN(namesPerList)
		if i < len(outside) {
			namespace, n = i/namesPerList%ListedNamespaces, i%namesPerList
		}
		q := listedHost(outside, namespace, n)
		q.From = ListedClient(namespace)
		queries = append(queries, q)
	}
	return queries
}

// UnlistedQueries returns a query from each Pod for a host that only the cluster's list has, which exists and is refused.
func UnlistedQueries(outside []load.Query) (queries []load.Query) {
	for namespace := range ListedNamespaces {
		n := len(outside) / 2
		for len(listedHost(outside, namespace, n).Answers) == 0 {
			n++
		}
		q := listedHost(outside, namespace, n).Denied()
		q.From = ListedClient(namespace)
		queries = append(queries, q)
	}
	return queries
}
