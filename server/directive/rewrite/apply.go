package rewrite

import "musterdns.io/muster/internal/wire"

// Apply returns what a pattern makes of a name's text, if it matches.
func (p *Pattern) Apply(text string) (rewritten string, matches bool) {
	return p.replace(new(wire.Arena), text)
}
