package flags

import (
	"errors"
	"io"
	"maps"
	"net/netip"
	"slices"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/config/machine"
	"musterdns.io/muster/internal/config/parse"
)

// Diff is the command line of muster diff: the server's flags, and a few more.
type Diff struct {
	*Flags
	// Against is the server to compare with, and Rate the most queries a second that it is sent.
	Against netip.AddrPort
	Rate    int
}

// ParseDiff reads the command line of muster diff.
func ParseDiff(args []string, lookupEnv func(string) (string, bool)) (*Diff, error) {
	d, set := new(Diff), newFlagSet()
	set.group("Flags, besides the server's:")
	withoutEnv(scalar(set, &d.Against, "against", "ADDR", "", "the running server, as IP[:PORT]", parse.ServerAddr))
	withoutEnv(scalar(set, &d.Rate, "rate", "N", "1000", "send it at most this many queries a second", parse.QueryRate))
	var err error
	if d.Flags, err = parseWith(set, new(machine.Host), args, lookupEnv); err != nil {
		return nil, err
	}
	set.groups = set.groups[:1]
	if !d.Help && !d.Against.IsValid() {
		return nil, errors.New("diff needs --against ADDR, the server to compare with (see muster diff --help)")
	}
	return d, nil
}

// Usage writes the flags that only diff has.
func (d *Diff) Usage(w io.Writer) { d.set.help(w) }

// Load returns the configuration of a server that answers as the real one would,
// but on a loopback port of its own, with no upstreams, logs or access rules.
func (d *Diff) Load() (*config.Config, error) {
	c, err := d.Flags.Load()
	if err != nil {
		return nil, err
	}
	var blocks []*config.Block
	for _, first := range c.Blocks {
		if first.Cluster == nil || len(blocks) > 0 {
			continue
		}
		for _, b := range c.Blocks {
			if !slices.Contains(b.Listen, first.Listen[0]) {
				continue
			}
			private := *b
			private.Listen, private.Forwards, private.Unanswered = []config.Listen{{Addr: netip.AddrFrom4([4]byte{127, 0, 0, 1})}}, nil, dns.RcodeRefused
			private.Directives = maps.Clone(b.Directives)
			for _, name := range []string{"acl", "errors", "log"} {
				delete(private.Directives, name)
			}
			blocks = append(blocks, &private)
		}
	}
	if len(blocks) == 0 {
		return nil, errors.New("the Corefile has no kubernetes directive, so there are no cluster names to compare")
	}
	return &config.Config{Blocks: blocks, FilterAAAA: c.FilterAAAA}, nil
}
