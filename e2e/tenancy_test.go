//go:build e2e

package e2e

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"
)

const (
	red, blue = "muster-e2e-red", "muster-e2e-blue"

	tenantNamespace = `---
{apiVersion: v1, kind: Namespace, metadata: {name: %[1]s, labels: {musterdns.io/tenant: %[1]s}}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: app, namespace: %[1]s}}
---
{apiVersion: v1, kind: Service, metadata: {name: db, namespace: %[1]s}, spec: {ports: [{port: 80}]}}
`
	tenantPod = `---
apiVersion: v1
kind: Pod
metadata: {name: app, namespace: %[1]s}
spec:
  nodeName: %[3]s
  serviceAccountName: app
  terminationGracePeriodSeconds: 1
  containers: [{name: app, image: %[2]q, imagePullPolicy: IfNotPresent, command: [sleep, inf]}]
`
	tenantPolicies = `---
apiVersion: musterdns.io/v1alpha1
kind: ClusterDNSPolicy
metadata: {name: muster-e2e}
spec:
  allowedServers: [{cidr: %[2]s/32, ports: [5353]}]
---
apiVersion: musterdns.io/v1alpha1
kind: DNSPolicy
metadata: {name: default, namespace: %[1]s}
spec:
  stubDomains: [{domain: corp.test, servers: ["%[2]s:5353"]}]
  aliases: [{name: db.example.test, service: db}]
  client:
    options: [{name: ndots, value: "2"}]
`
)

// podRangePatch gives the replicas a range around a pod that runs, since the network plugin may ignore a node's.
func podRangePatch() string {
	return fmt.Sprintf(`- target: {kind: Deployment, name: muster}
  patch: '[{"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": "--pod-cidr=%s"}]'
`, netip.PrefixFrom(netip.MustParseAddr(webPodIP), 16).Masked())
}

func TestTenancy(t *testing.T) {
	apply := func(manifest string, args ...string) string {
		t.Helper()
		out, err := kubectl(manifest, append([]string{"apply", "-f", "-"}, args...)...)
		must(t, err)
		return out
	}
	in := func(tenant, want string, command ...string) error {
		out, err := kubectl("", append([]string{"-n", tenant, "exec", "app", "--"}, command...)...)
		if err == nil && !slices.Contains(strings.Fields(out), want) {
			err = fmt.Errorf("%s in %s: got %q, want %q", command, tenant, out, want)
		}
		return err
	}
	install(t, render(t, `resources: [deploy/crds, deploy/base]
components: [deploy/components/tenancy, deploy/components/policy, deploy/components/client-settings]
patches:
`+podRangePatch()), "muster")
	system(t, "wait", "--for=condition=Established", "crd/dnspolicies.musterdns.io", "crd/clusterdnspolicies.musterdns.io", timeoutFlag)
	t.Cleanup(func() { system(t, "delete", "namespace", red, blue, "--ignore-not-found", timeoutFlag) })
	apply(fmt.Sprintf(tenantNamespace, red) + fmt.Sprintf(tenantNamespace, blue) + fmt.Sprintf(tenantPolicies, red, upstreamIP))

	// The API server takes a moment to begin using a new admission policy.
	redPod := fmt.Sprintf(tenantPod, red, toolsImage, clientNode)
	eventually(t, func() error {
		if pod := apply(redPod, "--dry-run=server", "-o", "jsonpath={.spec.dnsConfig}"); !strings.Contains(pod, "ndots") {
			return fmt.Errorf("a new pod gets the dnsConfig %q", pod)
		}
		return nil
	})
	apply(redPod + fmt.Sprintf(tenantPod, blue, toolsImage, cmp.Or(otherNode, clientNode)))
	dbIP := map[string]string{}
	for _, tenant := range []string{red, blue} {
		system(t, "-n", tenant, "wait", "--for=condition=Ready", "pod/app", timeoutFlag)
		dbIP[tenant] = system(t, "-n", tenant, "get", "service/db", "-o", "jsonpath={.spec.clusterIP}")
	}

	t.Run("ndots", func(t *testing.T) {
		must(t, in(red, "ndots:2", "cat", "/etc/resolv.conf"))
		must(t, in(red, clusterDNS, "cat", "/etc/resolv.conf"))
		must(t, in(blue, "ndots:5", "cat", "/etc/resolv.conf"))
	})

	t.Run("tenants", func(t *testing.T) {
		for own, other := range map[string]string{red: blue, blue: red} {
			eventually(t, func() error { return in(own, dbIP[own], "getent", "ahostsv4", "db") })
			must(t, in(own, webIP, "getent", "ahostsv4", "web."+namespace))
			must(t, in(own, "db."+own+".svc.cluster.local", "getent", "hosts", dbIP[own]))
			must(t, in(own, "NXDOMAIN", "podtool", "ask", clusterDNS+":53", "db."+other+".svc.cluster.local"))
			reverse, err := dns.ReverseAddr(dbIP[other])
			must(t, err)
			must(t, in(own, "NXDOMAIN", "podtool", "ask", clusterDNS+":53", reverse))
			// The tests' own namespace belongs to no tenant, and sees all.
			must(t, resolves("db."+own, dbIP[own]))
		}
	})

	t.Run("stub domain", func(t *testing.T) {
		// One name at each replica, so that a shared cache would show.
		name := unique() + ".corp.test"
		for _, replica := range replicas(t) {
			server := replica.Status.PodIP + ":53"
			eventually(t, func() error { return in(red, fromStub, "podtool", "ask", server, name) })
			must(t, in(blue, fromUpstream, "podtool", "ask", server, name))
			must(t, in(red, fromStub, "podtool", "ask", server, name))
		}
		must(t, in(red, fromStub, "getent", "ahostsv4", name))
		must(t, in(red, dbIP[red], "getent", "ahostsv4", "db.example.test"))
		must(t, in(blue, fromUpstream, "getent", "ahostsv4", "db.example.test"))
	})

	t.Run("explain", func(t *testing.T) {
		out := system(t, "exec", replicas(t)[0].Name, "--", "/muster", "explain", "db.corp.test", "A", "--from", red+"/app")
		if !strings.Contains(out, "DNSPolicy "+red+"/default spec.stubDomains[0]") || !strings.Contains(out, fromStub) {
			t.Errorf("explain says:\n%s", out)
		}
	})
}
