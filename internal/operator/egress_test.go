package operator

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"musterdns.io/muster/internal/netpol"
)

const (
	bothPorts   = "ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]"
	toReplicas  = "{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}, podSelector: {matchLabels: {k8s-app: kube-dns}}}"
	toLinkLocal = "{ipBlock: {cidr: 169.254.20.10/32}}"
	usualRule   = "{to: [" + toReplicas + "], " + bothPorts + "}"
)

func egressPolicy(namespace, name, selector, rules string) string {
	return fmt.Sprintf("---\n{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {namespace: %s, name: %s},"+
		" spec: {podSelector: {matchLabels: {%s}}, policyTypes: [Egress], egress: [%s]}}\n", namespace, name, selector, rules)
}

func TestWhichPoliciesCutOffLinkLocal(t *testing.T) {
	one := func(rules string) []string { return []string{egressPolicy("shop", "a", "app: web", rules)} }
	beside := func(namespace, selector string) []string {
		return append(one(usualRule), egressPolicy(namespace, "b", selector, "{to: ["+toLinkLocal+"]}"))
	}
	for name, test := range map[string]struct {
		policies []string
		cutOff   bool
	}{
		"the usual rule":          {one(usualRule), true},
		"with the address":        {one("{to: [" + toReplicas + ", " + toLinkLocal + "], " + bothPorts + "}"), false},
		"the address, UDP only":   {one(usualRule + ", {to: [" + toLinkLocal + "], ports: [{port: 53, protocol: UDP}]}"), true},
		"the address, other port": {one(usualRule + ", {to: [" + toLinkLocal + "], ports: [{port: 80}]}"), true},
		"no DNS before, either":   {one(""), false},
		"only HTTPS":              {one("{to: [{namespaceSelector: {}}], ports: [{port: 443}]}"), false},
		"only its own namespace":  {one("{to: [{podSelector: {}}]}"), false},
		"another network":         {one("{to: [{ipBlock: {cidr: 192.0.2.0/24}}]}"), false},
		"port 53 anywhere":        {one("{" + bothPorts + "}"), false},
		"every namespace":         {one("{to: [{namespaceSelector: {}}]}"), true},
		"a named port":            {one("{ports: [{port: dns, protocol: UDP}]}"), true},
		"a range of ports":        {one("{to: [" + toReplicas + "], ports: [{port: 1, endPort: 1024, protocol: UDP}]}"), true},
		"every address":           {one("{to: [{ipBlock: {cidr: 0.0.0.0/0}}]}"), false},
		"all but link-local":      {one("{to: [{ipBlock: {cidr: 0.0.0.0/0, except: [169.254.0.0/16]}}]}"), true},
		"ingress only":            {[]string{strings.Replace(one(usualRule)[0], "[Egress]", "[Ingress]", 1)}, false},
		"allowed to all pods":     {beside("shop", ""), false},
		"allowed to the same":     {beside("shop", "app: web"), false},
		"allowed to others":       {beside("shop", "app: db"), true},
		"allowed elsewhere":       {beside("store", ""), true},
	} {
		audit := egressAudit{replacement: netpol.Peer{Addresses: []netip.Addr{linkLocalAddress}}, original: netpol.Peer{
			Addresses: []netip.Addr{netip.MustParseAddr("10.244.0.5")},
			Namespace: namespace, NamespaceLabels: labels.Set{"kubernetes.io/metadata.name": namespace}, PodLabels: labels.Set{dnsLabel: "kube-dns"},
		}}
		for _, text := range test.policies {
			var policy networkingv1.NetworkPolicy
			must(t, yaml.UnmarshalStrict([]byte(text), &policy))
			audit.add(&policy)
		}
		if audit.endNamespace(); (audit.count > 0) != test.cutOff {
			t.Errorf("%s: it names %q", name, audit.named)
		}
	}
}

func TestLinkLocalWarnsOfNetworkPolicies(t *testing.T) {
	reset(t)
	t.Cleanup(func() {
		must(t, admin.DeleteAllOf(context.Background(), &networkingv1.NetworkPolicy{}, client.InNamespace("default")))
	})
	for i := range egressPage + 1 {
		create(t, egressPolicy("default", fmt.Sprintf("dns-%02d", i), fmt.Sprintf("app: a%d", i), usualRule))
	}
	start(t)
	install(t, "{nodeLocal: {variant: LinkLocal}}")
	checkArgs(t, agent(t), "--intercept="+linkLocalAddress.String())
	await(t, "EgressAllowed", "NetworkPolicy", "51 NetworkPolicies", "default/dns-04. ", "SameNode")

	// It is on the second page, and covers the first.
	create(t, egressPolicy("default", "link-local", "", "{to: ["+toLinkLocal+"], "+bothPorts+"}"))
	await(t, "EgressAllowed", "Allowed")
}
