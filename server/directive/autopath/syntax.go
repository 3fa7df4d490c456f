package autopath

import (
	"fmt"
	"strings"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/config/corefile/syntax"
	"musterdns.io/muster/internal/config/machine"
	"musterdns.io/muster/internal/userfile"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/zone"
)

// Settings are those of the directive.
type Settings struct {
	Zones []wire.Name
	// Kubernetes puts the three domains of the client's namespace before Search.
	// It needs a Cluster with verified pod names, and does nothing without.
	Kubernetes bool
	// Search is the search list of a resolv.conf file: the one named, or with
	// Kubernetes the server's own, which the kubelet gives to pods too.
	Search []wire.Name
}

// Directive returns the directive's name.
func (*Settings) Directive() string { return "autopath" }

// Syntax reads the directive.
var Syntax = syntax.Directive{
	Form: "autopath [ZONE...] SOURCE", Repeat: syntax.LastCounts, Parse: parseLine,
	Finish:      finish,
	Differences: syntax.Always("If a later name of the search fails, the client gets the first name's denial, and searches on by itself."),
}

// readSearch returns the search list of a resolv.conf file.
func readSearch(path string) (search []wire.Name, err error) {
	conf, err := userfile.ReadResolvConf(path)
	if err != nil {
		return nil, err
	}
	for _, domain := range conf.Search {
		name, err := wire.ParseName(domain)
		if err != nil {
			return nil, err
		}
		search = append(search, name)
	}
	return search, nil
}

func parseLine(b *syntax.ServerBlock, args []string) (err error) {
	a, source := &Settings{}, args[len(args)-1]
	if a.Zones, err = b.ParseZones(args[:len(args)-1], b.Zones); err != nil {
		return err
	}
	b.Block.Set(a)
	switch {
	case strings.EqualFold(source, "@kubernetes"):
		a.Kubernetes = true
		// The server's own search domains are those that the kubelet adds to each pod's.
		if !b.FileIs(config.NodeResolvConf, machine.Promised) {
			if a.Search, err = readSearch(config.NodeResolvConf); err != nil && !b.Thorough {
				b.Warn("only the cluster's own search domains are tried: %v", err)
			}
		}
	case strings.HasPrefix(source, "@"):
		return fmt.Errorf("%q is not a source of search domains: write @kubernetes, or the path of a resolv.conf file", source)
	default:
		if _, err := b.Existing(source); err != nil {
			return err
		}
		if !b.FileIs(source, machine.Readable) {
			break
		}
		if a.Search, err = readSearch(b.Machine.Local(source)); err != nil {
			return err
		} else if len(a.Search) == 0 {
			b.Warn("it has no effect, since %q has no search line", source)
		}
	}
	return b.Options(nil)
}

func finish(b *syntax.ServerBlock) error {
	s, _ := config.Find[*Settings](b.Block)
	if cluster := b.Block.Cluster; s.Kubernetes && (cluster == nil || cluster.Authority.Pods != zone.PodsVerified) {
		b.WarnNoEffect("autopath", "@kubernetes needs a kubernetes directive with pods verified in the same block")
	}
	return nil
}
