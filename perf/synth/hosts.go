package synth

import (
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"musterdns.io/muster/perf/load"
	"musterdns.io/muster/perf/stub"
)

const (
	// IngressHosts is how many Ingresses there are, each with one host in HostsDomain.
	IngressHosts = 10_000
	// HostsDomain is the one that the policy gives their class.
	HostsDomain  = "apps.example.com"
	controllerIP = "10.111.255.250"
)

func ingressHost(i int) string { return fmt.Sprintf("application-%d.%s", i, HostsDomain) }

// LoadHosts spreads the Ingresses over the namespaces of [LoadListedPods], and adds their controller and the policy that asks for them.
func LoadHosts(api *stub.Server) error {
	class := "nginx"
	backend := networkingv1.IngressBackend{Service: &networkingv1.IngressServiceBackend{Name: "web", Port: networkingv1.ServiceBackendPort{Number: 80}}}
	paths := networkingv1.HTTPIngressRuleValue{Paths: []networkingv1.HTTPIngressPath{{Path: "/", PathType: new(networkingv1.PathTypePrefix), Backend: backend}}}
	for i := range IngressHosts {
		ingress := &networkingv1.Ingress{
			TypeMeta:   metav1.TypeMeta{APIVersion: "networking.k8s.io/v1", Kind: "Ingress"},
			ObjectMeta: metav1.ObjectMeta{Namespace: listedNamespace(i % ListedNamespaces), Name: fmt.Sprint("application-", i)},
			Spec: networkingv1.IngressSpec{
				IngressClassName: &class, TLS: []networkingv1.IngressTLS{{Hosts: []string{ingressHost(i)}, SecretName: "tls"}},
				Rules: []networkingv1.IngressRule{{Host: ingressHost(i), IngressRuleValue: networkingv1.IngressRuleValue{HTTP: &paths}}},
			},
		}
		if err := api.Load(stored(ingress)); err != nil {
			return err
		}
	}
	controller := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: listedNamespace(0), Name: "controller"}, Spec: corev1.ServiceSpec{ClusterIP: controllerIP}}
	entry := map[string]any{"className": class, "service": controller.Name, "serviceNamespace": controller.Namespace, "domains": []any{HostsDomain}}
	policy := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "musterdns.io/v1alpha1", "kind": "ClusterDNSPolicy", "metadata": map[string]any{"name": "hosts"}, "spec": map[string]any{"ingresses": []any{entry}},
	}}
	return errors.Join(api.Load(stored(controller)), api.Load(policy))
}

// HostQueries returns queries for hosts from Pods, both chosen at random.
func HostQueries(count int) (queries []load.Query) {
	r := rand.New(rand.NewPCG(8, 8))
	for range count {
		queries = append(queries, load.Query{
			Name: ingressHost(r.IntN(IngressHosts)) + ".", Type: dns.TypeA, Answers: []string{controllerIP}, From: ListedClient(r.IntN(ListedNamespaces)),
		})
	}
	return queries
}
