package mirror

import (
	"fmt"
	"slices"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/zone"
)

// blockID tells the blocks of one address apart, but for views of one name.
type blockID struct {
	zone    wire.Name
	hasView bool
	view    string
}

func idOf(b *config.Block) blockID { return blockID{b.Zone, b.HasView, b.View} }

// kind returns the kind of the settings' record. An agent that knows no views would give all clients one block's answers, so it must refuse them.
func (s Settings) kind() kind {
	if len(s.views) > 0 {
		return kindViewSettings
	}
	return kindSettings
}

// CheckViews returns an error if an agent's configuration lacks one of the replica's views, whose clients it would answer wrongly.
func (s Settings) CheckViews(own *config.Config) error {
	for _, id := range s.views {
		if !slices.ContainsFunc(own.Blocks, func(b *config.Block) bool { return idOf(b) == id }) {
			return fmt.Errorf("the replicas have the view %q for the zone %s, and this agent does not: give it their Corefile with -conf", id.view, id.zone)
		}
	}
	return nil
}

func (b body) view(id blockID) body { return b.name(id.zone).text(id.view) }

func (f *fields) view() blockID { return blockID{zone: f.name(), hasView: true, view: f.text()} }

// podLabels ends a record of Pods with the labels of each.
func (b body) podLabels(pods []zone.PodSpec) body {
	return appendList(b, pods, func(b body, p zone.PodSpec) body { return b.text(string(p.Labels)) })
}

// podLabels gives each Pod its labels, unless the replica sends none.
func (f *fields) podLabels(pods []zone.PodSpec) {
	for i, labels := range f.labelsOf(len(pods)) {
		pods[i].Labels = zone.PodLabels(labels)
	}
}

// ownerLabels ends a record of owners with the labels of each. The list is empty if none has any.
func (b body) ownerLabels(all []zone.AddrOwner) body {
	if !slices.ContainsFunc(all, func(h zone.AddrOwner) bool { return h.Labels != "" }) {
		all = nil
	}
	return appendList(b, all, func(b body, h zone.AddrOwner) body { return b.text(string(h.Labels)) })
}

func (f *fields) ownerLabels(all []zone.AddrOwner) {
	for i, labels := range f.labelsOf(len(all)) {
		all[i].Labels = zone.PodLabels(labels)
	}
}

// labelsOf reads the labels of so many Pods, which a record may end with.
func (f *fields) labelsOf(pods int) []string {
	if len(f.rest) == 0 {
		return nil
	}
	all := readList(f, nil, (*fields).text)
	if len(all) > 0 && len(all) != pods {
		f.fail(fmt.Errorf("it has %d Pods, and the labels of %d", pods, len(all)))
		return nil
	}
	return all
}
