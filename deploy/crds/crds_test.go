// Package crds checks the policies' CRDs and components against a real API server.
package crds

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"musterdns.io/muster/internal/test/testcluster"
	"musterdns.io/muster/internal/test/testmuster"
)

var cluster *testcluster.Cluster

func TestMain(m *testing.M) {
	var err error
	cluster, err = testcluster.Start(context.Background(), testcluster.Options{APIServerFlags: []string{
		"--feature-gates=MutatingAdmissionPolicy=true", "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
	}})
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	status := m.Run()
	cluster.Stop()
	os.Exit(status)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func kubectl(t *testing.T, args ...string) string {
	t.Helper()
	program, err := testcluster.Program(t.Context(), "kubectl")
	must(t, err)
	var stderr bytes.Buffer
	cmd := exec.Command(program, append([]string{"--kubeconfig", cluster.Kubeconfig, "--cache-dir", t.TempDir()}, args...)...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("kubectl %s: %v\n%s", args, err, &stderr)
	}
	return string(out)
}

func apply(t *testing.T, format string, args ...any) error {
	return cluster.Apply(t.Context(), fmt.Appendf(nil, format, args...))
}

const (
	own     = "{apiVersion: musterdns.io/v1alpha1, kind: DNSPolicy, metadata: {name: %s, namespace: %s}, spec: %s}"
	general = "{apiVersion: musterdns.io/v1alpha1, kind: ClusterDNSPolicy, metadata: {name: trial}, spec: %s}"
)

// list returns n entries, each with its number in place of #.
func list(n int, entry string) string {
	entries := make([]string, n)
	for i := range entries {
		entries[i] = strings.ReplaceAll(entry, "#", fmt.Sprint(i+1))
	}
	return "[" + strings.Join(entries, ", ") + "]"
}

func TestTheManualsExamplesApply(t *testing.T) {
	kubectl(t, "apply", "-k", ".")
	must(t, apply(t, "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}"))
	page, err := os.ReadFile("../../docs/guides/policies.md")
	must(t, err)
	for _, example := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(page, -1) {
		must(t, cluster.Apply(t.Context(), example[1]))
	}
	must(t, apply(t, `{apiVersion: musterdns.io/v1alpha1, kind: ClusterDNSPolicy, metadata: {name: shown}, spec: {upstreams: [10.20.0.53]},
		status: {conditions: [{type: Accepted, status: "False", reason: Conflict, message: why, lastTransitionTime: "2020-01-01T00:00:00Z"}]}}`))
	table := strings.Join(strings.Fields(kubectl(t, "get", "dnspol,cdnspol", "-A", "-o", "wide")), " ")
	for _, want := range []string{"ACCEPTED UPSTREAMS CLIENT MESSAGE AGE", "/default Replace", "/default Append", "/company", `/shown False ["10.20.0.53"] why`} {
		if !strings.Contains(table, want) {
			t.Errorf("%q is not in %s", want, table)
		}
	}
}

func TestValidation(t *testing.T) {
	kubectl(t, "apply", "-k", ".")
	check := func(err error, spec, want string) {
		t.Helper()
		if want == "" && err != nil || want != "" && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%.200s: got %.500v, want %q", spec, err, want)
		}
	}
	record := func(rrtype, values string) string {
		return "{records: [{name: a.test, type: " + rrtype + ", values: " + values + "}]}"
	}
	largest := fmt.Sprintf("{blocked: %s, records: %s, aliases: %s, stubDomains: %s}", list(4096, "n#.test"),
		list(256, "{name: r#.test, type: AAAA, values: "+list(32, `"fd00::#"`)+"}"), list(256, "{name: a#.test, service: s, serviceNamespace: ns}"),
		list(32, "{domain: d#.test, servers: "+list(4, `"[fd00::#]:5353"`)+"}"))
	for spec, want := range map[string]string{
		"{}":    "",
		largest: "",
		`{blocked: [A.Test., "*.b.test", _x.test]}`:                            "",
		`{upstreams: [10.0.0.1, "10.0.0.1:65535", "fd00::1", "[fd00::1]:53"]}`: "",

		"{allowed: [], mode: Audit}":                                       "",
		"{allowed: [a..test]}":                                             "should match",
		"{allowed: [], mode: Watch}":                                       "Unsupported",
		"{allowed: " + list(4097, "n#") + "}":                              "at most 4096",
		"{blocked: [a..test]}":                                             "should match",
		"{blocked: [a.*.test]}":                                            "should match",
		`{blocked: ["https://a.test"]}`:                                    "should match",
		"{blocks: [a.test]}":                                               "not declared",
		"{upstreams: [dns.test]}":                                          "must be an IP address",
		`{upstreams: ["10.0.0.1:0"]}`:                                      "must be an IP address",
		`{upstreams: ["10.0.0.1:65536"]}`:                                  "must be an IP address",
		`{upstreams: ["10.0.0.256:53"]}`:                                   "must be an IP address",
		`{upstreams: ["fe80::1%eth0"]}`:                                    "must be an IP address",
		"{stubDomains: [{domain: a.test}]}":                                "Required",
		"{aliases: [{name: a, service: a.b}]}":                             "should match",
		record("A", `["fd00::1"]`):                                         "IPv4",
		record("AAAA", "[10.0.0.1]"):                                       "IPv6",
		record("CNAME", "[b.test, c.test]"):                                "one value",
		record("NS", "[b.test]"):                                           "Unsupported",
		record("TXT", "[]"):                                                "at least 1",
		record("TXT", list(33, "v#")):                                      "at most 32",
		"{blocked: " + list(4097, "n#") + "}":                              "at most 4096",
		"{upstreams: " + list(5, "10.0.0.#") + "}":                         "at most 4",
		"{records: " + list(2, "{name: a, type: TXT, values: [v#]}") + "}": "duplicate",
	} {
		check(apply(t, own, "trial", "default", spec), spec, want)
		check(apply(t, general, spec), spec, want)
	}
	for spec, want := range map[string]string{
		`{allowedServers: [{cidr: 10.0.0.0/8}, {cidr: "fd00::53/128", ports: [5353]}]}`:                              "",
		"{allowedServers: [{cidr: 10.0.0.53/8}]}":                                                                    "no host bits",
		"{allowedServers: [{cidr: 10.0.0.53}]}":                                                                      "no host bits",
		"{allowedServers: [{cidr: 10.0.0.0/8, ports: [0]}]}":                                                         "greater than",
		"{aliases: [{name: a.test, service: web}]}":                                                                  "needs a serviceNamespace",
		"{namespaceSelector: {matchExpressions: [{key: a, operator: In, values: [b]}, {key: c, operator: Exists}]}}": "",
		"{namespaceSelector: {matchExpressions: [{key: a, operator: in, values: [b]}]}}":                             "an operator is",
		"{namespaceSelector: {matchExpressions: [{key: a, operator: NotIn}]}}":                                       "an operator is",
		"{client: {}}": "not declared",
	} {
		check(apply(t, general, spec), spec, want)
	}
	for spec, want := range map[string]string{
		"{allowedServers: [{cidr: 10.0.0.0/8}]}":                 "not declared",
		"{client: {mode: Replace}}":                              "needs a nameserver",
		"{client: {nameservers: [010.0.0.1]}}":                   "must be an IP address",
		`{client: {nameservers: ["::ffff:10.0.0.1"]}}`:           "must be an IP address",
		"{client: {nameservers: " + list(4, "10.0.0.#") + "}}":   "at most 3",
		"{client: {searches: [Upper.test]}}":                     "should match",
		"{client: {searches: " + searches(2049) + "}}":           "2048 characters",
		`{client: {options: [{name: ""}]}}`:                      "should match",
		`{client: {options: [{name: a, value: "1\nsearch x"}]}}`: "should match",
	} {
		check(apply(t, own, "default", "default", spec), spec, want)
	}
	check(apply(t, own, "other", "default", "{client: {}}"), "another name", "named default")
}

// searches returns a search list that is this long with its spaces, between 2,016 and 2,076.
func searches(length int) string {
	return strings.TrimSuffix(list(31, strings.Repeat("a", 62)+".b"), "]") + ", " + strings.Repeat("c", length-31*65) + "]"
}

func TestComponentsFitTheBase(t *testing.T) {
	// kustomize takes only relative paths.
	overlay := t.TempDir()
	must(t, os.CopyFS(filepath.Join(overlay, "deploy"), os.DirFS("..")))
	must(t, os.WriteFile(filepath.Join(overlay, "kustomization.yaml"), []byte(
		"resources: [deploy/base]\ncomponents: [deploy/components/policy, deploy/components/tenancy, deploy/components/client-settings]\n"), 0o600))
	kubectl(t, "apply", "--dry-run=server", "-k", overlay)
	if !strings.Contains(kubectl(t, "kustomize", overlay), "- --tenancy=enforce\n") {
		t.Error("tenancy is not turned on")
	}
	for _, component := range []string{"policy", "tenancy"} {
		must(t, os.WriteFile(filepath.Join(overlay, "kustomization.yaml"), []byte("resources: [deploy/base]\ncomponents: [deploy/components/"+component+"]\n"), 0o600))
		kubectl(t, "apply", "-k", overlay)
		testmuster.Eventually(t, func() error {
			rights := kubectl(t, "auth", "can-i", "--list", "--as=system:serviceaccount:kube-system:muster")
			for _, resource := range []string{"pods", "dnspolicies.musterdns.io", "clusterdnspolicies.musterdns.io"} {
				if !regexp.MustCompile(`(?m)^` + resource + ` .*\[list watch\]`).MatchString(rights) {
					return fmt.Errorf("%s gives no right to %s:\n%s", component, resource, rights)
				}
			}
			return nil
		})
		kubectl(t, "delete", "clusterrole", "muster")
	}
}
