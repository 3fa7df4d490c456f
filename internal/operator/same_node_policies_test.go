package operator

import (
	"context"
	"strings"
	"testing"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"musterdns.io/muster/internal/netpol"
)

const (
	byReplicas = nameLabel + ": muster"
	byAgents   = nameLabel + ": muster-node"
	byBoth     = "k8s-app: kube-dns"
	fromShop   = "{from: [{namespaceSelector: {matchLabels: {team: shop}}}], " + bothPorts + "}"
)

func ingressPolicy(name, selector, rules string) string {
	return strings.NewReplacer("Egress", "Ingress", "egress", "ingress").Replace(egressPolicy(namespace, name, selector, rules))
}

func toPods(selector string) string { return strings.Replace(usualRule, byBoth, selector, 1) }

func TestWhichPoliciesTreatAgentsDifferently(t *testing.T) {
	const toUpstream = "{to: [{ipBlock: {cidr: 192.0.2.1/32}}], " + bothPorts + "}"
	client := func(name, rules string) string { return egressPolicy("shop", name, "app: web", rules) }
	own := func(name, selector, rules string) string { return egressPolicy(namespace, name, selector, rules) }
	denyIn, denyOut := ingressPolicy("deny", "", ""), own("deny", "", "")
	for name, test := range map[string]struct {
		policies []string
		want     string
	}{
		"client, to both":           {[]string{client("a", usualRule)}, ""},
		"client, to replicas":       {[]string{client("a", toPods(byReplicas))}, "shop/a"},
		"client, to agents":         {[]string{client("a", toPods(byAgents))}, "shop/a"},
		"client, to each":           {[]string{client("a", toPods(byReplicas)), client("b", toPods(byAgents))}, ""},
		"client, another port":      {[]string{client("a", strings.ReplaceAll(toPods(byReplicas), "53", "9155"))}, ""},
		"client, in kube-system":    {[]string{own("a", "app: web", toPods(byReplicas))}, "kube-system/a"},
		"ingress to both":           {[]string{denyIn, ingressPolicy("a", byBoth, fromShop)}, ""},
		"only replicas are open":    {[]string{denyIn, ingressPolicy("a", byReplicas, "{"+bothPorts+"}")}, "kube-system/a"},
		"only replicas are closed":  {[]string{ingressPolicy("a", byReplicas, fromShop)}, "kube-system/a"},
		"only agents are closed":    {[]string{ingressPolicy("a", byAgents, "")}, "kube-system/a"},
		"replicas are open to all":  {[]string{ingressPolicy("a", byReplicas, "{"+bothPorts+"}")}, ""},
		"replicas lack TCP":         {[]string{ingressPolicy("a", byReplicas, "{ports: [{port: 53, protocol: UDP}]}")}, "kube-system/a"},
		"ingress to each":           {[]string{ingressPolicy("a", byReplicas, fromShop), ingressPolicy("b", byAgents, fromShop)}, ""},
		"ingress to another port":   {[]string{ingressPolicy("a", byBoth, fromShop), ingressPolicy("b", byReplicas, "{ports: [{port: 9156}]}")}, ""},
		"ingress elsewhere":         {[]string{strings.Replace(ingressPolicy("a", byReplicas, ""), namespace, "shop", 1)}, ""},
		"only replicas may forward": {[]string{denyOut, own("a", byReplicas, toUpstream)}, "kube-system/a"},
		"agents may ask replicas": {[]string{
			denyOut, own("a", byBoth, toUpstream), own("b", byAgents, toPods(byReplicas)),
			ingressPolicy("c", byBoth, fromShop), ingressPolicy("d", byReplicas, "{from: [{podSelector: {matchLabels: {"+byAgents+"}}}]}"),
		}, ""},
	} {
		audit := newSameNodeAudit(
			netpol.Peer{Namespace: namespace, NamespaceLabels: labels.Set{"kubernetes.io/metadata.name": namespace}, PodLabels: labels.Set{dnsLabel: serviceName, nameLabel: serverName}},
			labels.Set{dnsLabel: serviceName, nameLabel: agentName})
		for _, text := range test.policies {
			var policy networkingv1.NetworkPolicy
			must(t, yaml.UnmarshalStrict([]byte(text), &policy))
			audit.add(&policy)
		}
		if got := strings.Join(audit.end(), " "); got != test.want {
			t.Errorf("%s: it names %q, want %q", name, got, test.want)
		}
	}
}

func TestAgentsStayOutWhilePoliciesDiffer(t *testing.T) {
	reset(t)
	t.Cleanup(func() {
		for _, in := range []string{"default", namespace} {
			must(t, admin.DeleteAllOf(context.Background(), &networkingv1.NetworkPolicy{}, client.InNamespace(in)))
		}
	})
	create(t, ingressPolicy("dns", byReplicas, fromShop))
	o := start(t)
	install(t, "{"+sameNode+"}")
	await(t, "LocalTraffic", "PolicyMismatch", "kube-system/dns")
	checkEndpoints(t, false, "")
	o.checkIdle()

	create(t, ingressPolicy("agents", byAgents, fromShop))
	await(t, "LocalTraffic", "Starting")
	checkEndpoints(t, true, "PreferSameNode")

	// A later policy takes them out again.
	create(t, egressPolicy("default", "web", "app: web", toPods(byReplicas)))
	await(t, "LocalTraffic", "PolicyMismatch", "default/web")
	checkEndpoints(t, false, "")
}
