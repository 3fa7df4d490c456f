package diff

import (
	"regexp"
	"regexp/syntax"
	"strings"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/wire"
)

// maxBranches bounds the names that one expression gives for its alternatives.
const maxBranches = 8

// sampler makes up names that a regular expression matches.
type sampler struct {
	pattern  *regexp.Regexp
	tree     *syntax.Regexp
	branches int
}

func newSampler(pattern *regexp.Regexp) sampler {
	tree, _ := syntax.Parse(pattern.String(), syntax.Perl) // it has compiled
	return sampler{pattern, tree, min(widestChoice(tree), maxBranches)}
}

func widestChoice(re *syntax.Regexp) int {
	widest := 1
	if re.Op == syntax.OpAlternate {
		widest = len(re.Sub)
	}
	for _, sub := range re.Sub {
		widest = max(widest, widestChoice(sub))
	}
	return widest
}

// names returns a name in a domain for each alternative. The words go into the expression's open parts in turn, where they fit.
func (s sampler) names(domain wire.Name, words []string) (names []wire.Name) {
	for branch := range s.branches {
		w := sampleWriter{words: words, branch: branch}
		w.write(s.tree)
		text := strings.ToLower(strings.Trim(w.String(), "."))
		// An expression need not match the whole name.
		for _, candidate := range []string{text, words[0] + "." + text, text + "." + domain.String(), words[0] + "." + text + "." + domain.String()} {
			name, err := wire.ParseName(strings.ReplaceAll(strings.TrimPrefix(candidate, "."), "..", "."))
			if err == nil && domain.Covers([]byte(name)) && s.pattern.MatchString(name.String()) {
				names = config.AppendNew(names, name)
				break
			}
		}
	}
	return names
}

type sampleWriter struct {
	strings.Builder
	words  []string
	used   int
	branch int
}

func (w *sampleWriter) write(re *syntax.Regexp) {
	if w.Len() > wire.MaxName {
		return
	}
	switch re.Op {
	case syntax.OpLiteral:
		w.WriteString(string(re.Rune))
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL: // people leave the dots of a name unescaped
		w.WriteByte('.')
	case syntax.OpCharClass:
		const preferred = "a1-bcdefghijklmnopqrstuvwxyz234567890_."
		if at := strings.IndexFunc(preferred, func(c rune) bool { return takes(re, c) }); at >= 0 {
			w.WriteByte(preferred[at])
		}
	case syntax.OpConcat, syntax.OpCapture:
		for _, sub := range re.Sub {
			w.write(sub)
		}
	case syntax.OpAlternate:
		w.write(re.Sub[w.branch%len(re.Sub)])
	case syntax.OpStar, syntax.OpPlus:
		word := w.words[min(w.used, len(w.words)-1)]
		if strings.ContainsFunc(word, func(c rune) bool { return !takes(re.Sub[0], c) }) {
			w.write(re.Sub[0])
		} else {
			w.used++
			w.WriteString(word)
		}
	case syntax.OpRepeat:
		for range max(re.Min, min(re.Max, 1)) {
			if re.Sub[0].Op == syntax.OpAnyCharNotNL {
				w.WriteByte('a')
			} else {
				w.write(re.Sub[0])
			}
		}
	default: // an anchor, or something optional
	}
}

// takes reports whether an expression is a class that has a character.
func takes(re *syntax.Regexp, c rune) bool {
	for i := 0; re.Op == syntax.OpCharClass && i < len(re.Rune); i += 2 {
		if re.Rune[i] <= c && c <= re.Rune[i+1] {
			return true
		}
	}
	return re.Op == syntax.OpAnyChar || re.Op == syntax.OpAnyCharNotNL
}
