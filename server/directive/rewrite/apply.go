package rewrite

// Apply returns what a pattern makes of a name's text, if it matches.
func (p *Pattern) Apply(text string) (rewritten string, matches bool) {
	if !p.matches([]byte(text)) {
		return "", false
	}
	return p.replace(text), true
}
