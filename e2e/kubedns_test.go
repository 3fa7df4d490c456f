//go:build e2e

package e2e

import (
	"strings"
	"testing"
)

// beyondRole are the checks that need what kube-dns's role may not read.
const beyondRole = `^(e2e/06-several-slices|hijack/forged-label/.*|hijack/beside-selector/.*` + // objects that are only EndpointSlices
	`|extras/zone/namespaces|extras/pod-name/.*)$` // whether a Namespace exists

// TestKubeDNS moves a cluster from kube-dns to Muster in two steps, under kube-dns's own role.
func TestKubeDNS(t *testing.T) {
	install(t, testdata("kube-dns.yaml"), "kube-dns")
	if may, _ := kubectl("", "auth", "can-i", "list", "endpointslices", "--as=system:serviceaccount:kube-system:kube-dns"); may != "no" {
		t.Fatalf("may kube-dns list EndpointSlices? %q", may)
	}
	podName := strings.ReplaceAll(webPodIP, ".", "-") + "." + namespace + ".pod"
	setStubDomain := func(t *testing.T) func(string) {
		return func(stub string) { setConfig(t, "kube-dns", "stubDomains", `{"corp.test": ["`+stub+`"]}`) }
	}

	t.Run("one image changed", func(t *testing.T) {
		pods := replicas(t)
		checkServesPods(t)
		must(t, resolves(podName, webPodIP))
		checkHTTP(t, pods, "10054/healthcheck/kubedns", `"IsOk":true`)
		checkHTTP(t, pods, "10054/healthcheck/dnsmasq", `"IsOk":true`)
		checkHTTP(t, pods, "10055/metrics", "coredns_dns_requests_total")
		// Past dnsmasq, whose cache and wire format are not Muster's to answer for.
		checkConformance(t, addresses(pods, "10053"), "--skip", beyondRole)
		checkStubDomain(t, addresses(pods, "10053"), setStubDomain(t))
		// dnsmasq's stub domains are its nanny's job, but Muster needs them for ExternalNames.
		_, err := kubectl("", "-n", namespace, "create", "service", "externalname", "corp", "--external-name", "www.corp.test")
		must(t, err)
		eventually(t, func() error { return resolves("corp", fromStub) })
		checkUndisturbed(t, pods)
	})

	t.Run("all three replaced", func(t *testing.T) {
		system(t, "patch", "configmap/kube-dns", "--patch", `{"data": null}`)
		_, err := kubectl(adapt(t, system(t, "kustomize", "../deploy/kube-dns")), "replace", "-f", "-")
		must(t, err)
		system(t, "rollout", "status", "deployment/kube-dns", timeoutFlag)
		// The stand-ins would wait out the grace period.
		system(t, "delete", "pods", dnsLabel+",app.kubernetes.io/name!=muster", "--now", timeoutFlag)
		pods := replicas(t)
		checkServesPods(t)
		must(t, resolves(podName, webPodIP))
		checkHTTP(t, pods, "10054/healthcheck/kubedns", `"IsOk":true`)
		checkHTTP(t, pods, "10054/healthcheck/dnsmasq", `"IsOk":true`)
		checkHTTP(t, pods, "10054/healthz", "OK")
		checkConformance(t, append(addresses(pods, "53"), clusterDNS+":53"), "--skip", beyondRole)
		checkHTTP(t, pods, "10054/metrics", "coredns_dns_requests_total")
		checkHTTP(t, pods, "10055/metrics", "coredns_dns_requests_total")
		checkStubDomain(t, addresses(pods, "53"), setStubDomain(t))
		must(t, resolves(unique()+".corp.test", fromStub))
		checkUndisturbed(t, pods)
		checkRollingRestart(t, "kube-dns")
	})
}
