package config

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/test/testmuster"
	"musterdns.io/muster/internal/wire"
)

// corefileEnv is the environment of every test Corefile.
func corefileEnv(name string) (string, bool) {
	value, ok := map[string]string{"DOMAIN": "k8s.test", "TWO": "a b", "SELF": "{$SELF}", "EMPTY": "", "BIG": strings.Repeat("x", 4000)}[name]
	return value, ok
}

// corefileFolder makes the working directory a new one, which holds these files, each as name and text.
func corefileFolder(t *testing.T, files ...string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for file := range slices.Chunk(files, 2) {
		corefileWrite(t, file[0], file[1])
	}
}

var corefileWrite = testmuster.WriteFile

func corefileFlagsFor(t *testing.T, text string, args ...string) *Flags {
	t.Helper()
	corefileWrite(t, "Corefile", text)
	f, err := ParseFlags(append([]string{"-conf", "Corefile", "--admin="}, args...), corefileEnv)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

// corefileLoad loads a Corefile that is good, from the working directory.
func corefileLoad(t *testing.T, text string, args ...string) *Config {
	t.Helper()
	c, err := corefileFlagsFor(t, text, args...).Load()
	if err != nil {
		t.Fatalf("%v, in:\n%.2000s", err, text)
	}
	return c
}

// corefileRefused checks that a Corefile gives an error with all the parts of want, which ... divides.
func corefileRefused(t *testing.T, text, want string, args ...string) {
	t.Helper()
	if _, err := corefileFlagsFor(t, text, args...).Load(); err == nil || !corefileSays(err.Error(), want) {
		t.Errorf("%.200q gives %.500v, want %s", text, err, want)
	}
}

func corefileSays(text, want string) bool {
	return regexp.MustCompile("(?s)^" + strings.ReplaceAll(regexp.QuoteMeta(want), `\.\.\.`, ".*")).MatchString(text)
}

// corefileBlock puts lines, which semicolons divide, into a server block from line 2 on.
func corefileBlock(lines string) string {
	return ". {\n" + strings.NewReplacer("; ", "\n", "{ ", "{\n", " }", "\n}").Replace(lines) + "\n}\n"
}

// corefileSame compares all of two Configs but their digests.
func corefileSame(t *testing.T, label string, got, want *Config) {
	t.Helper()
	var lines [2][]string
	for i, c := range []Config{*got, *want} {
		c.Digest = ""
		text, err := json.MarshalIndent(c, "", " ")
		if err != nil {
			t.Fatal(err)
		}
		lines[i] = strings.Split(string(text), "\n")
	}
	for i := range min(len(lines[0]), len(lines[1])) {
		if lines[0][i] != lines[1][i] {
			around := func(lines []string) string { return strings.Join(lines[max(0, i-2):min(len(lines), i+3)], "\n") }
			t.Errorf("%q gives\n%s\nwant\n%s", label, around(lines[0]), around(lines[1]))
			return
		}
	}
}

func corefileNames(list string) (names []wire.Name) {
	for _, name := range strings.Fields(list) {
		names = append(names, wire.MustName(name))
	}
	return names
}

// corefileDistributions returns each distribution's Corefile, with paths in the working directory.
func corefileDistributions(t testing.TB) map[string]string {
	files, _ := filepath.Glob("testdata/distributions/*.Corefile")
	if len(files) < 15 {
		t.Fatalf("there are only %d Corefiles", len(files))
	}
	all := map[string]string{}
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		all[strings.TrimSuffix(filepath.Base(file), ".Corefile")] = strings.NewReplacer("/etc/coredns/", "./", "/rootfs/etc/", "./", "/etc/", "./").Replace(string(text))
	}
	return all
}

func TestCorefilesOfDistributionsLoadHoweverTheyAreSaved(t *testing.T) {
	distributions := corefileDistributions(t)
	corefileFolder(t, "resolv.conf", "", "NodeHosts", "", "hosts", "")
	replace := func(from, to string) func(string) string {
		return func(text string) string { return strings.ReplaceAll(text, from, to) }
	}
	savings := map[string]func(string) string{
		"CRLF": replace("\n", "\r\n"), "CR": replace("\n", "\r"), "tabs": replace(" ", "\t"), "no-break spaces": replace(" ", "\u00a0"),
		"comments": replace("\n", " # a { comment \"\n\n"), "no last line end": strings.TrimSpace,
		"BOM": func(text string) string { return "\ufeff" + text },
		"UTF-16": func(text string) string {
			var saved []byte
			for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
				saved = append(saved, byte(unit), byte(unit>>8))
			}
			return string(saved)
		},
		"capitals": func(text string) string {
			return regexp.MustCompile(`\S+`).ReplaceAllStringFunc(text, func(word string) string {
				if strings.ContainsAny(word, `/"`) && !strings.Contains(word, "://") || word == "localdns" { // paths and texts keep their case
					return word
				}
				return strings.ToUpper(word)
			})
		},
	}
	for name, text := range distributions {
		clean := corefileLoad(t, text)
		if len(clean.Warnings) > 0 {
			t.Errorf("%s has warnings: %q", name, clean.Warnings)
		}
		for saving, save := range savings {
			saved := corefileLoad(t, save(text))
			corefileSame(t, name+" with "+saving, saved, clean)
			if same := saved.Digest == clean.Digest; same == (saving == "comments") && saving != "capitals" {
				t.Errorf("%s with %s has the same digest: %t", name, saving, same)
			}
		}
	}
}

func TestCorefileOfKubeadm(t *testing.T) {
	text := corefileDistributions(t)["kubeadm"]
	corefileFolder(t, "resolv.conf", "")
	got := corefileLoad(t, text)

	domain := corefileNames("cluster.local")
	b := NewBlock(wire.Root, []Listen{{Port: 53}})
	b.Unanswered, b.Rotate, b.Metrics, b.Rules = dns.RcodeServerFailure, true, true, &Rules{Errors: &Errors{}, TTLCap: &TTLCap{everyZone(), 30, 30, true}}
	b.Features = strings.Fields("cache errors forward health kubernetes loadbalance loop prometheus ready reload")
	b.Cluster = &Cluster{}
	a := &b.Cluster.Authority
	a.Domains, a.Reverse, a.Fallthrough, a.TTL = domain, ReverseZones, ReverseZones, 30
	a.Pods, a.Guard.Mode, a.PassRanges = podModes["insecure"], guardModes["standard"], true
	b.Forwards = []Forward{NewForward(wire.Root, []Upstream{{File: "./resolv.conf"}})}
	b.Forwards[0].MaxConcurrent = 1000
	kept := Retention{MinTTL: 5 * time.Second, MaxTTL: 30 * time.Second, Disabled: domain}
	b.Cache = &Cache{Zones: everyZone(), Success: kept, Denial: kept, ServFail: 5 * time.Second, Prefetch: NewCache().Prefetch, Stale: NewCache().Stale}
	corefileSame(t, "kubeadm", got, &Config{
		Blocks: []*Block{b}, CacheBytes: 16 << 20, Lameduck: 5 * time.Second, Follow: 30 * time.Second,
		Endpoints: []Endpoint{{Addr: ":8080", Kind: Health}, {Addr: ":8181", Kind: Ready}, {Addr: ":9153", Kind: Metrics}},
	})
}

func TestCorefileAndFlags(t *testing.T) {
	corefileFolder(t, "kubeconfig", "")
	for _, flag := range []string{
		"listen=:1", "http=", "domain=a", "ttl=1", "pods=verified", "upstream=192.0.2.1", "stub-domain=a=192.0.2.1", "upstream-policy=random",
	} {
		name, _, _ := strings.Cut(flag, "=")
		corefileRefused(t, ". {\n}", "--"+name+" (or MUSTER_...) does not combine with a Corefile: use ", "--"+flag)
	}
	for want, env := range map[string]map[string]string{
		"--ttl (or MUSTER_TTL)":                {"MUSTER_CONF": "Corefile", "MUSTER_TTL": "5"},
		"reading the Corefile: open missing: ": {"MUSTER_CONF": "missing", "MUSTER_DNS_PORT": "tcp://10.96.0.10:53"},
	} {
		f, err := ParseFlags(nil, func(name string) (string, bool) { return env[name], env[name] != "" })
		if err == nil {
			_, err = f.Load()
		}
		if err == nil || !corefileSays(err.Error(), want) {
			t.Errorf("%v gives %v, want %s", env, err, want)
		}
	}
	if f, _ := ParseFlags([]string{"-p", "1053"}, corefileEnv); f != nil {
		if _, err := f.Load(); err == nil || !strings.Contains(err.Error(), "give -conf FILE too") {
			t.Errorf("-p alone gives %v", err)
		}
	}

	for _, flag := range []string{"-dns.port", "--dns.port", "-p"} {
		if c := corefileLoad(t, "a b:54 {\n}", flag, "1053"); c.Blocks[0].Listen[0].Port != 1053 || c.Blocks[1].Listen[0].Port != 54 {
			t.Errorf("%s gives %v and %v", flag, c.Blocks[0].Listen, c.Blocks[1].Listen)
		}
	}
	if f := corefileFlagsFor(t, "", "-pidfile", "pid", "-quiet"); f.PidFile != "pid" || !f.Quiet {
		t.Errorf("PidFile is %q, and Quiet %v", f.PidFile, f.Quiet)
	}

	text := corefileBlock("kubernetes k8s.test { endpoint http://127.0.0.1:1; pods verified }")
	for flag, want := range map[string]Source{"--manifests": {Manifests: "x", Pods: true}, "--kubeconfig": {Kubeconfig: "x", Pods: true}} {
		c := corefileLoad(t, text, flag, "x")
		if got := c.Blocks[0].Cluster.Source; got != want || len(c.Warnings) != 1 || !corefileSays(c.Warnings[0], "Corefile:3: kubernetes endpoint: ..."+flag) {
			t.Errorf("%s gives %+v and %q", flag, got, c.Warnings)
		}
	}
}

func TestCorefileIsTheDefaultOnlyForCoreDNS(t *testing.T) {
	for _, c := range []struct {
		program, file string
		read          bool
	}{{"/usr/bin/coredns", "Corefile", true}, {"muster", "Corefile", false}, {"coredns", "other", false}} {
		corefileFolder(t, c.file, ". {\n}")
		f, _ := ParseFlags(nil, corefileEnv)
		f.RunAs(c.program)
		if config, err := f.Load(); err != nil || (config.Digest != "") != c.read {
			t.Errorf("%+v gives %+v, %v", c, config, err)
		}
	}
}

func TestCorefileOnStdinIsKeptForReloads(t *testing.T) {
	corefileFolder(t, "piped", "a.test {\n}")
	piped, err := os.Open("piped")
	if err != nil {
		t.Fatal(err)
	}
	defer func(stdin *os.File) { os.Stdin = stdin; piped.Close() }(os.Stdin)
	os.Stdin = piped
	f, _ := ParseFlags([]string{"-conf", "stdin"}, corefileEnv)
	for range 2 {
		if c, err := f.Load(); err != nil || c.Blocks[0].Zone != wire.MustName("a.test") {
			t.Fatalf("it gives %+v, %v", c, err)
		}
	}
}

func TestCorefileDigestFollowsImports(t *testing.T) {
	corefileFolder(t)
	f, seen := corefileFlagsFor(t, corefileBlock("import extra/*")), map[string]string{}
	for _, text := range []string{"", "log", "log a", "log a b", `nsid "a b"`, "nsid a b", "errors { stacktrace }", "errors\nlog"} {
		corefileWrite(t, "extra/a", text)
		first, err := f.Load()
		if err != nil {
			t.Fatal(err)
		}
		if other, ok := seen[first.Digest]; ok {
			t.Errorf("%q has the digest of %q", text, other)
		}
		seen[first.Digest] = text
		if again, _ := f.Load(); again.Digest != first.Digest {
			t.Errorf("%q has two digests", text)
		}
	}
}

func TestCorefileCheckReadsTheFilesThatItFinds(t *testing.T) {
	corefileFolder(t, "bad.zone", "@ 60 SOA ns root 1 1 1 1 1\nwww A nonsense\n", "hosts", "nonsense a\n")
	if _, err := corefileFlagsFor(t, corefileBlock("file bad.zone a.test")).Check(); err == nil || !corefileSays(err.Error(), "Corefile:2: file: ...bad.zone...line: 2") {
		t.Errorf("a bad zone gives %v", err)
	}
	report, err := corefileFlagsFor(t, corefileBlock(
		"hosts hosts; file db; autopath no/search; forward . tls://192.0.2.1 { tls ca }; kubernetes a { kubeconfig k }; bind nosuch0")+". {\nbind 127.0.0.1\n}").Check()
	if err != nil || len(report.NotChecked) != 5 || len(report.Warnings) != 1 || !corefileSays(report.Warnings[0], "Corefile:2: hosts: skipped: hosts:1") {
		t.Errorf("it gives %q, %v", report, err)
	}
}
