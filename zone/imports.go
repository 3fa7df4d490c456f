package zone

import (
	"bytes"
	"fmt"
	"slices"
	"sort"
	"strings"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/wire"
)

// An import is a ServiceImport of the Multi-Cluster Services API (KEP-1645), held as one more Service. It differs in three ways:
//
//   - Its key, and so that of its slices, is one that only a name in a clusterset domain leads to.
//   - It claims no address, so it has no PTR and is no evidence for the guard.
//   - An endpoint's name has the labels of its cluster between its own and the Service's.

// clustersetVersion is that of the specification of multi-cluster DNS, as TXT data.
const clustersetVersion = "\x051.0.0"

// DeleteImport removes an import. Its slices stay, unpublished.
func (z *Zone) DeleteImport(namespace, name string) { z.deleteService(namespace, name, true) }

// ReplaceImports makes these the only imports.
func (z *Zone) ReplaceImports(all []*Service) { z.replaceServices(all, true) }

// DeleteImportedSlice removes a slice of an import.
func (z *Zone) DeleteImportedSlice(namespace, name string) { z.deleteSlice(namespace, name, true) }

// ReplaceImportedSlices makes these the only slices of imports.
func (z *Zone) ReplaceImportedSlices(all []*Slice) { z.replaceSlices(all, true) }

// SetImportsRead says whether the zone holds all imports and their slices. Unless it does,
// a name that is missing from a clusterset domain gets SERVFAIL. No other name depends on it.
func (z *Zone) SetImportsRead(read bool) {
	z.mu.Lock()
	defer z.mu.Unlock()
	if z.importsRead.Swap(read) != read {
		z.notify(change{kind: SettingChange})
	}
}

// ImportsRead reports what [Zone.SetImportsRead] has last said.
func (z *Zone) ImportsRead() bool { return z.importsRead.Load() }

// SetImportsRead is part of [Sink].
func (r *Secondary) SetImportsRead(read bool) {
	if r.whole != nil {
		r.whole.importsRead = read
	} else {
		r.zone.SetImportsRead(read)
	}
}

// DeleteImport is part of [Sink].
func (r *Secondary) DeleteImport(namespace, name string) { r.delete(namespace, name, true) }

// ClusterDomains returns the domains of the cluster's own Services.
func (a *Authority) ClusterDomains() []wire.Name { return a.Domains[:len(a.Domains)-a.Clustersets] }

// ClustersetDomains returns the domains of imports.
func (a *Authority) ClustersetDomains() []wire.Name { return a.Domains[len(a.Domains)-a.Clustersets:] }

// SetDomains sets the domains of both kinds. One that is in both lists is a clusterset domain.
func (a *Authority) SetDomains(cluster, clusterset []wire.Name) {
	cluster = slices.DeleteFunc(slices.Clone(cluster), func(domain wire.Name) bool { return slices.Contains(clusterset, domain) })
	a.Domains, a.Clustersets = slices.Concat(cluster, clusterset), len(clusterset)
}

func (a *Authority) isClusterset(domain []byte) bool {
	return slices.Contains(a.ClustersetDomains(), wire.Name(borrow(domain)))
}

// packCluster returns a cluster's name as labels in wire form.
func packCluster(name string) (string, error) {
	if name == "" {
		return "", nil
	}
	var packed []byte
	for label := range strings.SplitSeq(strings.ToLower(name), ".") {
		// An underscore in front would make it a port's name.
		if len(name) > wire.MaxLabel || strings.HasPrefix(label, "_") || checkLabel("", strings.ReplaceAll(label, "_", "-")) != nil {
			return "", fmt.Errorf("the source cluster %.100q cannot be part of a DNS name, so its endpoints are named without it", name)
		}
		packed = wire.AppendLabel(packed, label)
	}
	return string(packed), nil
}

// clusterName undoes packCluster.
func (p part) clusterName() string {
	return strings.TrimSuffix((wire.Name(p.cluster()) + wire.Root).String(), ".")
}

// at returns the endpoints that have the labels as their name within the Service, ordered by address.
func (e *entry) at(labels []byte) []ref {
	label, cluster := wire.NextLabel(labels)
	refs := e.labelled(label)
	if len(cluster) == 0 && (len(refs) == 0 || e.endpoint(refs[len(refs)-1]).cluster() == "") {
		return refs
	}
	compare := func(i int) int { return bytes.Compare(bytesOf(e.endpoint(refs[i]).cluster()), cluster) }
	from := sort.Search(len(refs), func(i int) bool { return compare(i) >= 0 })
	return refs[from:sort.Search(len(refs), func(i int) bool { return compare(i) > 0 })]
}

// namesPorts reports whether the labels below an import, of which there are some, select ports and not an endpoint.
func namesPorts(below []byte, depth int) bool {
	_, second := wire.NextLabel(below)
	return depth <= 2 && (below[1] == '_' || depth == 2 && second[1] == '_')
}

// answerImportedEndpoint answers the labels HOST.CLUSTER below an import.
func (q *question) answerImportedEndpoint(e *entry, below []byte) Outcome {
	if endpoints := e.at(below); len(endpoints) > 0 {
		q.answerEndpoints(e, endpoints, q.name[len(below):])
		return Answered
	}
	// The specification forbids records for a cluster. There are names below it all the same.
	for _, p := range e.parts() {
		if endsWithLabels(bytesOf(p.cluster()), borrow(below)) {
			return empty
		}
	}
	return missing
}

func endsWithLabels(labels []byte, last string) bool {
	for len(labels) > len(last) {
		_, labels = wire.NextLabel(labels)
	}
	return string(labels) == last
}

var explainImportsUnread = wire.NewExplanation(dns.ExtendedErrorCodeNotReady, "the server has not read the ServiceImports")

func (q *question) failImportsUnread() Outcome {
	return q.fail(explainImportsUnread, "ServiceImports or their EndpointSlices cannot be read: a replica's log says why")
}

var unreadState = &State{Kind: KindUnread}
