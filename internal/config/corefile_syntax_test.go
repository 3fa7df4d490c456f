package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestCorefileGrammar(t *testing.T) {
	corefileFolder(t,
		"body", "nsid a", "option", "force_tcp", "empty", "", "top", "a.test {\nnsid a\n}", "snippets", "(s) {\nnsid a\n}", "s", "nonsense",
		"sub/first", "import second", "sub/second", "nsid a", "odd[dir]/first", "import *.more", "odd[dir]/x.more", "nsid a",
		"glob/2.server", "b.test {\n}", "glob/1.server", "\ufeffa.test {\r\n}", "glob/ignored", "nonsense")
	const plain = "a.test {\nnsid a\n}"
	for _, c := range []struct{ text, same string }{
		{"a.test\nnsid a", plain},
		{"a.test\n{\nnsid a\n}", plain},
		{"a.test { nsid a }", plain},
		{"DNS://A.Test.:53 {\nnsid a\n}", plain},
		{"a.test {\nnsid a#comment # }\n}", plain},
		{"a.test {#comment\n\"nsid\" \"a\"\n}", plain},
		{"a.test {\nnsid a {\n}\n}", plain},
		{"a.test, b.test,\n\nc.test {\n}", "a.test b.test c.test {\n}"},
		{"a.test b.test {\nnsid a\n}", plain + "\nb.test {\nnsid a\n}"},
		{"{$DOMAIN} x.{%DOMAIN%} \"{$DOMAIN}:54\" {$EMPTY} {\n}", "k8s.test x.k8s.test k8s.test:54 {\n}"},
		{"a.test {\nforward . 192.0.2.1 {\nmax_fails 3 force_tcp\n}\n}", "a.test {\nforward . 192.0.2.1 {\nmax_fails 3\nforce_tcp\n}\n}"},

		{"10.0.0.0/8 10.1.2.3/16:54 {\n}", "10.in-addr.arpa 1.10.in-addr.arpa:54 {\n}"},
		{"10.0.6.0/23 {\n}", "6.0.10.in-addr.arpa 7.0.10.in-addr.arpa {\n}"},
		{"10.0.0.2/31 0.0.0.0/0 {\n}", "2.0.0.10.in-addr.arpa 3.0.0.10.in-addr.arpa in-addr.arpa {\n}"},
		{"2001:db8::/32:54 fc00::/7 {\n}", "8.b.d.0.1.0.0.2.ip6.arpa:54 c.f.ip6.arpa d.f.ip6.arpa {\n}"},

		{"(s) {\nnsid a\n}\na.test {\nimport s\n}", plain},
		{"(all) {\n" + plain + "\n}\nimport all", plain},
		{"(r) {\nimport s\n}\nimport snippets\na.test {\nimport r\n}", plain},
		{"a.test {\nimport body\nimport empty\nimport none/*\n}", plain},
		{"a.test\nimport body", plain},
		{"import top", plain},
		{"a.test {\nimport sub/first\n}", plain},
		{"a.test {\nimport odd?dir]/first\n}", plain},
		{"import glob/*.server", "a.test {\n}\nb.test {\n}"},
		{"a.test {\nforward . 192.0.2.1 {\nimport option\n}\n}", "a.test {\nforward . 192.0.2.1 {\nforce_tcp\n}\n}"},
	} {
		corefileSame(t, c.text, corefileLoad(t, c.text), corefileLoad(t, c.same))
	}

	if got := corefileLoad(t, ". {\n}\nforce_tcp").Warnings; len(got) != 1 || !corefileSays(got[0], `Corefile:3: "force_tcp" is taken for a zone`) {
		t.Errorf("a stray line warns %q", got)
	}

	// As dnsmasq writes ports. CoreDNS takes both addresses, with port 53.
	if c := corefileLoad(t, ". {\nforward . 192.0.2.1#5353 192.0.2.2#5353\n}"); len(c.Blocks[0].Forwards[0].Upstreams) != 2 ||
		len(c.Warnings) != 1 || !corefileSays(c.Warnings[0], `Corefile:2: the # after "192.0.2.1" hides only`) {
		t.Errorf("a # inside a word gives %v and %q", c.Blocks[0].Forwards[0].Upstreams, c.Warnings)
	}

	for word, want := range map[string]string{
		`"a # b"`: "a # b", `"say \"a\""`: `say "a"`, `"\.\\"`: `\.\\`, "\"a\r\nb\"": "a\nb", `a"b`: `a"b`, `'a'`: "'a'", `"{"`: "{",
		"{$TWO}": "a b", "{$SELF}": "{$SELF}", "{$}": "{$}", "a;": "a;",
	} {
		if got := corefileLoad(t, ". {\nchaos "+word+"\n}").Blocks[0].Rules.Chaos; got.Version != want || len(got.Authors) > 0 {
			t.Errorf("%s gives %q, want %q", word, got, want)
		}
	}
}

// CoreDNS 1.14.7 runs each of these.
func TestCorefileSlipsThatCoreDNSRunsWith(t *testing.T) {
	corefileFolder(t)
	const plain = ". {\ncache {\n}\n}\n"
	for _, c := range []struct{ text, same, warning string }{
		{". {\ncache {\n}", plain, `Corefile:1: the { after "." is never closed`},
		{plain + "}", plain, "Corefile:5: this } closes nothing"},
		{plain + "}\n}", plain, "Corefile:5: this } closes nothing"},
		{plain + "cache 30", plain + "cache 30 {\n}", "Corefile:5: cache stands outside any server block"},
		{plain + "loop\nhealth\n}\nb {\n}", plain + "loop {\nhealth\n}\nb {\n}", "Corefile:5: loop stands outside"},
		{plain + "}\nhealth", plain + "\\125 {\nhealth\n}", "Corefile:5: this } closes nothing"},
		{"a:54{\nlog\n}\n" + plain, "a\\05854\\123 {\nlog\n}\n" + plain, "Corefile:1: server block: ...a brace needs white space"},
		{"a,b {\n}", "a\\044b {\n}", `Corefile:1: server block: "a,b" is not a zone`},
		{"10.0.0.0/33 {\n}", "10.0.0.0\\04733 {\n}", "Corefile:1: server block: ...is not an address range"},
		{"{$EMPTY} {\nlog\n}\n" + plain, plain, "Corefile:1: the block names no zone"},
		{"{\n}\n" + plain, plain, "Corefile:1: the block names no zone"},
		{". {\ncache 30 a .b\n}", ". {\ncache 30 a\n}", "Corefile:2: cache: ...left out"},
		{". {\nlog \"\"\n}", ". {\nlog\n}", ""},
		{". {\nrewrite name {$EMPTY} a\n}", ". {\nrewrite name . a\n}", ""},
		{". {\nrewrite ttl a 4294967295\n}", ". {\nrewrite ttl a 2147483647\n}", ""},
	} {
		got := corefileLoad(t, c.text)
		if warnings := strings.Join(got.Warnings, "\n"); !corefileSays(warnings, c.warning) || c.warning == "" && warnings != "" {
			t.Errorf("%q warns %q, want %s", c.text, got.Warnings, c.warning)
		}
		got.Warnings = nil
		corefileSame(t, c.text, got, corefileLoad(t, c.same))
	}
}

func TestCorefileBlocks(t *testing.T) {
	corefileFolder(t)
	c := corefileLoad(t, "a:1 b:0 a:2 {\nbind 127.0.0.1 ::1\nkubernetes\ncache\nlog\n}\na:1 {\nbind 127.0.0.2\n}\n0/26.2.0.192.in-addr.arpa {\n}")
	got := ""
	for _, b := range c.Blocks {
		got += fmt.Sprint(b.Zone, b.Listen)
	}
	if want := "a.[127.0.0.1:1 [::1]:1 127.0.0.1:2 [::1]:2]b.[127.0.0.1:0 [::1]:0]a.[127.0.0.2:1]0/26.2.0.192.in-addr.arpa.[:53]"; got != want {
		t.Errorf("the blocks are %s, want %s", got, want)
	}
	if a, b := c.Blocks[0], c.Blocks[1]; a.Cluster != b.Cluster || a.Cache != b.Cache || a.Rules != b.Rules || c.Blocks[2].Rules != nil {
		t.Error("the zones of a block do not share its settings, or a block has rules that it never named")
	}
	if c := corefileLoad(t, "10.0.0.0/17 {\n}"); len(c.Blocks) != 128 || c.Blocks[127].Zone.String() != "127.0.10.in-addr.arpa." {
		t.Errorf("a /17 gives %d zones", len(c.Blocks))
	}

	c = corefileLoad(t, "a {\ntimeouts {\nidle 1m\n}\n}\n. {\n}\n.:54 {\n}")
	if a, root, other := c.Blocks[0].TCP, c.Blocks[1].TCP, c.Blocks[2].TCP; root != a || other == a || len(c.Warnings) > 0 {
		t.Errorf("timeouts are not those of their address: %v, %v, %v, %q", a, root, other, c.Warnings)
	}
	c = corefileLoad(t, "a {\ntimeouts {\nidle 1m\n}\n}\nb {\ntimeouts {\nidle 2m\n}\n}")
	if c.Blocks[0].TCP != c.Blocks[1].TCP || len(c.Warnings) != 1 || !corefileSays(c.Warnings[0], "Corefile:2: timeouts: ...Corefile:7") {
		t.Errorf("two timeouts on one address give %q", c.Warnings)
	}
	if c := corefileLoad(t, "a {\nprometheus :9153\nreload 5s\n}\nb {\nprometheus 0.0.0.0:9153\nreload\n}"); len(c.Endpoints) != 1 || c.Follow.Seconds() != 5 {
		t.Errorf("two blocks give %v and %v", c.Endpoints, c.Follow)
	}
}

func TestCorefileSyntaxErrors(t *testing.T) {
	corefileFolder(t, "bad", "\n\nnonsense", "open", "cache {", "ping", "import pong", "pong", "\nimport ./ping", "dir/file", "")
	for text, want := range map[string]string{
		"":                                     "Corefile:1: there is no server block",
		"# nothing\n(s) {\n}":                  "Corefile:1: there is no server block",
		". {\ncache":                           `Corefile:1: the { after "." is never closed`,
		". {\n}\n}\na {\n}":                    "Corefile:3: this } closes nothing",
		"{$UNSET} {\n}":                        "Corefile:1: there is no server block",
		". {\n\x00}":                           "Corefile:2: this is not text",
		". {\nnsid \"a\n}":                     "Corefile:2: the quote that opens here is never closed",
		". {\nnsid \"a\nb\"\nnonsense\n}":      `Corefile:4: "nonsense" is not a directive: muster -plugins`,
		". {\r\n\r\nnonsense\r\n}":             `Corefile:3: "nonsense"`,
		".:53{\nlog\n}":                        "Corefile:1: server block: ...white space",
		". {\nerrors {}\n}":                    `Corefile:2: errors: "{}" is not expected`,
		". {\nloop {}\n}":                      "Corefile:2: loop: ...a brace needs white space",
		". {\n}\nforward . 192.0.2.1":          "Corefile:3: forward stands outside any server block",
		". {\nb.test:53 {\n}\n}":               "Corefile:2: ...close the one before",
		". {\ncache {\nkeepttl {\n}\n}\n}":     "Corefile:3: cache keepttl: an option takes no braces",
		"a, {\n}":                              "Corefile:1: server block: the zones end in a comma",
		":53 {\n}":                             "Corefile:1: server block: a zone is missing",
		"a: {\n}":                              `Corefile:1: server block: "a:" is not a zone`,
		"a..b {\n}":                            `Corefile:1: server block: "a..b" is not a domain name`,
		".:65536 {\n}":                         `Corefile:1: server block: "65536" is not a port`,
		"tls://. {\n}":                         `Corefile:1: server block: "tls://.": Muster serves only dns://`,
		"https://.:443 {\n}":                   "Corefile:1: server block: ...only dns://",
		". {\nkubernetes {$UNSET}\n}":          `Corefile:2: kubernetes: its zone is empty (the variable "UNSET" is not set)`,
		"a {\n}\nA.:53 {\n}":                   "Corefile:3: the zone a. on :53 is served at Corefile:1 already",
		"a a {\n}":                             "Corefile:1: the zone a. on :53 is served",
		"a {\n}\na {\nbind 127.0.0.1\n}":       "Corefile:3: the zone a. on 127.0.0.1:53 is served",
		"(s) {\n}\n(s) {\n}":                   `Corefile:3: the snippet "s" is defined at Corefile:1`,
		"(s)":                                  "Corefile:1: the snippet...needs its lines in braces",
		". {\nimport s\n}\n(s) {\n}":           `Corefile:2: import: there is no file "s", and no snippet (s) above`,
		"import":                               "Corefile:1: import: it takes one word",
		"import a b":                           "Corefile:1: import: it takes one word",
		"import dir":                           `Corefile:1: import: "dir" is a folder`,
		"import /dev/null":                     `Corefile:1: import: "/dev/null" is not a regular file`,
		"import */*":                           "Corefile:1: import: ...one * and one ?",
		"import [ab]":                          "Corefile:1: import: ...no brackets",
		". {\nimport bad\n}":                   `bad:3: "nonsense" is not a directive`,
		". {\nimport open\n}":                  `open:1: the { after "cache" is never closed`,
		"import Corefile":                      "Corefile:1: import: these import each other without end: Corefile, then Corefile again",
		"import ping":                          "pong:2: import: these import each other without end: ping, then pong, then ping again",
		"(s) {\nimport s\n}\n. {\nimport s\n}": "Corefile:2: import: these import each other",
	} {
		corefileRefused(t, text, want)
	}
}

func withSpareMemory(t *testing.T, bytes int64) {
	before := spareMemory
	t.Cleanup(func() { spareMemory = before })
	spareMemory = func() int64 { return bytes }
}

func TestCorefileLimitsFollowTheMemoryLimit(t *testing.T) {
	corefileFolder(t, "hosts", strings.Repeat("192.0.2.1"+strings.Repeat(" "+strings.Repeat("abcdefghi.", 22)+"test", 10)+"\n", 7000))
	text := "10.0.0.0/12 {\n" + strings.Repeat("forward . 192.0.2.1\n", 300) + "}\n#" + strings.Repeat("x", 2<<20)
	withSpareMemory(t, 32<<20)
	corefileRefused(t, text, "Corefile:1: server block: ...4096 routes...memory limit")
	withSpareMemory(t, 64<<20)
	for text, want := range map[string]string{
		text: "a Corefile of this size needs 128Mi",
		"a {\nhosts hosts .\n}\nb {\nhosts hosts .\n}": "take 16 MiB, and need 81Mi to start, or 98Mi to be edited",
	} {
		report, err := corefileFlagsFor(t, text).Check()
		if err != nil || len(report.NotChecked) != 1 || !strings.Contains(report.NotChecked[0], want) {
			t.Errorf("check gives %.500q, %v, want %s", report, err, want)
		}
	}
}

func TestCorefileLimits(t *testing.T) {
	withSpareMemory(t, 32<<20)
	corefileFolder(t, "large", strings.Repeat("#", maxFileBytes))
	numbered := func(n int, format string) string {
		var text strings.Builder
		for i := range n {
			fmt.Fprintf(&text, format, i, i+1)
		}
		return text.String()
	}
	block := func(lines string) string { return ". {\n" + lines + "\n}" }
	for _, c := range []struct{ text, want string }{
		{strings.Repeat("#", 4<<20+1), "reading the Corefile: ...limit of 4 MiB"},
		{strings.Repeat("import large\n", 5), "Corefile:4: import: ...limit of 4194304 bytes"},
		{block("chaos " + strings.Repeat("x", maxWord+1)), "Corefile:2: a word has 10001 bytes"},
		{block("chaos {$BIG}{$BIG}{$BIG}"), "Corefile:2: with its variables filled in"},
		{block("chaos" + strings.Repeat(" {$BIG}", 2000)), "Corefile:2: ...limit of 4194304 bytes"},
		{strings.Repeat("a ", 250_001), "Corefile:1: ...limit of 250000 words"},
		{strings.Repeat("a { ", 100_000), "Corefile:1: braces nest deeper than the limit of 8"},
		{numbered(17, "(s%d) {\nimport s%d\n}\n") + "(s17) {\n}\nimport s0", "Corefile:47: import: imports nest deeper than the limit of 16"},
		{numbered(12, "(s%d) {\n"+strings.Repeat("import s%[2]d\n", 10)+"}\n") + "(s12) {\n}\nimport s0", "Corefile:...limit of 10000 imports"},
		{"(s) {\n" + strings.Repeat("any\n", 1000) + "}\n" + block(strings.Repeat("import s\n", 1000)), "Corefile:...limit of 250000 words"},
		{block("log" + strings.Repeat(" 10.0.0.0/17", 1000)), "Corefile:2: log: ...limit of 65536 zones"},
		{block(strings.Repeat("log\n", 20_001)), "Corefile:20002: ...limit of 20000 directives"},
		{numbered(4097, "z%d-%d {\n}\n"), "Corefile:8193: server block: ...limit of 4096 routes"},
		{"10.0.0.0/17 {\n" + numbered(33, "forward z%d-%d 192.0.2.1\n") + "}", "Corefile:1: server block: ...limit of 4096 routes"},
		{numbered(17, "z%d {\nkubernetes {\nlabels a%d\n}\n}\n"), "Corefile:82: kubernetes: ...limit of 16 different sets of watches"},
		{numbered(257, "z%d:%d {\n}\n"), "Corefile:513: ...limit of 256 addresses"},
		{block(numbered(257, "health h%d:%d\n")), "Corefile:258: health: ...limit of 256 HTTP"},
		{block("rewrite name regex " + strings.Repeat("a{1000}", 1000) + " b"), "Corefile:2: rewrite: ...limit of 100000 steps"},
		{block(strings.Repeat("template IN A {\nmatch a{1000}\n}\n", 100)), "Corefile:...template match: ...limit of 100000 steps"},
	} {
		corefileRefused(t, c.text, c.want)
	}

	if c := corefileLoad(t, block(strings.Repeat("metadata\n", 1000))); len(c.Warnings) != maxWarnings+1 {
		t.Errorf("there are %d warnings", len(c.Warnings))
	}
	corefileLoad(t, block(`template IN TXT { answer "{{.Name}} TXT x{{range .Match}}{{.}}{{end}}" }`))
	// Large files of real kinds still load.
	corefileLoad(t, block("hosts {\n"+numbered(30_000, "192.0.2.1 host-%d-%d.test\n")+"}"))
	corefileLoad(t, block(numbered(1000, `rewrite name regex (.*)\.team-%d\.example\.com {1}.team-%d.svc.cluster.local`+"\n")))
	corefileLoad(t, numbered(2000, "z%d-%d.test {\nerrors\ncache 30\nforward . 192.0.2.1\n}\n"))
}
