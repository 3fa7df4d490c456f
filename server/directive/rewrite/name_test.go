package rewrite

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"musterdns.io/muster/internal/wire"
)

// The oracle is the same pattern without its names.
func TestANameInWireFormIsRewrittenAsItsTextIs(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	labels := []string{"a", "a", "b", "ba", "00", `\200`, `b\.a`, `\001a`, "@", `\@`, `\097`, strings.Repeat("x", 63), strings.Repeat("x", 63) + "." + strings.Repeat("y", 63)}
	text := func(most int) string {
		picked := make([]string, random.IntN(most+1))
		for i := range picked {
			picked[i] = labels[random.IntN(len(labels))]
		}
		return strings.Join(picked, ".")
	}
	inWireForm := 0
	for range 50_000 {
		dots := [...][2]string{{"", ""}, {".", "."}, {".", "."}, {".", ""}, {"", "."}}[random.IntN(5)]
		from := text(2)
		p := newPattern(FieldName, []MatchKind{MatchExact, MatchSuffix, MatchSuffix}[random.IntN(3)], dots[0]+from, dots[1]+text(2))
		name, err := wire.ParseName(text(3) + []string{"", ".", `\.`, `\2`}[random.IntN(4)] + from)
		if err != nil {
			continue
		}
		var a wire.Arena
		got, matches, err := p.rewrite(&a, &lazyName{name: name})
		want, wantMatch, wantErr := (&Pattern{Kind: p.Kind, From: p.From, To: p.To}).rewrite(&a, &lazyName{name: name})
		if matches != wantMatch || matches && got != want || (err == nil) != (wantErr == nil) {
			t.Fatalf("%q to %q makes %s %s, %t, %v; want %s, %t, %v", p.From, p.To, name, got, matches, err, want, wantMatch, wantErr)
		}
		if matches && p.fromName != "" {
			inWireForm++
		}
	}
	if inWireForm < 1000 {
		t.Errorf("only %d patterns with names have matched", inWireForm)
	}
}

func FuzzGroupReferences(f *testing.F) {
	for _, to := range []string{"{1}.{2}", "{0}{3}{4}", "{{1}}", "{}{a}{1", "{0001}{00001}", "{12{1}", "a{"} {
		f.Add(to)
	}
	reference := regexp.MustCompile(`\{(?:000|00|0)?[0-3]\}`)
	f.Fuzz(func(t *testing.T, to string) {
		p := Pattern{Kind: MatchRegex, To: to, Regexp: regexp.MustCompile(`(\{2\})(b)(c)?`)}
		want := reference.ReplaceAllStringFunc(to, func(use string) string { return []string{"{2}b", "{2}", "b", ""}[use[len(use)-2]-'0'] })
		if got, _ := p.Apply("a{2}b"); got != want {
			t.Errorf("%q gives %q, want %q", to, got, want)
		}
	})
}
