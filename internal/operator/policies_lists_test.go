package operator

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"musterdns.io/muster/api/v1alpha1"
	"musterdns.io/muster/internal/test/testmuster"
)

func TestAStatusFollowsSelectorsAndAllowLists(t *testing.T) {
	reset(t)
	createNamespace(t, "lab")
	const objects = `
{apiVersion: musterdns.io/v1alpha1, kind: ClusterDNSPolicy, metadata: {name: lab},
 spec: {namespaceSelector: {matchLabels: {trust: none}}, allowed: [corp.test], allowedServers: [{cidr: 192.0.2.0/24}]}}
---
{apiVersion: musterdns.io/v1alpha1, kind: DNSPolicy, metadata: {name: stub, namespace: lab}, spec: {stubDomains: [{domain: corp.test, servers: [192.0.2.1]}]}}
---
{apiVersion: musterdns.io/v1alpha1, kind: DNSPolicy, metadata: {name: wide, namespace: lab}, spec: {allowed: [corp.test, more.test]}}
---
{apiVersion: musterdns.io/v1alpha1, kind: DNSPolicy, metadata: {name: empty, namespace: lab}, spec: {allowed: [], mode: Audit}}
---
{apiVersion: musterdns.io/v1alpha1, kind: DNSPolicy, metadata: {name: absent, namespace: lab}, spec: {mode: Audit}}
`
	create(t, objects)
	defer func() { must(t, cluster.Delete(t.Context(), []byte(objects))) }()
	start(t)
	for name, reason := range map[string]string{"stub": "ServerNotAllowed", "wide": "Accepted", "empty": "Accepted", "absent": "Invalid"} {
		awaitVerdict(t, blocking("lab", name, 0), reason)
	}
	merge(t, &corev1.Namespace{}, "lab", "{metadata: {labels: {trust: none}}}")
	awaitVerdict(t, blocking("lab", "stub", 0), "Accepted")
	awaitVerdict(t, blocking("lab", "wide", 0), "NotAllowed")

	merge(t, &v1alpha1.ClusterDNSPolicy{}, "lab", "{spec: {namespaceSelector: {matchLabels: {'no key': x}}}}")
	testmuster.Eventually(t, func() error {
		p := fetch[v1alpha1.ClusterDNSPolicy](t, "lab")
		return checkCondition(p.Status.Conditions, p.Generation, "Accepted", "Invalid", "spec.namespaceSelector.matchLabels")
	})
}
