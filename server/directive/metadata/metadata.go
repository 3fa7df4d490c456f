// Package metadata reads the metadata directive, which gives a block's queries their labels.
// Views need them before a block is chosen, so the resolver works them out.
package metadata

import (
	"musterdns.io/muster/internal/config/corefile/syntax"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/zone"
)

// Syntax reads the directive.
var Syntax = syntax.Directive{
	Form: "metadata [ZONE...]", Repeat: syntax.Once, Parse: parseLine,
	Finish: finish, Risks: risks,
}

func parseLine(b *syntax.ServerBlock, args []string) error {
	zones, err := b.ParseZones(args, b.Zones)
	if err != nil {
		return err
	}
	b.Block.Metadata = append([]wire.Name{}, zones...)
	return b.Options(nil)
}

func finish(b *syntax.ServerBlock) error {
	cluster := b.Block.Cluster
	for _, use := range b.LabelUses {
		switch {
		case use.OfClient() && (cluster == nil || cluster.Authority.Pods != zone.PodsVerified):
			b.WarnAt(use.At, "the label %s never has a value: it needs a kubernetes directive with pods verified in the same block", use.Name)
		case use.OfName() && cluster == nil:
			b.WarnAt(use.At, "the label %s never has a value: it needs a kubernetes directive in the same block", use.Name)
		}
	}
	return nil
}

func risks(b *syntax.ServerBlock) []string {
	for _, use := range b.LabelUses {
		if use.OfClient() {
			return []string{
				"A Pod on the host's network has no client labels.",
				"A view, template or EDNS rule that needs the client's Pod waits up to 500 ms for one that is not known. --pod-cidr spares other clients that wait.",
			}
		}
	}
	return nil
}
