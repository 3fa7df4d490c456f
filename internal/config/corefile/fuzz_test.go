package corefile_test

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"musterdns.io/muster/internal/config/corefile"
	"musterdns.io/muster/internal/config/corefile/syntax"
	"musterdns.io/muster/internal/config/machine"
	"musterdns.io/muster/internal/limit"
	"musterdns.io/muster/internal/test/testconfig"
)

// FuzzCorefile checks that any text gives either an error with its place or a Config that a server can use,
// and that the way in which it is saved makes no difference.
func FuzzCorefile(f *testing.F) {
	for _, text := range corefileDistributions(f) {
		f.Add(text)
	}
	for _, lines := range []string{
		"import s; import *.more; nsid {$DOMAIN} \"a\\\"b\" # c",
		"kubernetes 10.0.0.0/17 fd00::/9 a { labels a in (b); namespaces a; endpoint a:1; tls a b c; apiserver_qps 1 }; k8s_external { apex a }",
		"forward a tls://[::1%a]:1 { health_check 1s domain a no_rec; next NXDOMAIN; except b; expire 1s max_age 2s }; autopath a b",
		"cache 1 a { serve_stale 1h verify 1s 1s 1s; prefetch 1 1m 10%; success 1 2 3; disable denial }",
		"rewrite continue { name regex (a) {1}; answer name (b) {1} value c d }; rewrite ttl a 1-; rewrite rcode a 2 3; rewrite cname a b; rewrite type A ANY",
		"acl { block type A net ::/0 * }; header { query set aa }; errors { consolidate 1s a info show_first }; log a {common} { class all }",
		"template IN A { answer \"{{.Name}} A 0.0.0.0\"; ederror 1 a }; file a b { reload 1s }; timeouts { idle 1 }; bind ::1 a { except ::2 }; root a",
	} {
		f.Add("(s) {\nany\n}\n" + testconfig.Block(lines))
	}
	file := filepath.Join(f.TempDir(), "Corefile")
	placed := regexp.MustCompile("^" + regexp.QuoteMeta(file) + `:[1-9][0-9]*: \S`)
	// The machine's own files stay out of it.
	outside := regexp.MustCompile(`(^|[^\w.:{/])/|\.\./`)
	f.Fuzz(func(t *testing.T, text string) {
		if outside.MatchString(text) {
			return
		}
		env := syntax.Environment{Machine: new(machine.Host), LookupEnv: testconfig.Env, SpareMemory: limit.LeastSpare, Port: 53}
		if len(text)%2 == 0 {
			env.Machine, env.Thorough = &machine.Host{Missing: machine.Unknown}, true
		}
		load := func(text string) (*corefile.File, error) { return corefile.Load(file, []byte(text), env) }
		l, err := load(text)
		if err != nil {
			if !placed.MatchString(err.Error()) {
				t.Fatalf("the error has no place: %v", err)
			}
			return
		}
		c := l.Config()
		for _, warning := range c.Warnings {
			if !placed.MatchString(warning) {
				t.Fatalf("the warning has no place: %s", warning)
			}
		}
		if len(c.Blocks) == 0 {
			t.Fatal("there are no blocks")
		}
		for _, d := range l.Differences() {
			if d.At.Line == 0 || d.Text == "" {
				t.Fatalf("a difference is incomplete: %+v", d)
			}
		}
		for _, b := range c.Blocks {
			if b.Zone == "" || len(b.Listen) == 0 && !env.Thorough || b.Cluster != nil && len(b.Cluster.Authority.Domains) == 0 {
				t.Fatalf("a block is incomplete: %+v", b)
			}
			for _, forward := range b.Forwards {
				if len(forward.Upstreams) == 0 || forward.Timeout <= 0 || forward.Health.Interval <= 0 {
					t.Fatalf("a forward is incomplete: %+v", forward)
				}
			}
		}

		if strings.Contains(text, "\r") || strings.ToValidUTF8(text, "") != text {
			return
		}
		saved := "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")
		again, err := load(saved)
		if err != nil || again.Config().Digest != c.Digest {
			t.Fatalf("with a BOM and CRLF it has another digest, or the error %v", err)
		}
		testconfig.Same(t, "a BOM and CRLF", again.Config(), c)
	})
}
