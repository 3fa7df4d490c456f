package config

import "strings"

// MetadataLabel names one value that the metadata directive collects.
type MetadataLabel struct {
	// Name is as a Corefile writes it, such as kubernetes/client-namespace.
	Name string
	Kind LabelKind
}

// LabelKind says which value a MetadataLabel stands for.
type LabelKind uint8

// The kinds of label.
const (
	// UnknownLabel never has a value.
	UnknownLabel LabelKind = iota

	ClientNamespace
	ClientPodName
	ClientPodLabel

	NameService
	NameNamespace
	NameKind
	NameEndpoint
	NamePort
	NameProtocol
	NameCluster
	NameZone
	NameParseError

	ViewName
	ForwardUpstream
	ZoneWildcard
	LogType
	LogClass
)

// PodLabelPrefix stands before the key of a label of the client's Pod.
const PodLabelPrefix = "kubernetes/client-label/"

var labelKinds = map[string]LabelKind{
	"kubernetes/client-namespace": ClientNamespace,
	"kubernetes/client-pod-name":  ClientPodName,
	"kubernetes/service":          NameService,
	"kubernetes/namespace":        NameNamespace,
	"kubernetes/kind":             NameKind,
	"kubernetes/endpoint":         NameEndpoint,
	"kubernetes/port-name":        NamePort,
	"kubernetes/protocol":         NameProtocol,
	"kubernetes/cluster":          NameCluster,
	"kubernetes/zone":             NameZone,
	"kubernetes/parse-error":      NameParseError,
	"view/name":                   ViewName,
	"forward/upstream":            ForwardUpstream,
	"zone/wildcard":               ZoneWildcard,
	"log/type":                    LogType,
	"log/class":                   LogClass,
}

// NewMetadataLabel returns the label with a name.
func NewMetadataLabel(name string) MetadataLabel {
	if strings.HasPrefix(name, PodLabelPrefix) {
		return MetadataLabel{name, ClientPodLabel}
	}
	return MetadataLabel{name, labelKinds[name]}
}

// OfClient reports whether the label describes the client's Pod.
func (l MetadataLabel) OfClient() bool { return ClientNamespace <= l.Kind && l.Kind <= ClientPodLabel }

// OfName reports whether the label is a part of a cluster name.
func (l MetadataLabel) OfName() bool { return NameService <= l.Kind && l.Kind <= NameParseError }

// PodLabelKey returns the key of a [ClientPodLabel].
func (l MetadataLabel) PodLabelKey() string { return l.Name[len(PodLabelPrefix):] }

// PodLabelKeys returns [Source.PodLabels] as a list.
func (s Source) PodLabelKeys() []string {
	return strings.FieldsFunc(s.PodLabels, func(c rune) bool { return c == ',' })
}
