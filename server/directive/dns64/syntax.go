package dns64

import (
	"fmt"
	"net/netip"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/config/corefile/syntax"
	"musterdns.io/muster/internal/wire"
)

// Syntax reads the directive.
var Syntax = syntax.Directive{
	Form: "dns64 [PREFIX]", Repeat: syntax.Adds, Parse: parseLine,
	Differences: syntax.Always("A translated reply keeps the AA and RA flags of the reply for A. While the cluster has not synced, or if no upstream replies for A, the name gets SERVFAIL and not NODATA."),
}

// wellKnownPrefix is that of RFC 6052 section 2.1.
var wellKnownPrefix = netip.MustParsePrefix("64:ff9b::/96")

func parseLine(b *syntax.ServerBlock, args []string) error {
	rules, ok := config.Find[config.DNS64](b.Block)
	if !ok {
		rules = config.DNS64{{Zone: wire.Root, Prefix: wellKnownPrefix}}
		b.Block.Set(rules)
	}
	rule := &rules[0]
	prefix := syntax.One(&rule.Prefix, parsePrefix)
	if err := syntax.InTurn(prefix)(args); err != nil {
		return err
	}
	return b.Options(syntax.Options{"prefix PREFIX": prefix, "translate_all": syntax.On(&rule.TranslateAll), "allow_ipv4": syntax.On(&rule.AllowIPv4)})
}

func parsePrefix(text string) (netip.Prefix, error) {
	prefix, err := netip.ParsePrefix(text)
	if err != nil || !config.IsDNS64Prefix(prefix) {
		return prefix, fmt.Errorf("%q is not an IPv6 prefix such as %s, whose length is a multiple of 8 from 32 to 96", text, wellKnownPrefix)
	}
	return prefix.Masked(), nil
}
