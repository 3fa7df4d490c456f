package syntax

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/zone"
)

// LabelUse is one place where a block reads a metadata label.
type LabelUse struct {
	config.MetadataLabel
	At Position
}

// MetadataLabel is for each label that the line in hand will read. A Pod's label is kept only if some line names it here.
func (b *ServerBlock) MetadataLabel(name string) (config.MetadataLabel, error) {
	label := config.NewMetadataLabel(name)
	if label.Kind == config.ClientPodLabel && len(validation.IsQualifiedName(label.PodLabelKey())) > 0 {
		label.Kind = config.UnknownLabel
	}
	switch {
	case label.Kind == config.UnknownLabel:
		b.Warn("%.400q is no metadata label that Muster has, so it never has a value", name)
	case !slices.ContainsFunc(b.Head.Body, func(s *Statement) bool { return s.Name() == "metadata" }):
		b.Warn("the label %s needs metadata in this block", name)
	}
	b.LabelUses = append(b.LabelUses, LabelUse{label, b.At})
	if label.Kind == config.ClientPodLabel {
		b.Config.PodLabels = config.AppendNew(b.Config.PodLabels, label.PodLabelKey())
		slices.Sort(b.Config.PodLabels)
	}
	if len(b.Config.PodLabels) > zone.MaxPodLabels {
		return label, fmt.Errorf("the configuration names more than the limit of %d labels of Pods", zone.MaxPodLabels)
	}
	return label, nil
}
