package route

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/wire"
)

// repeated compiles a block with n directives. In each, THIS is its number and NEXT the next one's.
func repeated(tb testing.TB, directive string, n int) *Rules {
	tb.Helper()
	var text strings.Builder
	for i := range n {
		text.WriteString(strings.NewReplacer("THIS", fmt.Sprintf("%04d", i), "NEXT", fmt.Sprintf("%04d", i+1)).Replace(directive) + "\n")
	}
	path := filepath.Join(tb.TempDir(), "Corefile")
	check := func(err error) {
		if tb.Helper(); err != nil {
			tb.Fatal(err)
		}
	}
	check(os.WriteFile(path, []byte(". {\n"+text.String()+"}\n"), 0o600))
	flags, err := config.ParseFlags([]string{"-conf", path}, func(string) (string, bool) { return "", false })
	check(err)
	c, err := flags.Load()
	check(err)
	r, err := Compile(c.Blocks[0].Rules, "", slog.New(slog.DiscardHandler))
	check(err)
	tb.Cleanup(r.Close)
	return r
}

// BenchmarkManyRules has a query meet every rule. If cost follows their number, ns/rule stays level.
func BenchmarkManyRules(b *testing.B) {
	const answer = "answer \"{{.Name}} 60 A 192.0.2.1\"\n"
	name := []byte(wire.MustName("n0000.example.test"))
	for _, c := range []struct{ name, directive string }{
		{"template-zone", "template IN A zTHIS.test {\n" + answer + "}"},
		{"template-anchored", "template IN A {\nmatch ^tTHIS[.]example[.]test[.]$\n" + answer + "fallthrough\n}"},
		{"template-unanchored", "template IN A {\nmatch [a-z]+THIS[.]other[.]\n" + answer + "fallthrough\n}"},
		{"rewrite-missed", "rewrite continue name exact mTHIS.example.test mNEXT.example.test"},
		{"rewrite-chained", "rewrite continue name exact nTHIS.example.test nNEXT.example.test"},
		{"rewrite-regex", "rewrite continue name regex ^nTHIS[.](.*)[.]$ nNEXT.{1} answer auto"},
		{"rewrite-ttl", "rewrite continue ttl suffix test 30"},
	} {
		for _, n := range []int{200, 2000} {
			b.Run(fmt.Sprint(c.name, "/", n), func(b *testing.B) {
				r := repeated(b, c.directive, n)
				b.ReportAllocs()
				for b.Loop() {
					if w := r.Rewrite(name, dns.TypeA, dns.ClassINET); w != nil {
						if len(w.applied) != n {
							b.Fatalf("%d rules applied: %v", len(w.applied), w.Err)
						}
						w.Undo(&dns.Msg{Answer: []dns.RR{&dns.A{Hdr: dns.RR_Header{Name: w.Name.String()}}}}, nil)
					}
					r.MatchTemplate(name, dns.TypeA, dns.ClassINET)
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*n), "ns/rule")
			})
		}
	}
}
