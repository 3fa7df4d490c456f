//go:build e2e

package e2e

import (
	"os/exec"
	"testing"
)

// TestImageSwap runs what the real kubeadm would install, with only the image changed.
func TestImageSwap(t *testing.T) {
	manifest, err := output(exec.Command("kubeadm", "init", "phase", "addon", "coredns",
		"--print-manifest", "--config", "testdata/kubeadm.yaml", "--kubeconfig", kubeconfig))
	must(t, err)
	install(t, manifest, "coredns")
	pods := replicas(t)

	checkServesPods(t)
	checkConformance(t, append(addresses(pods, "53"), clusterDNS+":53"))
	checkHTTP(t, pods, "8080/health", "OK")
	checkHTTP(t, pods, "9153/metrics", `coredns_dns_requests_total{family="1",proto="udp",server="dns://:53"`)
	checkStubDomain(t, addresses(pods, "53"), func(stub string) {
		corefile := system(t, "get", "configmap/coredns", "-o", "jsonpath={.data.Corefile}")
		setConfig(t, "coredns", "Corefile", corefile+"\ncorp.test:53 {\n    forward . "+stub+"\n}\n")
	})
	must(t, resolves(unique()+".corp.test", fromStub))
	pluginShows(t, "status", 0, `coredns-\S+ replica .* ready .*DNS is well`)
	pluginShows(t, "explain web --from "+namespace+"/client", 0, `a replica.*IN A `+webIP)
	pluginShows(t, "check", 0, `The Corefile loads`)
	pluginShows(t, "diff -o json", 0, `"corefile": [1-9].*"unexpected": 0|"unexpected": 0.*"corefile": [1-9]`)
	checkUndisturbed(t, pods)
}
