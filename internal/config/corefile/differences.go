package corefile

import (
	"cmp"
	"fmt"
	"slices"

	"musterdns.io/muster/internal/config"
)

// Difference is a deliberate difference from CoreDNS.
type Difference struct {
	// Topic is a directive and its first place, or "everywhere".
	Topic string
	Text  string
}

// gravest are the directives whose differences come first.
var gravest = []string{"kubernetes", "forward", "cache"}

// Differences lists them under their topics. Flags change some, so those must have been applied to the Config.
func (f *File) Differences() (all []Difference) {
	for _, name := range config.AppendNew(slices.Clone(gravest), Directives()...) {
		d, topic := findDirective(name), ""
		var texts []string
		for _, b := range f.blocks {
			if at, ok := b.Uses[name]; ok && d.Differences != nil {
				topic = cmp.Or(topic, fmt.Sprintf("%s (%s)", name, at))
				texts = config.AppendNew(texts, d.Differences(b.ServerBlock)...)
			}
		}
		for _, text := range texts {
			all = append(all, Difference{topic, text})
		}
	}
	everywhere := []string{
		"A reload keeps sockets, watches and cache.",
		"After SIGTERM the watches go on, and the exit waits for 3 s without a query, up to 25 s or lameduck if that is longer.",
		"SIGUSR2 is ignored.",
	}
	if s := f.parser.Capitals; s != nil {
		everywhere = append(everywhere, fmt.Sprintf("Directives and options may have capitals, as at %s. CoreDNS refuses those, so a rollback needs lower case.", s.At))
	}
	for _, text := range everywhere {
		all = append(all, Difference{"everywhere", text})
	}
	return all
}
