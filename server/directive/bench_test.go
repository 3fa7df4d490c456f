package directive_test

import (
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"musterdns.io/muster/internal/config/flags"
	"musterdns.io/muster/internal/test/cases"
	"musterdns.io/muster/internal/test/testserver"
	"musterdns.io/muster/server"
)

// repeated starts a server whose block has n directives. In each, THIS is its number and NEXT the next one's.
func repeated(tb testing.TB, directive string, n int) *server.Server {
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
	check(os.WriteFile(path, []byte(".:0 {\nbind 127.0.0.1\n"+text.String()+"}\n"), 0o600))
	parsed, err := flags.Parse([]string{"-conf", path, "--admin="}, func(string) (string, bool) { return "", false })
	check(err)
	c, err := parsed.Load()
	check(err)
	s := server.New(server.Options{Log: slog.New(slog.DiscardHandler), Registry: prometheus.NewRegistry()})
	tb.Cleanup(s.Close)
	check(s.Apply(c, nil))
	return s
}

// BenchmarkManyRules has a query meet every rule. If cost follows their number, ns/rule stays level.
func BenchmarkManyRules(b *testing.B) {
	const answer = "answer \"{{.Name}} 60 A 192.0.2.1\"\n"
	query, client := testserver.Pack(b, cases.Query("n0000.example.test A")), netip.MustParseAddrPort("127.0.0.1:1")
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
				s := repeated(b, c.directive, n)
				b.ReportAllocs()
				for b.Loop() {
					if reply, _ := s.Query(b.Context(), query, client); reply == nil {
						b.Fatal("there is no reply")
					}
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*n), "ns/rule")
			})
		}
	}
}
