package view

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/expr-lang/expr"
	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config/corefile/syntax"
	"musterdns.io/muster/internal/limit"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/server/resolver"
)

// takes returns whether a view of one expression takes the query that oracle describes.
func takes(source string) (bool, error) {
	parser := syntax.NewParser(syntax.Environment{SpareMemory: limit.LeastSpare}, nil)
	holds, err := compile(&syntax.ServerBlock{Parser: parser, Head: new(syntax.Statement)}, source)
	if err != nil {
		return false, err
	}
	req := &resolver.Request{Remote: netip.MustParseAddrPort("10.1.2.3:4000"), Length: 44, StatedSize: 1232}
	req.SetName([]byte(wire.MustName("web.example.test")))
	req.Client, req.ID, req.DO = req.Remote.Addr(), 7, true
	view := Settings{expressions: []expression{{source, holds}}}
	return view.Takes(&resolver.Question{Request: req, Name: req.Name(), Type: dns.TypeAAAA, Class: dns.ClassINET}), nil
}

func always[T any](value T) func() T { return func() T { return value } }

// oracle has the library's own compiler and machine, which CoreDNS uses, work an expression out.
func oracle(source string) (holds bool, err error) {
	env := map[string]any{
		"name": always("web.example.test."), "type": always("AAAA"), "class": always("IN"), "proto": always("udp"),
		"client_ip": always("10.1.2.3"), "port": always("4000"),
		"size": always(44), "bufsize": always(1232), "id": always(7), "opcode": always(0), "do": always(true),
		"incidr": func(addr, cidr string) (bool, error) {
			_, network, err := net.ParseCIDR(cidr)
			if err != nil || net.ParseIP(addr) == nil {
				return false, errors.New("it is no address, or no range")
			}
			return network.Contains(net.ParseIP(addr)), nil
		},
	}
	program, err := expr.Compile(source, expr.Env(env), expr.DisableBuiltin("type"))
	if err != nil {
		return false, err
	}
	result, err := expr.Run(program, env)
	return result == true, err
}

var examples = map[string]bool{
	`incidr(client_ip(), '10.1.0.0/16')`:                                    true,
	`incidr(client_ip(), '10.1.2.9/24')`:                                    true,
	`incidr(client_ip(), '::ffff:10.1.0.0/112')`:                            true,
	`incidr(client_ip(), '::/0')`:                                           false,
	`incidr('2001:db8::1', '2001:0DB8::/32')`:                               true,
	`!incidr(name(), '10.0.0.0/8')`:                                         false, // it fails
	`!incidr(client_ip(), 'nonsense')`:                                      false,
	`do() || incidr(client_ip(), 'nonsense')`:                               true,
	`type() in ['A', 'AAAA',]`:                                              true,
	`type() not in []`:                                                      true,
	`'udp' in [class(), proto()]`:                                           true,
	`name() matches '^web\\..*\\.test\\.$'`:                                 true,
	"name() matches `^web\\.e`":                                             true,
	`name() not matches 'example'`:                                          false,
	`name() endsWith '.test.' and port() == "4000"`:                         true,
	`512 < bufsize() <= 1232 < 4096`:                                        true,
	`512 < bufsize() < 1232`:                                                false,
	`bufsize() in 512..0x4d0 && id() == 007`:                                true,
	`id() % opcode() == 0 || do()`:                                          false,
	`1_000 - 2 * -3 == 1006`:                                                true,
	`true || false && false`:                                                true,
	`name() == 'web' + (do() ? '.example' : '') + '.test.' /* a comment */`: true,
	`name()`: false,
}

func TestExpressions(t *testing.T) {
	for source, want := range examples {
		theirs, _ := oracle(source)
		if got, err := takes(source); err != nil || got != want || theirs != want {
			t.Errorf("%s gives %t, %v, and in the library %t; want %t", source, got, err, theirs, want)
		}
	}
}

// grammar makes expressions of each type. It leaves brackets out at random, so some have a mistake.
type grammar struct{ *rand.Rand }

func (g grammar) expand(kind byte, depth int) string {
	forms := map[byte][2][]string{
		'B': {{"do()", "true", "false", "incidr(client_ip(), '10.0.0.0/8')"}, {
			"$B && $B", "$B || $B", "$B and $B", "$B or $B", "!$B", "not $B", "$B == $B", "$B != $B", "$B ? $B : $B",
			"$N == $N", "$N != $N", "$N < $N", "$N <= $N < $N", "$N > $N", "$N >= $N", "$N in [$N, $N]", "$N in 1..50", "$N not in 0..7",
			"$S == $S", "$S != $S", "$S < $S", "$S >= $S", "$S contains $S", "$S startsWith $S", "$S not endsWith $S", "$S in [$S, $S]", "$S matches '^[uw]'",
		}},
		'N': {{"id()", "size()", "opcode()", "7", "2", "44"}, {"$N + $N", "$N - $N", "$N * $N", "$N % 5", "- $N", "$B ? $N : $N"}},
		'S': {{"name()", "type()", "proto()", "port()", "'udp'", "'A'", "''"}, {"$S + $S", "$B ? $S : $S"}},
	}[kind]
	if depth == 0 || kind != 'B' && g.IntN(2) == 0 {
		return forms[0][g.IntN(len(forms[0]))]
	}
	parts := strings.Split(forms[1][g.IntN(len(forms[1]))], "$")
	for i, part := range parts[1:] {
		parts[1+i] = g.expand(part[0], g.IntN(depth)) + part[1:]
	}
	if g.IntN(3) == 0 {
		return strings.Join(parts, "")
	}
	return "(" + strings.Join(parts, "") + ")"
}

func TestExpressionsMeanWhatTheyDoInTheLibrary(t *testing.T) {
	g, outcomes := grammar{rand.New(rand.NewPCG(1, 2))}, map[bool]int{}
	for range 3000 {
		source := g.expand('B', 4)
		got, refused := takes(source)
		want, err := oracle(source)
		switch {
		case refused == nil && (err != nil || got != want):
			t.Errorf("%s gives %t, and in the library %t, %v", source, got, want, err)
		case refused == nil:
			outcomes[got]++
		case !strings.Contains(refused.Error(), " a "): // only the types may be wrong
			t.Errorf("%s is refused: %v", source, refused)
		}
	}
	if outcomes[true] < 1000 || outcomes[false] < 1000 {
		t.Errorf("the outcomes are %v", outcomes)
	}
}

func TestTheLimitsOfAnExpression(t *testing.T) {
	var ranges []string
	for i := range 4000 {
		ranges = append(ranges, fmt.Sprintf("incidr(client_ip(), '10.%d.%d.0/24')", 16-i/250, i%250))
	}
	if got, err := takes(strings.Join(ranges, " || ")); err != nil || !got {
		t.Errorf("4000 ranges give %t, %v", got, err)
	}
	// Each level works the one inside it out twice.
	doubled := func(before, after string) string {
		return strings.Repeat(before, 30) + "id()" + strings.Repeat(after, 30) + " == 7"
	}
	for source, want := range map[string]string{
		doubled("(", " in [1, 7] ? 7 : 0)"):                          "1000000 steps",
		doubled("(", " in 1..7 ? 7 : 0)"):                            "1000000 steps",
		doubled("(1 < ", " < 9 ? 7 : 0)"):                            "1000000 steps",
		strings.Repeat("(", 101) + "do()" + strings.Repeat(")", 101): "limit of 100",
		strings.Repeat("!", 200) + "do()":                            "limit of 100",
		strings.Repeat("do() || ", 40_000) + "do()":                  "may have 262144",
	} {
		if _, err := takes(source); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20s gives %v", source, err)
		}
	}
}

func FuzzExpression(f *testing.F) {
	for source := range examples {
		f.Add(source)
	}
	f.Fuzz(func(t *testing.T, source string) {
		if strings.Contains(source, "server_") || strings.Contains(source, "metadata") {
			return // these need a server
		}
		got, err := takes(source)
		if err != nil {
			return
		}
		// The library works x || true out at load, and so never meets a failure of x.
		mayFail := strings.Contains(source, "%") || strings.Contains(source, "incidr")
		if want, err := oracle(source); err == nil && got != want && (got || !mayFail) {
			t.Errorf("%q gives %t, and in the library %t", source, got, want)
		}
	})
}
