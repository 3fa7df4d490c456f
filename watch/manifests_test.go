package watch

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"golang.org/x/text/encoding/unicode"

	"musterdns.io/muster/internal/test/testmuster"
)

var save = testmuster.WriteFile

func fromText(t *testing.T, text string) Source {
	return Source{Manifests: save(t, filepath.Join(t.TempDir(), "cluster.yaml"), text), Pods: true}
}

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

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const webJSON = "{\n\t\"apiVersion\": \"v1\", \"kind\": \"Service\",\n\t\"metadata\": {\"name\": \"web\", \"namespace\": \"shop\", \"annotations\": {\"a\": \"b\\/c \\ud83d\\ude00\"}},\n" +
		"\t\"spec\": {\"clusterIP\": \"10.96.1.10\", \"ports\": [{\"name\": \"http\", \"port\": 80}]}\n}\n"
	item := "- " + strings.ReplaceAll(strings.TrimSpace(webYAML), "\n", "\n  ") + "\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(webYAML, "\n", "\r\n"))
	for name, text := range map[string]string{
		"clean":           webYAML,
		"CRLF and a BOM":  "\ufeff" + strings.ReplaceAll("---\n"+webYAML+"---\n", "\n", "\r\n"),
		"UTF-16":          utf16,
		"Latin-1 comment": "# caf\xe9\n" + webYAML,
		"capitals":        strings.ToUpper(webYAML),
		"lower case":      strings.ToLower(webYAML),
		"leading zeros":   strings.ReplaceAll(webYAML, "10.96.1.10", "10.096.001.010"),
		"JSON":            webJSON,
		"JSON array":      "[" + webJSON + "]",
		"JSON values":     `{"kind": "ConfigMap"} {"kind": "Secret"}` + "\n" + webJSON,
		"kubectl's list":  "apiVersion: v1\nitems:\n" + item + "  status:\n    loadBalancer: {}\nkind: List\nmetadata:\n  resourceVersion: \"\"\n",
		"the API's list":  "kind: ServiceList\nitems:\n" + strings.Replace(item, "kind: Service", "x: 2026-01-02T03:04:05Z", 1),
		"among other kinds": "# nothing\n---\n---\nkind: ConfigMap\ndata: {80: x}\n---\nreplicas: 3\n---\n" + webYAML +
			"---\n{apiVersion: serving.knative.dev/v1, kind: Service, metadata: {name: web, namespace: shop}, spec: {ports: 7}}",
		"anchors": "kind: List\ncommon: &common {apiVersion: v1, kind: Service}\nweb: &web\n  <<: *common\n  " +
			strings.ReplaceAll(strings.TrimPrefix(webYAML, "apiVersion: v1\nkind: Service\n"), "\n", "\n  ") + "\nitems: [*web]\n",
		"given twice": strings.ReplaceAll(webYAML, "10.96.1.10", "10.96.1.99") + "---\n" + webYAML,
	} {
		t.Run(name, func(t *testing.T) {
			start(t, fromText(t, text)).check(`
				web.shop.svc.cluster.local A => NOERROR | A 10.96.1.10
				_http._tcp.web.shop.svc.cluster.local SRV => NOERROR | SRV 80 web.shop.svc.cluster.local.
				shop.svc.cluster.local A => NOERROR`)
		})
	}
}

func TestBrokenManifestsAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		webYAML + "---\nkind: Service\n metadata: x\n":                         `cluster.yaml: line 13: `,
		webYAML + "---\n" + strings.Replace(webYAML, "80", "eighty", 1):        `cluster.yaml:12: spec.ports.port cannot be a string`,
		"apiVersion: musterdns.io/v1alpha1\nkind: DNSPolcy\n":                  `cluster.yaml:1: musterdns.io has no kind "DNSPolcy"`,
		"\n\nkind: Service\nspec: {}\n":                                        `cluster.yaml:3: metadata.name is missing`,
		"error: You must be logged in\nto the server":                          `cluster.yaml: line \d`,
		"```yaml\n" + webYAML + "```\n":                                        `cluster.yaml: .*cannot start any token`,
		strings.ReplaceAll(webYAML, "  ", "\t"):                                `cluster.yaml: line 4: `,
		"No resources found in shop namespace.":                                `cluster.yaml:1: this is plain text`,
		"kind: Service\nmetadata: {name: a}\nmetadata: {name: b}\n":            `cluster.yaml:1: .*already defined`,
		"{\"kind\": \"Service\",\n \"metadata\": {\"name\": \"web\"}":          `cluster.yaml: line \d`,
		"a: &a [1]\nkind: Service\nmetadata: &m {name: x, labels: {a: *m}}\n ": `cluster.yaml:1: .*contains itself`,
	} {
		if _, err := open(t, fromText(t, text)); err == nil || !regexp.MustCompile(want).MatchString(err.Error()) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}

	huge := fromText(t, "")
	if err := os.Truncate(huge.Manifests, maxManifestBytes+1); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{"nowhere.yaml": "nowhere.yaml: no such file", t.TempDir(): "has no .yaml", huge.Manifests: "past the limit"} {
		if _, err := open(t, Source{Manifests: path}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestYAMLPastALimitIsRefusedInLittleMemory(t *testing.T) {
	const head = "kind: Service\nmetadata: {name: a}\n"
	keys, doubled := "", "a0: &a0 []\n"
	for i := range maxKeys + 1 {
		keys += fmt.Sprintf("k%d,", i)
	}
	for i := range 60 {
		doubled += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	for text, want := range map[string]string{
		head + doubled: "limit of 16 MiB",
		head + "a: &a " + strings.Repeat("x", 100_000) + "\nb: [" + strings.Repeat("*a,", 10_000) + "]": "limit of 16 MiB",
		"a: &a [" + strings.Repeat("1,", 900) + "]\n" + strings.Repeat("---\nb: *a\n", 2000):            "limit of 16 MiB",
		head + "a: " + strings.Repeat("[", 200) + strings.Repeat("]", 200):                              "limit of 100",
		strings.Repeat("[", 1<<20):                          "max depth",
		head + "a: {" + keys + "}":                          "limit of 4096 keys",
		head + "a: {" + strings.Repeat("k,", maxKeys) + "}": `the key "k" at line 3 is already defined`,
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := new(objects).read("cluster.yaml", []byte(text))
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; err == nil || !strings.Contains(err.Error(), want) || used > 64<<20 {
			t.Errorf("%.80q: got %.200v after allocating %d bytes, want %s", text, err, used, want)
		}
	}
}

func TestOddObjectsAreSkippedAndCounted(t *testing.T) {
	f := start(t, fromText(t, webYAML+`---
- {kind: Service, metadata: {name: bad}, spec: {clusterIP: 10.96.1.x}}
- {kind: Service, metadata: {name: literal}, spec: {type: ExternalName, externalName: 192.0.2.1}}
- {kind: Service, metadata: {name: h}, spec: {clusterIP: none}}
- {kind: EndpointSlice, metadata: {name: h-1, labels: {kubernetes.io/service-name: h}}, endpoints: [{addresses: [nonsense, 10.1.0.1]}]}
- {kind: EndpointSlice, metadata: {name: h-2, labels: {kubernetes.io/service-name: h}}, addressType: FQDN, endpoints: [{addresses: [no..name]}]}
- {kind: EndpointSlice, metadata: {name: other-api}, endpoints: [{addresses: [10.1.0.3]}]}`))
	f.check(`
		web.shop.svc.cluster.local A => NOERROR | A 10.96.1.10
		bad.default.svc.cluster.local A => NXDOMAIN
		literal.default.svc.cluster.local A => NXDOMAIN
		h.default.svc.cluster.local A => NOERROR | A 10.1.0.1`)
	for _, resource := range []string{"services", "endpointslices"} {
		if n := testutil.ToFloat64(f.metrics.skipped.WithLabelValues(resource)); n != 2 {
			t.Errorf("%v %s are counted", n, resource)
		}
	}
	f.awaitLog("cluster.yaml:12: clusterIP")
}

func TestSkippedKindsAreNamed(t *testing.T) {
	start(t, fromText(t, webYAML+"---\n[{kind: Services}, {kind: ConfigMap}, {kind: Services}, {apiVersion: musterdns.io/v1alpha1, kind: ClusterDNS}]")).
		awaitLog(`kinds="Services ConfigMap ClusterDNS"`)
}

func TestOnlyReadyCounts(t *testing.T) {
	source := fromText(t, `
- {kind: Service, metadata: {name: h}, spec: {clusterIP: None}}
- kind: EndpointSlice
  metadata: {name: h, labels: {kubernetes.io/service-name: h}}
  ports: [{name: all}]
  endpoints:
  - {addresses: [10.1.0.1], conditions: {ready: true}, targetRef: {name: pod-1}}
  - {addresses: [10.1.0.2], conditions: {ready: false, serving: true, terminating: true}}
  - {addresses: [10.1.0.3], hostname: own, targetRef: {name: pod-3}}
  - {addresses: [10.1.0.4], conditions: {ready: true, terminating: true}}
- {kind: Endpoints, metadata: {name: h}, subsets: [{addresses: [{ip: 10.1.0.9}]}]}
- {kind: Service, metadata: {name: old}, spec: {clusterIP: None}}
- {kind: Endpoints, metadata: {name: old}, subsets: [{addresses: [{ip: 10.1.0.5}], notReadyAddresses: [{ip: 10.1.0.6}]}]}`)
	source.PodHostnames = true
	start(t, source).check(`
		h.default.svc.cluster.local A => NOERROR | A 10.1.0.1 | A 10.1.0.3 | A 10.1.0.4
		h.default.svc.cluster.local SRV => NOERROR
		pod-1.h.default.svc.cluster.local A => NOERROR | A 10.1.0.1
		own.h.default.svc.cluster.local A => NOERROR | A 10.1.0.3
		old.default.svc.cluster.local A => NOERROR | A 10.1.0.5`)
}

func TestAssignedAddressesAreStable(t *testing.T) {
	services := func(from, to int) (text string) {
		for i := from; i < to; i++ {
			text += fmt.Sprintf("- {kind: Service, metadata: {name: s%d}}\n", i)
		}
		return text
	}
	const dual = "- {kind: Service, metadata: {name: dual}, spec: {ipFamilyPolicy: PreferDualStack}}\n"
	start(t, fromText(t, services(0, 1)+dual)).check(`
		s0.default.svc.cluster.local A => NOERROR | A 10.103.139.222
		s0.default.svc.cluster.local AAAA => NOERROR
		dual.default.svc.cluster.local AAAA => NOERROR | AAAA fd00:10:96::5663`)

	// In a range this small, hashes collide.
	source := fromText(t, services(6, 12))
	source.AssignFrom[0] = netip.MustParsePrefix("10.0.0.0/28")
	f, given := start(t, source), map[string]int{}
	for i := 6; i < 12; i++ {
		given[f.answer(fmt.Sprintf("s%d.default.svc.cluster.local A", i))] = i
	}
	save(t, source.Manifests, services(0, 15))
	f.awaitLog("reloaded")
	for i := range 15 {
		answer := f.answer(fmt.Sprintf("s%d.default.svc.cluster.local A", i))
		if owner, taken := given[answer]; taken != (i >= 6 && i < 12) || taken && owner != i || !strings.Contains(answer, "A 10.0.0.") {
			t.Errorf("s%d has %s; the others have %v", i, answer, given)
		}
		given[answer] = i
	}
}

func TestEditsAreFollowed(t *testing.T) {
	dir := t.TempDir()
	file := save(t, filepath.Join(dir, "web.YML"), webYAML)
	save(t, filepath.Join(dir, ".web.yaml"), "an editor's backup")
	save(t, filepath.Join(dir, "README.md"), "prose")
	f := start(t, Source{Manifests: dir})

	save(t, file, strings.Replace(webYAML, "1.10", "1.11", 1))
	f.await("web.shop.svc.cluster.local A => NOERROR | A 10.96.1.11")

	save(t, file, "")
	f.awaitLog("web.YML is empty")
	save(t, file, "kind: [")
	f.awaitLog("web.YML: line 1")
	f.check("web.shop.svc.cluster.local A => NOERROR | A 10.96.1.11")

	save(t, filepath.Join(dir, "more", "db.json"), `{"kind": "Service", "metadata": {"name": "db"}, "spec": {"clusterIP": "10.96.1.12"}}`)
	if err := os.Remove(file); err != nil {
		t.Fatal(err)
	}
	f.await("web.shop.svc.cluster.local A => NXDOMAIN\ndb.default.svc.cluster.local A => NOERROR | A 10.96.1.12")

	if err := os.Rename(dir, dir+".away"); err != nil {
		t.Fatal(err)
	}
	f.awaitLog("no such file")
	f.check("db.default.svc.cluster.local A => NOERROR | A 10.96.1.12")
}

// FuzzManifests wants a zone or an error that names the file, and the same zone however the file is saved.
func FuzzManifests(f *testing.F) {
	f.Add(webYAML)
	f.Add(strings.ReplaceAll(webYAML, "  ", "\t"))
	f.Add(`{"kind":"List","items":[{"kind":"Pod","metadata":{"name":"p\/\ud83d"},"status":{"podIP":"10.0.0.1"}}]} []`)
	f.Add("- {kind: EndpointSlice, metadata: {name: h, labels: {kubernetes.io/service-name: h}}, endpoints: [{addresses: ['::1']}]}")
	f.Add("- &a {kind: DNSPolicy, metadata: {name: a}, spec: {blocked: [a]}}\n- {<<: [*a], metadata: {name: b}}\n- *a")
	f.Fuzz(func(t *testing.T, text string) {
		plain, err := open(t, fromText(t, text))
		if err != nil {
			if !strings.Contains(err.Error(), "cluster.yaml") {
				t.Errorf("the error does not name the file: %v", err)
			}
			return
		}
		if strings.ContainsAny(text, "\r\ufeff") || !utf8.ValidString(text) {
			return
		}
		saved, err := open(t, fromText(t, "\ufeff"+strings.ReplaceAll(text, "\n", "\r\n")))
		if err != nil {
			t.Fatalf("with a BOM and CRLF: %v", err)
		}
		if !reflect.DeepEqual(saved.zone.Stats(), plain.zone.Stats()) || !slices.Equal(saved.policies(), plain.policies()) {
			t.Errorf("with a BOM and CRLF it gives %+v and %q, not %+v and %q", saved.zone.Stats(), saved.policies(), plain.zone.Stats(), plain.policies())
		}
	})
}
