package rewrite

import (
	"fmt"
	"strings"

	"musterdns.io/muster/internal/wire"
)

// A pattern is about a name's text. But to write that and read the result costs more than the rest of a rewrite,
// so the usual exact and suffix patterns take a name in wire form, wherever that is sure to give the same.

// lazyName is a name in lower case. Its text is empty until a pattern needs it.
type lazyName struct {
	name wire.Name
	text string
}

func (n *lazyName) textIn(a *wire.Arena) string {
	if n.text == "" {
		n.text = a.Text(n.name)
	}
	return n.text
}

// setNames gives a pattern its From and To in wire form, if both are whole names that are spelled as usual.
func (p *Pattern) setNames() {
	from, to := p.From, p.To
	if p.onlyBelow = p.Kind == MatchSuffix && strings.HasPrefix(from, ".") && strings.HasPrefix(to, "."); p.onlyBelow {
		from, to = from[1:], to[1:]
	}
	fromName, fromErr := wire.ParseName(from)
	toName, toErr := wire.ParseName(to)
	switch {
	case p.Kind != MatchExact && p.Kind != MatchSuffix, fromErr != nil, toErr != nil:
	case fromName == wire.Root || toName == wire.Root || fromName.String() != from || strings.Contains(from, `\`):
	case p.Kind == MatchSuffix && !p.onlyBelow && '0' <= from[0] && from[0] <= '9': // it may match the end of an escape, such as \200
	default:
		p.fromName, p.toName = fromName, toName
	}
}

// rewrite returns what a pattern makes of a name, if it matches.
func (p *Pattern) rewrite(a *wire.Arena, n *lazyName) (_ wire.Name, matches bool, _ error) {
	switch {
	case p.fromName == "":
	case p.Kind == MatchExact:
		return p.toName, n.name == p.fromName, nil
	default:
		switch labels, below := p.fromName.Cut([]byte(n.name)); {
		case !below && !strings.HasSuffix(string(n.name), string(p.fromName[1:])), below && p.onlyBelow && len(labels) == 0:
			return "", false, nil
		case below && len(labels)+len(p.toName) <= wire.MaxName:
			return a.Name(append(append(a.Buffer(), labels...), p.toName...)), true, nil
		}
		// The suffix may begin within a label, or the result is too long.
	}
	text, matches := p.replace(a, n.textIn(a))
	if !matches {
		return "", false, nil
	}
	name, err := parseRewritten(a, text)
	return name, true, err
}

func parseRewritten(a *wire.Arena, text string) (wire.Name, error) {
	name, err := a.ParseName(text)
	if err != nil {
		return "", fmt.Errorf("invalid name after rewrite: %w", err)
	}
	return name, nil
}
