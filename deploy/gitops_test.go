package deploy

import (
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	templates "text/template/parse"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/version"

	"musterdns.io/muster/internal/test/testcluster"
)

const (
	// releasedChart is the last chart that made certificates itself, and had them in its manifest.
	releasedChart = "testdata/released/muster-0.1.0.tgz"

	serverSecret, clientSecret = "Secret/muster-mirror-server", "Secret/muster-mirror-client"
	clusterDNS                 = "ClusterDNS/cluster"

	withAgents = "nodeLocal: {variant: Intercept}\n"
)

var withClusterDNS = clusterDNSWith("push: true, upstreams: [192.0.2.1]") + "\n"

func clusterDNSWith(spec string) string {
	return "operator: {enabled: true, clusterDNS: {create: true, spec: {" + spec + "}}}"
}

// pureFunctions give the same result for the same arguments. keys and values are not among them, since they have no order.
const pureFunctions = `add add1 and append atoi clean compact concat contains deepCopy default dict dig eq fail first fromYaml fromYamlArray get gt
	has hasKey hasPrefix include index initial join kindIs last len list lower merge mergeOverwrite ne not omit or pick print printf regexFind regexFindAll
	regexMatch regexQuoteMeta regexReplaceAll regexSplit replace required rest semverCompare set sha256sum slice splitList ternary toJson toString
	toYaml trimPrefix trunc unset without`

// This holds for every combination of values, where rendering can try only some.
func TestTemplatesCallOnlyPureFunctions(t *testing.T) {
	files, err := filepath.Glob("chart/templates/*")
	if err != nil || len(files) == 0 {
		t.Fatal("there are no templates:", err)
	}
	for _, file := range files {
		text, err := os.ReadFile(file)
		must(t, err)
		allowed := map[string]any{}
		for name := range strings.FieldsSeq(pureFunctions) {
			allowed[name] = true
		}
		if filepath.Base(file) == "_certificates.tpl" { // It finds nothing under helm template.
			allowed["lookup"] = true
		}
		if filepath.Base(file) == "_checks.tpl" { // They can only refuse.
			allowed["lookup"] = true
			for _, name := range []string{"append", "include", "mergeOverwrite", "set", "unset"} {
				delete(allowed, name)
			}
		} else if strings.Contains(string(text), ".Release.Is") || strings.Contains(string(text), ".Release.Revision") {
			t.Errorf("%s depends on the release's history", file)
		}
		if _, err := templates.Parse(file, string(text), "", "", allowed); err != nil {
			t.Error(err)
		}
	}
}

func TestChartRendersTheSameBytesTwice(t *testing.T) {
	t.Parallel()
	for _, values := range []string{siteValues, podValues, withClusterDNS + "monitoring: {podMonitors: true, alerts: true}", "nodeLocal: {variant: LinkLocal, certificates: CertManager}"} {
		first, err := tryChart(t, values)
		must(t, err)
		// This is Argo CD's command. It lists what the cluster serves, which the first sync changes.
		second, err := helm(t, os.DevNull, values, "template", "chart", "--name-template=muster", "--kube-version=1.34", "--values=-", "--include-crds",
			"--api-versions=apps/v1", "--api-versions=apps/v1/Deployment", "--api-versions=musterdns.io/v1alpha1", "--api-versions=musterdns.io/v1alpha1/ClusterDNS")
		must(t, err)
		if first != second {
			t.Errorf("%s\ngives\n%s\nand then\n%s", values, first, second)
		}
		for key, object := range parse(t, first) {
			notes := object.GetAnnotations()
			if object.GetKind() == "Secret" || (notes["helm.sh/hook"] != "") != strings.Contains(key, "/muster-certs") {
				t.Errorf("there is %s, with %v", key, notes)
			}
			if notes["helm.sh/resource-policy"] != "" && !survivesPrune(object) {
				t.Errorf("Helm would keep %s, and Argo CD would not", key)
			}
		}
	}
}

// survivesPrune reports whether Argo CD would leave an object that is no longer in Git, and still call the application synced.
func survivesPrune(object *unstructured.Unstructured) bool {
	notes := object.GetAnnotations()
	return slices.Contains(strings.Split(notes["argocd.argoproj.io/sync-options"], ","), "Prune=false") && notes["argocd.argoproj.io/compare-options"] == "IgnoreExtraneous"
}

func helmIsAtLeast(t *testing.T, least string) bool {
	t.Helper()
	out, err := helm(t, os.DevNull, "", "version", "--template={{.Version}}")
	must(t, err)
	return version.MustParseGeneric(out).AtLeast(version.MustParseGeneric(least))
}

func (c cluster) helm(t *testing.T, values string, args ...string) {
	t.Helper()
	if values != "" {
		args = append(args, "--values=-")
	}
	_, err := helm(t, c.kubeconfig, values, args...)
	must(t, err)
}

// watchSecrets returns a check that the mirror's Secrets are still the same objects, with the same data.
func (c cluster) watchSecrets(t *testing.T) (check func(after string) manifest) {
	t.Helper()
	first := c.get(t, serverSecret, clientSecret)
	checkHandshake(t, first)
	return func(after string) manifest {
		t.Helper()
		now := c.get(t, serverSecret, clientSecret)
		for key, was := range first {
			if now[key] == nil || now[key].GetUID() != was.GetUID() || !reflect.DeepEqual(now[key].Object["data"], was.Object["data"]) {
				t.Fatalf("after %s, %s is gone or changed", after, key)
			}
		}
		return now
	}
}

func TestGitOps(t *testing.T) {
	t.Parallel()
	c := startCluster(t, testcluster.Options{})
	c.runJobs(t)
	t.Run("a ClusterDNS comes with its CRD", func(t *testing.T) { testClusterDNS(t, c) })
	t.Run("Helm keeps the last chart's certificates", func(t *testing.T) { testUpgradeKeepsCertificates(t, c) })
	t.Run("template and apply", func(t *testing.T) { testTemplateAndApply(t, c) })
}

func testUpgradeKeepsCertificates(t *testing.T, c cluster) {
	c.helm(t, withAgents, "install", "muster", releasedChart)
	check := c.watchSecrets(t)
	automatic := "--atomic"
	if helmIsAtLeast(t, "4.0") {
		automatic = "--rollback-on-failure"
	}
	// No pod gets ready here, so the upgrade fails, and so does the rollback's wait.
	_, err := helm(t, c.kubeconfig, withAgents+"image: {tag: next}", "upgrade", "muster", "chart", "--values=-", automatic, "--timeout=1s")
	if live := c.get(t, server, agents); live[server].GetGeneration() < 3 || strings.Contains(live.text(t, server), "muster:next") {
		t.Fatalf("the upgrade was not made and rolled back: %v", err)
	}
	check("the automatic rollback")

	c.helm(t, "", "upgrade", "muster", "chart", "--reuse-values") // which lacks every newer value
	check("the upgrade")
	c.helm(t, "nodeLocal: {variant: Disabled}", "upgrade", "muster", "chart")
	check("turning the agents off")
	// Helm before 4.2 cannot roll back unless they are there.
	if out, err := helm(t, c.kubeconfig, "", "get", "manifest", "muster"); err != nil || strings.Count(out, "\nkind: Secret\n") != 2 {
		t.Errorf("the manifest lacks the Secrets: %v", err)
	}
	c.helm(t, "", "rollback", "muster", "1")
	old := check("the rollback")

	// The hook's Secrets take the place of two that leave the manifest, and Helm must not delete them as such.
	c.kubectl(t, "", "delete", serverSecret, clientSecret)
	c.helm(t, sameNodePool, "upgrade", "muster", "chart")
	check = c.watchSecrets(t)
	if reflect.DeepEqual(check("the upgrade")[clientSecret].Object["data"], old[clientSecret].Object["data"]) {
		t.Error("the deleted certificates are back")
	}
	c.helm(t, "", "uninstall", "muster")
	check("the uninstall")
	if left := c.kubectl(t, "", "get", "jobs,serviceaccounts,roles,rolebindings", "--selector=app.kubernetes.io/name=muster-certs", "--output=name"); left != "" {
		t.Errorf("the hook has left %s", left)
	}
}

func testTemplateAndApply(t *testing.T, c cluster) {
	c.kubectl(t, "", "delete", "--ignore-not-found", serverSecret, clientSecret, "Service/kube-dns")
	c.kubectl(t, "", "label", "namespace/kube-system", "pod-security.kubernetes.io/warn=restricted")
	apply := func(values string) {
		t.Helper()
		out, err := tryChart(t, values)
		must(t, err)
		c.kubectl(t, out, "apply", "--warnings-as-errors", "-f", "-")
		c.kubectl(t, "", "wait", "--for=condition=Complete", "--timeout=3m", "jobs", "--all")
	}
	apply(sameNodePool)
	check := c.watchSecrets(t)
	apply(sameNodePool)
	apply(podValues + "image: {tag: next}")
	check("two more applies")

	// Argo CD's Secrets from the last chart have none of Helm's annotations. It runs hooks before it prunes.
	out, err := helm(t, os.DevNull, withAgents, "template", "muster", releasedChart, "--values=-")
	must(t, err)
	old := parse(t, out)
	c.kubectl(t, "", "delete", serverSecret, clientSecret)
	c.kubectl(t, old.text(t, serverSecret)+"---\n"+old.text(t, clientSecret), "apply", "-f", "-")
	check = c.watchSecrets(t)
	apply(sameNodePool + "image: {tag: last}")
	for key, secret := range check("the hook") {
		if !survivesPrune(secret) {
			t.Errorf("Argo CD would prune %s", key)
		}
	}

	const account = "--as=system:serviceaccount:kube-system:muster-certs"
	if rights := c.kubectl(t, "", "auth", "can-i", "--list", account); strings.Count(rights, "\nsecrets") != 2 || strings.Count(rights, "[muster-mirror-") != 2 {
		t.Errorf("the hook may use more than its two Secrets:\n%s", rights)
	}
}

func testClusterDNS(t *testing.T, c cluster) {
	expect := func(after string, fields ...string) *unstructured.Unstructured {
		t.Helper()
		live := parse(t, c.kubectl(t, "", "get", clusterDNS, "--output=yaml"))[clusterDNS]
		if got := slices.Sorted(maps.Keys(live.Object["spec"].(map[string]any))); !slices.Equal(got, fields) {
			t.Fatalf("after %s the spec has %q, want %q", after, got, fields)
		}
		return live
	}
	c.readyDeployments(t)
	helm4 := helmIsAtLeast(t, "4.0")
	c.helm(t, withClusterDNS, "install", "muster", "chart", "--wait")
	first := expect("the install", "push", "upstreams")

	changed := clusterDNSWith("domain: corp.local, push: true")
	c.helm(t, changed, "upgrade", "muster", "chart")
	if live := expect("the upgrade", "domain", "push"); helm4 && (live.GetUID() != first.GetUID() || live.GetAnnotations()["helm.sh/hook"] != "") {
		t.Errorf("the upgrade has not adopted the object: %v", live)
	}
	c.helm(t, "", "rollback", "muster", "1")
	expect("the rollback", "push", "upstreams")
	c.helm(t, "", "uninstall", "muster")
	expect("the uninstall", "push", "upstreams")

	if helm4 { // This is how Helm 3 leaves it.
		c.kubectl(t, "", "patch", clusterDNS, "--type=merge", `--patch={"metadata": {"managedFields": [{}]}}`)
		if _, err := helm(t, c.kubeconfig, changed, "install", "muster", "chart", "--values=-"); err == nil || !strings.Contains(err.Error(), "kubectl delete clusterdns") {
			t.Errorf("an object that client-side apply would leave as it is gives %v", err)
		}
	}

	c.kubectl(t, "", "annotate", clusterDNS, "meta.helm.sh/release-name-") // as if made by hand
	if _, err := helm(t, c.kubeconfig, changed, "install", "muster", "chart", "--values=-"); err == nil || !strings.Contains(err.Error(), "copy its spec") {
		t.Errorf("an object from elsewhere gives %v", err)
	}
	expect("the refusal", "push", "upstreams")
}
