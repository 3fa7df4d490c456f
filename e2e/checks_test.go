//go:build e2e

package e2e

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"musterdns.io/muster/conformance"
)

// unique returns a label that no cache has seen.
func unique() string { return "x" + strings.ToLower(rand.Text()[:10]) }

// prints runs a command in the client pod, and expects a word in its output.
func prints(want string, command ...string) error {
	out, err := inClient(command...)
	if err == nil && !slices.Contains(strings.Fields(out), want) {
		err = fmt.Errorf("%s: got %q, want %q", strings.Join(command, " "), out, want)
	}
	return err
}

func checkHas(t *testing.T, out, word string) {
	t.Helper()
	if !slices.Contains(strings.Fields(out), word) {
		t.Errorf("got %q, want %q", out, word)
	}
}

// resolves asks as an application does: through glibc, the kubelet's resolv.conf and kube-proxy.
func resolves(name, want string) error { return prints(want, "getent", "ahostsv4", name) }

// checkServesPods covers each kind of name that a pod relies on.
func checkServesPods(t *testing.T) {
	t.Helper()
	// kube-proxy follows readiness a moment later.
	eventually(t, func() error { return resolves("web", webIP) })
	must(t, resolves("web."+namespace, webIP))
	must(t, resolves("web-0.webs", webPodIP))
	must(t, resolves(unique()+".outside.test", fromUpstream))
	must(t, prints("web."+namespace+".svc.cluster.local", "getent", "hosts", webIP))
	must(t, prints("web-0.webs."+namespace+".svc.cluster.local", "getent", "hosts", webPodIP))
	must(t, prints("web-0", "wget", "-qO-", "http://web/hostname"))
	must(t, prints("NXDOMAIN", "podtool", "ask", clusterDNS+":53", "missing."+namespace+".svc.cluster.local"))
}

// checkHTTP expects every replica to give a page, such as "9153/metrics", that holds some text.
func checkHTTP(t *testing.T, pods []corev1.Pod, page, text string) {
	t.Helper()
	for _, pod := range pods {
		out, err := inClient("wget", "-qO-", "http://"+pod.Status.PodIP+":"+page)
		if err != nil || !strings.Contains(out, text) {
			t.Errorf("%s of %s lacks %q: %v\n%.500s", page, pod.Name, text, err, out)
		}
	}
}

func addresses(pods []corev1.Pod, port string) (all []string) {
	for _, pod := range pods {
		all = append(all, net.JoinHostPort(pod.Status.PodIP, port))
	}
	return all
}

// checkStubDomain expects every server to send corp.test to the upstream, and after the change to the stub.
func checkStubDomain(t *testing.T, servers []string, change func(stub string)) {
	t.Helper()
	for _, server := range servers {
		must(t, prints(fromUpstream, "podtool", "ask", server, unique()+".corp.test"))
	}
	change(upstreamIP + ":5353")
	for _, server := range servers {
		eventually(t, func() error { return prints(fromStub, "podtool", "ask", server, unique()+".corp.test") })
		must(t, prints(fromUpstream, "podtool", "ask", server, unique()+".outside.test"))
	}
}

// checkConformance runs the suite in the client pod, and logs what the suite itself skips.
func checkConformance(t *testing.T, servers []string, flags ...string) {
	t.Helper()
	file := "/" + unique() + ".json"
	_, err := inClient(append([]string{
		"muster-conformance", "--server", strings.Join(servers, ","), "--image", toolsImage, "--timeout", "90s", "--quiet", "--json", file,
	}, flags...)...)
	must(t, err)
	text, err := inClient("cat", file)
	must(t, err)
	var report conformance.Report
	must(t, json.Unmarshal([]byte(text), &report))
	passed, skipped := 0, map[string][]string{}
	for _, result := range report.Results {
		if result.Verdict == conformance.Pass {
			passed++
		} else {
			skipped[result.Reason] = append(skipped[result.Reason], result.ID)
		}
	}
	// Without these two, the suite would pass by skipping everything about real pods.
	if !report.Cluster.Kubelet || !report.Cluster.SliceController {
		t.Errorf("the suite took the cluster for: %s", report.Cluster)
	}
	t.Logf("conformance: %d of %d checks passed in %.0f s", passed, len(report.Results), report.Seconds)
	for reason, ids := range skipped {
		t.Logf("skipped, because %s: %s", reason, strings.Join(ids, " "))
	}
}
