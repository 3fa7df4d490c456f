package manifest

import (
	"fmt"
	"maps"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"musterdns.io/muster/internal/test/testcluster"
)

const webYAML = `apiVersion: v1
kind: Service
metadata:
  name: web
  namespace: shop
spec:
  clusterIP: 10.96.1.10
  ports:
  - name: http
    port: 80
`

const webJSON = `{
	"apiVersion": "v1", "kind": "Service",
	"metadata": {"name": "web", "namespace": "shop", "annotations": {"a": "b\/c & *d \ud83d\ude00"}},
	"spec": {"clusterIP": "10.96.1.10", "ports": [{"name": "http", "port": 80}]}
}
`

const configMapJSON = `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}`

func web(oldAndNew ...string) string { return strings.NewReplacer(oldAndNew...).Replace(webYAML) }

func item(text string) string {
	return "- " + strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n  ") + "\n"
}

func list(items string) string { return "apiVersion: v1\nkind: List\nitems:\n" + items }

func utf16(text string) string {
	text, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	return text
}

// accepted are files that hold the Service of webYAML.
var accepted = map[string]string{
	"clean":                 webYAML,
	"CRLF and a BOM":        "\ufeff" + strings.ReplaceAll("---\n"+webYAML+"---\n", "\n", "\r\n"),
	"UTF-16":                utf16(web("\n", "\r\n")),
	"Latin-1 comment":       "# caf\xe9\n" + webYAML,
	"octal":                 web("80", "0120"),
	"flow style":            "---\n" + strings.NewReplacer(`"`, "", `b\/c & *d \ud83d\ude00`, "b").Replace(webJSON),
	"JSON":                  webJSON,
	"4096 bytes of JSON":    fmt.Sprintf("%4096s", strings.ReplaceAll(webJSON, "\n", "")),
	"JSON with 80.0":        strings.Replace(webJSON, "80}", "80.0}", 1),
	"JSON with a key twice": strings.Replace(webJSON, `"spec"`, `"spec": {"type": "ExternalName"}, "spec"`, 1),
	"JSON values":           configMapJSON + " " + configMapJSON + "\n" + webJSON,
	"kubectl's list":        list(item(webYAML+"status:\n  loadBalancer: {}")) + "metadata:\n  resourceVersion: \"\"\n",
	"the API's list":        "apiVersion: v1\nkind: ServiceList\nitems:\n" + item(web("apiVersion: v1\nkind: Service\n", "")),
	"a typed list, sorted":  "apiVersion: v1\nitems:\n" + item(web("apiVersion: v1\nkind: Service\n", "")) + "kind: ServiceList\n",
	"anchors across items":  list(item("{apiVersion: v1, kind: ConfigMap, metadata: {name: &n web}}") + item(web("name: web", "name: *n"))),
	"a JSON list":           `{"items": [7], "apiVersion": "v1", "items": [` + configMapJSON + "," + webJSON + `], "kind": "List"}`,
	"among others":          "# nothing\n---\n--- # none\n" + configMapJSON + "\n---\n" + webYAML,
	"anchors":               web("metadata:", "metadata:\n  labels: &a {name: web}", "  name: web", "  <<: *a"),
	"a key twice":           web("  name: web", "  name: other\n  name: web"),
	"given twice":           web("port: 80", "port: 81") + "---\n" + webYAML,
}

// refused are files and their errors, which follow "cluster.yaml:".
var refused = map[string]string{
	"```yaml\n" + webYAML + "```\n":                                  "1: .*cannot start any token, near \"```yaml\"",
	web(" ", "\u00a0"):                                               `\d+: .*\\u00a0`,
	web("  ", "\u00a0\u00a0"):                                        `\d+: .*\\u00a0`,
	web("  ", "\t"):                                                  `4: .*cannot start any token, near "metadata:\\n\\tname: web"`,
	strings.ToUpper(webYAML):                                         `1: kind is missing`,
	strings.ToLower(webYAML):                                         `1: apiVersion is missing`,
	web("Service", "service"):                                        `1: "v1" has no kind "service": write apiVersion: v1 and kind: Service`,
	web("Service", "EndpointSlice"):                                  `1: .*write apiVersion: discovery.k8s.io/v1`,
	web("Service", "Services"):                                       `1: "v1" has no kind "Services"`,
	web("name: web", "name: Web"):                                    `4: metadata.name: Invalid value: "Web"`,
	web("shop", "shop."):                                             `5: metadata.namespace: Invalid value: "shop."`,
	web("spec:", "  labels: {a: b c}\nspec:"):                        `6: metadata.labels: Invalid value: "b c"`,
	"apiVersion: v1\nkind: List\n":                                   `1: items must be a list`,
	web("clusterIP", "clusterIp"):                                    `7: unknown field "spec.clusterIp"`,
	web("name: web", "name: no"):                                     `4: metadata.name cannot be a bool: it takes a string`,
	"{apiVersion: v1, kind: Service, spec: {ports: {port: 80}}}":     `1: spec.ports cannot be a mapping: it takes a list`,
	"{apiVersion: v1, kind: Service, spec: [ports]}":                 `1: spec cannot be a list: it takes a mapping`,
	"[" + configMapJSON + "]":                                        `1: this is an array`,
	item(webYAML):                                                    `1: this is an array`,
	webYAML + "---\nreplicas: 3\n":                                   `12: kind is missing`,
	webYAML + "--- " + configMapJSON:                                 `11: invalid Yaml document separator`,
	webYAML + "---\nkind: Service\n metadata: x\n":                   `13: mapping values are not allowed`,
	webYAML + "---\n" + web("80", "eighty"):                          `19: spec.ports.port cannot be a string: it takes a whole number of 32 bits`,
	"---\n---\n---\n" + web("port:", "prot:"):                        `13: unknown field "spec.ports\[0\].prot"`,
	list(item(webYAML) + item(web("spec", "spek"))):                  `19: unknown field "spek"`,
	list(item(webYAML) + item(web("  name: web", "  name: web: x"))): `17: mapping values are not allowed`,
	"apiVersion: v1\nitems:\n" + item(webYAML):                       `1: kind is missing`,
	`{"apiVersion": "v1", "kind": "List", "items": [` + webJSON + "," + `{"apiVersion": "v1",` + "\n" + `"kind": "Service", "spek": {}}]}`: `7: unknown field "spek"`,
	configMapJSON + "\n\n" + `{"apiVersion": "v1",` + "\n" + `"kind": "Service", "Spec": {}}`:                                              `4: unknown field "Spec"`,
	"{\n\"a\": 1,\n\n\"b\": 2,,\n}":                               `4: as JSON: invalid character ','`,
	"{\"kind\": \"Service\",\n \"metadata\": {\"name\": \"web\"}": `\d: .*unexpected EOF`,
	"apiVersion: musterdns.io/v1alpha1\nkind: DNSPolcy\n":         `1: musterdns.io has no kind "DNSPolcy"`,
	"\n\napiVersion: v1\nkind: Service\nspec: {}\n":               `3: metadata.name is missing`,
	"error: You must be logged in\nto the server":                 `\d: could not find expected ':'`,
	"No resources found in shop namespace.":                       `1: this is plain text`,
	"kind: Service\nmetadata: &m {name: x, labels: {a: *m}}\n ":   `1: .*contains itself`,
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	forms := maps.Clone(accepted)
	// Whether kubectl takes these depends on its version, and on the cluster's version and CRDs.
	forms["JSON, then YAML"] = configMapJSON + "\n---\n" + webYAML
	forms["flow style from the first byte"] = strings.TrimPrefix(forms["flow style"], "---\n")
	forms["leading zeros"] = web("10.96.1.10", "10.096.001.010")
	forms["another group's Service"] = webYAML + "---\n{apiVersion: serving.knative.dev/v1, kind: Service, metadata: {name: web, namespace: shop}, spec: {ports: 7}}"
	for name, text := range forms {
		t.Run(name, func(t *testing.T) {
			start(t, fromText(t, text)).Check(`
				web.shop.svc.cluster.local A => NOERROR | A 10.96.1.10
				_http._tcp.web.shop.svc.cluster.local SRV => NOERROR | SRV 80 web.shop.svc.cluster.local.
				shop.svc.cluster.local A => NOERROR`)
		})
	}
}

func TestBrokenManifestsAreNamed(t *testing.T) {
	for text, want := range refused {
		if _, _, err := open(t, fromText(t, text)); err == nil || !regexp.MustCompile("cluster.yaml:"+want).MatchString(err.Error()) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestKubectlAgrees(t *testing.T) {
	kubectl, err := testcluster.Program(t.Context(), "kubectl")
	if err != nil {
		t.Fatal(err)
	}
	c, err := testcluster.Start(t.Context(), testcluster.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Stop()
	if err := c.Apply(t.Context(), []byte("{apiVersion: v1, kind: Namespace, metadata: {name: shop}}")); err != nil {
		t.Fatal(err)
	}
	cache := t.TempDir()
	apply := func(text string) ([]byte, error) {
		return exec.CommandContext(t.Context(), kubectl, "--kubeconfig", c.Kubeconfig, "--cache-dir", cache, "apply", "--dry-run=server",
			"-f", fromText(t, text).Manifests, "-o", "jsonpath={..metadata.name} {..clusterIP} {..port}.").CombinedOutput()
	}
	for name, text := range accepted {
		if out, err := apply(text); err != nil || !regexp.MustCompile(`web .*10\.96\.1\.10 .*80\.`).Match(out) {
			t.Errorf("%s: kubectl gives %v: %s", name, err, out)
		}
	}
	for text := range refused {
		if out, err := apply(text); err == nil {
			t.Errorf("kubectl takes %q: %s", text, out)
		}
	}
}

func TestYAMLPastALimitIsRefusedInLittleMemory(t *testing.T) {
	const head = "apiVersion: v1\nkind: ConfigMap\n"
	keys, doubled := "", "a0: &a0 []\n"
	for i := range 5000 {
		keys += fmt.Sprintf("k%d,", i)
	}
	for i := range 60 {
		doubled += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	long := head + "a: &a " + strings.Repeat("x", 100_000) + "\nb: ["
	for text, want := range map[string]string{
		head + doubled: "limit of 16 MiB",
		long + strings.Repeat("*a,", 10_000) + "]":                                                         "limit of 16 MiB",
		configMapJSON + "\n" + long + strings.Repeat("*a,", 10_000) + "]":                                  "expected <document start>",
		long + "*a]\n---\n" + long + strings.Repeat("*a,", 167) + "]":                                      "limit of 16 MiB",
		head + "a: &a " + strings.Repeat("[", 200) + strings.Repeat("]", 200) + "\nb: *a":                  "limit of 100",
		strings.Repeat(`{"apiVersion": "v1", "kind": "List", "items": [`, 200) + strings.Repeat("]}", 200): "limit of 100",
		strings.Repeat("[", 1<<20): "max depth",
		// Many keys need no limit of their own.
		head + "a: {" + keys + "}":                       "<nil>",
		head + "a: {" + strings.Repeat("k,", 5000) + "}": "<nil>",
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := new(objects).read("cluster.yaml", []byte(text))
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; !strings.Contains(fmt.Sprint(err), want) || used > 64<<20 {
			t.Errorf("%.80q: got %.200v after allocating %d bytes, want %s", text, err, used, want)
		}
	}
}
