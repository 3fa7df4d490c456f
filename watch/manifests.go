package watch

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"

	"musterdns.io/muster/internal/userfile"
	"musterdns.io/muster/zone"
)

const (
	manifestResource = "manifests"
	pollPeriod       = 200 * time.Millisecond
)

// manifestFeed is the part of a Feed that reads files.
type manifestFeed struct {
	*Feed
	assigned map[assignment]netip.Addr
	filled   map[string]bool // the files that had text
	stamps   userfile.Stamps
}

func (f *Feed) openManifests() error {
	m := &manifestFeed{Feed: f}
	files, err := findManifests(f.source.Manifests)
	if err != nil {
		return err
	}
	if len(files) == 0 {
		return fmt.Errorf("manifests %s: the folder has no .yaml, .yml or .json file", f.source.Manifests)
	}
	if !slices.ContainsFunc(files, func(file manifestFile) bool { return file.size > 0 }) {
		return fmt.Errorf("manifests: %s is empty, as after a command that failed: to serve no objects, leave a comment in it", files[0].path)
	}
	loaded := m.version(files)
	if err := m.load(files); err != nil {
		return err
	}
	f.confirm(manifestResource)
	f.met(manifestResource)
	f.run = func(ctx context.Context) { m.poll(ctx, loaded) }
	return nil
}

// version changes when the list of files does, or the content of one.
func (m *manifestFeed) version(files []manifestFile) string {
	if !slices.EqualFunc(files, m.stamps, func(file manifestFile, s userfile.Stamp) bool { return file.path == s.Path }) {
		m.stamps = nil
		for _, file := range files {
			m.stamps = append(m.stamps, userfile.NewStamp(file.path, maxManifestBytes))
		}
	} else {
		m.stamps.Renew()
	}
	return m.stamps.Version()
}

// poll follows edits, from the version that is loaded.
func (m *manifestFeed) poll(ctx context.Context, last string) {
	var files []manifestFile
	var err error
	find := func() string {
		if files, err = findManifests(m.source.Manifests); err != nil {
			return err.Error()
		}
		return m.version(files)
	}
	failure := ""
	userfile.Poll(ctx, pollPeriod, find, func(version string) {
		if version == last {
			if failure == "" {
				m.confirm(manifestResource)
			}
			return
		}
		last = version
		if empty := m.emptied(files); empty != "" {
			err = fmt.Errorf("%s is empty, as while it is being written: to withdraw its objects, delete it or leave a comment in it", empty)
		}
		if err == nil {
			err = m.load(files)
		}
		if err == nil {
			failure = ""
			m.log.Info("manifests reloaded", "services", m.zone.Stats().Services)
		} else if err.Error() != failure {
			failure = err.Error()
			m.metrics.brokenEdits.Inc()
			m.log.Error("keeping the last good manifests", "error", err)
		}
	})
}

// emptied returns a file that had text in the last good state, and has none now.
func (m *manifestFeed) emptied(files []manifestFile) string {
	for _, file := range files {
		if file.size == 0 && m.filled[file.path] {
			return file.path
		}
	}
	return ""
}

// load replaces the zone's contents, unless a file is broken.
func (m *manifestFeed) load(files []manifestFile) error {
	var all objects
	for _, file := range files {
		if err := all.readFile(file.path); err != nil {
			return err
		}
	}
	if len(all.skipped) > 0 {
		m.log.Info("the manifests have kinds that DNS does not read", "kinds", strings.Join(all.skipped, " "))
	}
	m.filled = map[string]bool{}
	for _, file := range files {
		m.filled[file.path] = file.size > 0
	}
	src := &m.source
	services := selected(m, all.services, src.Labels)
	m.assignAddresses(services)

	var members []*zone.Slice
	if !src.NoEndpoints {
		given := selected(m, all.slices, src.Labels)
		sliced := map[string]bool{}
		for _, s := range given {
			sliced[strings.ToLower(s.object.Namespace+"/"+s.object.Labels[discoveryv1.LabelServiceName])] = true
		}
		// A dump of a cluster has both kinds for each Service, and slices say more.
		endpoints := slices.DeleteFunc(selected(m, all.endpoints, src.Labels), func(e located[*v1Endpoints]) bool { return sliced[e.key()] })
		members = append(converted(m, "endpointslices", given, m.convertSlice), converted(m, "endpoints", endpoints, m.convertEndpoints)...)
	}
	m.zone.ReplaceServiceRanges(converted(m, "servicecidrs", selected(m, all.ranges, ""), convertServiceCIDR))
	namespaces := converted(m, "namespaces", selected(m, all.namespaces, src.NamespaceLabels), convertNamespace)
	if src.Tenants && src.NamespaceLabels == "" {
		namespaces = append(namespaces, all.impliedNamespaces()...)
	}
	m.zone.ReplaceNamespaces(namespaces)
	var pods []zone.Pod
	if src.Pods || src.Identities || len(all.policies) > 0 {
		pods = converted(m, "pods", selected(m, all.pods, src.Labels), m.convertPod)
	}
	if len(pods) > 0 || m.zone.Stats().Pods > 0 {
		m.zone.ReplacePods(pods)
	}
	m.loadPolicies("clusterdnspolicies", all.clusterPolicies, m.zone.ReplaceClusterPolicies)
	m.loadPolicies("dnspolicies", all.policies, m.zone.ReplaceNamespacePolicies)
	m.zone.ReplaceSlices(members)
	m.zone.ReplaceServices(converted(m, "services", services, m.convertService))
	return nil
}

func (m *manifestFeed) loadPolicies(resource string, all []located[*policyObject], publish func([]zone.Policy)) {
	// In a file, a namespace's name may be in any letter case.
	for _, p := range all {
		p.object.Namespace = strings.ToLower(p.object.Namespace)
	}
	held := policyStore{Feed: m.Feed, resource: resource, publish: publish}
	held.replace(converted(m, resource, selected(m, all, ""), convertPolicy))
}

// impliedNamespaces returns the namespaces that only a Service or a Pod names. They belong to no tenant.
func (all *objects) impliedNamespaces() (implied []zone.Namespace) {
	seen := map[string]bool{}
	for _, ns := range all.namespaces {
		seen[strings.ToLower(ns.object.Name)] = true
	}
	imply := func(name string) {
		if name = strings.ToLower(name); !seen[name] {
			seen[name], implied = true, append(implied, zone.Namespace{Name: name})
		}
	}
	for _, s := range all.services {
		imply(s.object.Namespace)
	}
	for _, p := range all.pods {
		imply(p.object.Namespace)
	}
	return implied
}

// selected returns the objects that match a selector. Of two with one name the
// later stands, as it does with kubectl apply.
func selected[O apiObject](m *manifestFeed, all []located[O], selector string) (kept []located[O]) {
	match, _ := labels.Parse(selector) // checked by New
	last := map[string]int{}
	for i, o := range all {
		if earlier, ok := last[o.key()]; ok {
			m.log.Warn("an object is given twice; the later one stands", "object", o.key(), "first", all[earlier].where, "later", o.where)
		}
		last[o.key()] = i
	}
	for i, o := range all {
		if last[o.key()] == i && match.Matches(labels.Set(o.object.GetLabels())) {
			kept = append(kept, o)
		}
	}
	return kept
}

func converted[O apiObject, V any](m *manifestFeed, resource string, all []located[O], convert func(O) (V, bool, error)) (values []V) {
	for _, o := range all {
		value, held, err := convert(o.object)
		if err != nil {
			m.odd(resource, cache.MetaObjectToName(o.object).String(), fmt.Errorf("%s: %w", o.where, err))
		}
		if held {
			values = append(values, value)
		}
	}
	return values
}
