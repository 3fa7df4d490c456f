package resolver

import (
	"bytes"
	"slices"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/zone"
)

// nameParts holds the labels of a cluster name in wire form, by their meaning. It goes by the name's shape alone.
type nameParts [config.NameParseError - config.NameService][]byte

// appendNamePart appends a label that comes from the name. Each part has a value, if only an empty one, unless the name has no known shape.
func appendNamePart(dst []byte, a *zone.Authority, name []byte, kind config.LabelKind) ([]byte, bool) {
	apex := wire.Closest(a.Domains, name)
	if reverse := wire.Closest(a.Reverse, name); len(reverse) > len(apex) {
		apex = reverse
	}
	multicluster, zonal := slices.Contains(a.ClustersetDomains(), apex), a.Zonal
	if apex == "" || kind == config.NameCluster && !multicluster || kind == config.NameZone && !zonal {
		return dst, false
	}
	parts, valid := splitClusterName(name[:len(name)-len(apex)], multicluster, zonal)
	switch {
	case !valid && kind == config.NameParseError:
		return append(dst, "invalid query name"...), true
	case !valid || kind == config.NameParseError:
		return dst, false
	}
	labels := parts[kind-config.NameService]
	if len(labels) == 0 {
		return dst, true
	}
	var whole [wire.MaxName]byte
	start := len(dst)
	dst = wire.AppendText(dst, whole[:copy(whole[:], labels)+1])
	text := dst[start : len(dst)-1]
	if kind == config.NamePort || kind == config.NameProtocol {
		text = bytes.TrimPrefix(text, []byte("_"))
	}
	return append(dst[:start], text...), true
}

// splitClusterName reads the labels before a cluster domain.
func splitClusterName(labels []byte, multicluster, zonal bool) (nameParts, bool) {
	var parts nameParts
	rest, kind := cutLastLabel(labels)
	switch isService := string(kind) == "\x03svc"; {
	case len(labels) > 0 && !isService && string(kind) != "\x03pod":
		return parts, false
	case len(rest) == 0:
		return parts, true
	default:
		zonal = zonal && isService && !multicluster
	}
	rest, namespace := cutLastLabel(rest)
	rest, service := cutLastLabel(rest)
	front := rest
	rest, right := cutLastLabel(rest)
	rest, left := cutLastLabel(rest)
	set := func(kind config.LabelKind, labels []byte) { parts[kind-config.NameService] = labels }
	set(config.NameKind, kind)
	set(config.NameNamespace, namespace)
	set(config.NameService, service)
	switch {
	case len(left) == 0:
		set(config.NameEndpoint, right)
	case multicluster && front[1] != '_' && right[1] != '_': // a cluster's name may have several labels
		set(config.NameEndpoint, front[:1+front[0]])
		set(config.NameCluster, front[1+front[0]:])
	case len(rest) > 0:
		set(config.NameZone, rest)
		return parts, zonal && string(right) == "\x05_zone" && (string(left) == "\x03pin" || string(left) == "\x06prefer")
	default:
		set(config.NamePort, left)
		set(config.NameProtocol, right)
	}
	return parts, true
}

// cutLastLabel splits labels in wire form before the last, which keeps its length byte.
func cutLastLabel(labels []byte) (before, last []byte) {
	at := 0
	for at < len(labels) && at+1+int(labels[at]) < len(labels) {
		at += 1 + int(labels[at])
	}
	return labels[:at], labels[at:]
}
