package forward

import (
	"fmt"
	"strings"

	"musterdns.io/muster/internal/config/corefile/syntax"
	"musterdns.io/muster/internal/config/parse"
	"musterdns.io/muster/internal/wire"
)

// checkUpstreamHosts finds the upstreams whose host names will not resolve, where CoreDNS exits at
// the start. It asks no resolver, since that of the checking machine is not the server's.
func checkUpstreamHosts(b *syntax.ServerBlock) error {
	return b.RecoverEach(b.Head.Body, func(s *syntax.Statement) error {
		if s.Name() != "forward" {
			return nil
		}
		for _, word := range s.Args()[1:] {
			u, err := parse.Upstream(b.Machine, word, true)
			if err != nil || u.Host == "" {
				continue
			}
			const fix = "write the upstream's address, or its host name in lower case"
			// A search domain could make a word in capitals resolve, so a server tries it.
			capitals := !strings.Contains(u.Host, ".") && strings.Contains(word, strings.ToUpper(u.Host))
			switch {
			case neverResolves(u.Host):
				return s.Blame("forward", fmt.Errorf("%q is a placeholder, or a name that no host can have: write the upstream's address", word))
			case capitals && b.Thorough:
				return s.Blame("forward", fmt.Errorf("%q looks like a placeholder: %s", word, fix))
			case capitals:
				b.WarnAt(s.At, "forward: %q looks like a placeholder: %s", word, fix)
			default:
				b.Unchecked(s.At, "%q is taken for a host name, and was not looked up: see that the server can resolve it", word)
			}
		}
		return nil
	})
}

var invalidZone = wire.MustName("invalid") // RFC 6761 section 6.4

// neverResolves reports whether a host name is too long, is reserved, or has a part of the form __NAME__.
func neverResolves(host string) bool {
	name, err := wire.ParseName(host)
	return err != nil || invalidZone.Covers([]byte(name)) || strings.HasPrefix(host, "__") || strings.Contains(host+".", "__.")
}
