// Package ingress finds the hosts that Ingresses and the routes of Gateways serve.
//
// It keeps only the fields that DNS needs, within a budget that namespaces share. Its values are immutable.
package ingress

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"
	"unique"

	"k8s.io/apimachinery/pkg/util/validation"

	"musterdns.io/muster/internal/kube"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/zone"
)

// ClassAnnotation named an Ingress's class before there was a field for it. Controllers still put it first.
const ClassAnnotation = "kubernetes.io/ingress.class"

// Ingress is what DNS needs of one.
type Ingress struct {
	object
	// class is zero for the default one.
	class unique.Handle[zone.Parent]
}

// Weight is part of [Object].
func (i Ingress) Weight() int {
	if i.class == (unique.Handle[zone.Parent]{}) {
		return i.weight()
	}
	return i.weight() + len(i.class.Value()) // each may name a class of its own
}

// Equal is part of [Object].
func (i Ingress) Equal(other Ingress) bool { return i == other }

func (i Ingress) withText(text string) Ingress {
	i.text = text
	return i
}

// FromIngress converts an Ingress. One without a host is not held.
func FromIngress(o *kube.Ingress) (Ingress, bool, error) {
	var i Ingress
	class := cmp.Or(o.Annotations[ClassAnnotation], o.Spec.IngressClassName)
	if len(class) > validation.DNS1123SubdomainMaxLength { // no policy can name it
		return i, false, nil
	} else if class != "" {
		i.class = unique.Make(zone.ClassParent(class))
	}
	var hosts []string
	for _, rule := range o.Spec.Rules {
		if rule.Host != "" {
			hosts = append(hosts, rule.Host)
		}
	}
	packed, err := packHosts(hosts)
	i.object = newObject(o, packed)
	return i, packed != "", err
}

// DefaultClass is an IngressClass that is marked as the default.
type DefaultClass struct{ object }

// Weight is part of [Object].
func (c DefaultClass) Weight() int { return c.weight() }

// Equal is part of [Object].
func (c DefaultClass) Equal(other DefaultClass) bool { return c == other }

func (c DefaultClass) withText(text string) DefaultClass {
	c.text = text
	return c
}

// FromClass converts an IngressClass. Only a default one is held.
func FromClass(o *kube.IngressClass) (DefaultClass, bool, error) {
	return DefaultClass{newObject(o, "")}, o.Annotations[kube.AnnotationIsDefaultIngressClass] == "true", nil
}

// Hosts yields the hosts of Ingresses with their classes. Of several default classes the newest counts, as in the API server.
func Hosts(all []Ingress, defaults []DefaultClass) iter.Seq2[zone.Parent, wire.Name] {
	var defaultClass zone.Parent
	if len(defaults) > 0 {
		newest := slices.MinFunc(defaults, func(a, b DefaultClass) int {
			return cmp.Or(cmp.Compare(b.created, a.created), cmp.Compare(a.Key(), b.Key()))
		})
		defaultClass = zone.ClassParent(newest.name())
	}
	return func(yield func(zone.Parent, wire.Name) bool) {
		for _, i := range all {
			class := defaultClass
			if i.class != (unique.Handle[zone.Parent]{}) {
				class = i.class.Value()
			}
			for host := range i.hosts().all {
				if !yield(class, host) {
					return
				}
			}
		}
	}
}

// hostList is names in wire form, each behind its length.
type hostList string

// packHosts returns the hosts that are valid, and an error for the first that is not.
func packHosts(hosts []string) (_ hostList, invalid error) {
	var packed []byte
	slices.Sort(hosts)
	for _, text := range slices.Compact(hosts) {
		if host, err := parseHost(text); err == nil {
			packed = wire.AppendLabel(packed, string(host))
		} else {
			invalid = cmp.Or(invalid, err)
		}
	}
	return hostList(packed), invalid
}

func (l hostList) all(yield func(wire.Name) bool) {
	for l != "" && yield(wire.Name(l[1:1+int(l[0])])) {
		l = l[1+int(l[0]):]
	}
}

func (l hostList) weight() int {
	weight := len(l)
	for range l.all {
		weight += hostWeight
	}
	return weight
}

// parseHost reads a host, which may be a wildcard.
func parseHost(text string) (wire.Name, error) {
	name, err := wire.ParseName(text)
	if err != nil || name == wire.Root || strings.ContainsAny(strings.TrimPrefix(text, "*."), `*\/: `) {
		return "", fmt.Errorf("%.100q is not a host name", text)
	}
	return name, nil
}
