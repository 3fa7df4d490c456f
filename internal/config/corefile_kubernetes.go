package config

import (
	"errors"
	"fmt"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/zone"
)

func (b *serverBlock) kubernetes(args []string) error {
	zones, err := b.parseZones(args, b.zones)
	if err != nil {
		return err
	}
	c := &Cluster{Authority: zone.Authority{TTL: 5, PassRanges: true}}
	a, source := &c.Authority, &c.Source
	if a.Domains, a.Reverse, err = splitClusterZones(zones); err != nil {
		return err
	}
	selector := func(into *string) setter {
		return func(args []string) error { return one(into, parseSelector)([]string{strings.Join(args, " ")}) }
	}
	err = b.options(options{
		"pods MODE":                    one(&a.Pods, parseChoice(podModes)),
		"ttl SECONDS":                  one(&a.TTL, parseTTL),
		"fallthrough [ZONE...]":        b.zonesOrAll(&a.Fallthrough),
		"namespaces NAMESPACE...":      each(&a.Only, b.namespace),
		"namespace_labels SELECTOR...": selector(&source.NamespaceLabels),
		"labels SELECTOR...":           selector(&source.Labels),
		"endpoint_pod_names":           on(&source.PodHostnames),
		"noendpoints":                  on(&source.NoEndpoints),
		"ignore empty_service":         one(&a.HideEmpty, parseChoice(map[string]bool{"empty_service": true})),

		"kubeconfig FILE [CONTEXT]": inTurn(one(&source.Kubeconfig, verbatim), one(&source.Context, verbatim)),
		"endpoint URL...": func(args []string) error {
			if len(args) > 1 {
				b.warn("only the first is used, as in CoreDNS: remove the others")
			}
			return one(&source.Server, parseAPIServer)(args)
		},
		"tls CERT KEY CA":       inTurn(one(&source.CertFile, verbatim), one(&source.KeyFile, verbatim), one(&source.CAFile, verbatim)),
		"apiserver_qps RATE":    one(&source.QPS, parseRate),
		"apiserver_burst COUNT": one(&source.Burst, parseCount),

		"apiserver_max_inflight COUNT": b.idle("Muster makes one request at a time for each kind of object"),
		"startup_timeout DURATION":     b.idle("Muster listens at once, and gives SERVFAIL for cluster names until it has synced"),
		"resyncperiod [DURATION]":      b.idle("watches need no resync, and CoreDNS dropped it in 1.7"),
		"upstream [ADDRESS...]":        b.idle("an ExternalName's target is looked up like any name, and CoreDNS dropped it in 1.7"),
		"multicluster [ZONE...]":       unsupported(delegate),
		"zonal":                        unsupported("remove it if no client asks for names under _zone, and otherwise keep CoreDNS"),
		"transfer [ARGUMENT...]":       unsupported(foreign["transfer"]),
	})
	if err != nil {
		return err
	}
	if a.DeclaredOnly = source.NamespaceLabels != ""; a.DeclaredOnly && len(a.Only) > 0 {
		return errors.New("namespaces and namespace_labels do not combine: keep one")
	}
	if source.NoEndpoints {
		b.warnIdle("kubernetes endpoint_pod_names", "noendpoints leaves no endpoint to name")
	}
	b.shared.Cluster = c
	return b.settleSource(source)
}

// namespace keeps a word that no namespace can have as its name, since without any all would be published.
func (b *serverBlock) namespace(text string) (string, error) {
	name, err := parseNamespace(text)
	if err != nil {
		b.warn("%v, and matches none", err)
		name = text
	}
	return name, nil
}

// splitClusterZones tells cluster domains from reverse zones. The root is a domain, and holds the reverse zones too.
func splitClusterZones(zones []wire.Name) (domains, reverse []wire.Name, err error) {
	for _, name := range zones {
		if anyCovers(ReverseZones, name) {
			reverse = append(reverse, name)
		} else if domains = append(domains, name); len(name) > maxClusterDomain {
			return nil, nil, fmt.Errorf("%s leaves no room for the names of Services: it may have %d characters", name, maxClusterDomain-2)
		}
	}
	if len(domains) == 0 {
		return nil, nil, errors.New("it has only reverse zones: add the cluster domain, such as cluster.local")
	}
	for _, name := range ReverseZones {
		if anyCovers(domains, name) && !slices.Contains(reverse, name) {
			reverse = append(reverse, name)
		}
	}
	return domains, reverse, nil
}

// settleSource keeps one way to reach the API server: a flag's, then kubeconfig, then endpoint.
func (b *serverBlock) settleSource(s *Source) error {
	drop := func(reason string, option string, fields ...*string) {
		b.warnIdle("kubernetes "+option, reason)
		for _, field := range fields {
			*field = ""
		}
	}
	reason := ""
	switch {
	case b.flags.Mirror.IsNode():
		reason = "a node takes the zone from --mirror"
	case b.flags.manifests != "":
		reason = "--manifests stands in for the API server"
	case b.flags.kubeconfig != "":
		reason = "--kubeconfig stands above it"
	}
	if reason != "" {
		drop(reason, "kubeconfig", &s.Kubeconfig, &s.Context)
	} else if s.Kubeconfig != "" {
		reason = "kubeconfig stands above it"
	}
	if reason != "" {
		drop(reason, "endpoint", &s.Server)
	} else if s.Server == "" {
		reason = "there is no endpoint to use it with"
	}
	if reason != "" {
		drop(reason, "tls", &s.CertFile, &s.KeyFile, &s.CAFile)
	}

	if s.QPS == 0 {
		b.warnIdle("kubernetes apiserver_burst", "requests are limited only by apiserver_qps")
		s.Burst = 0
	} else if s.Burst == 0 {
		s.Burst = 10 // client-go's
	}
	for _, file := range []string{s.Kubeconfig, s.CertFile, s.KeyFile, s.CAFile} {
		if file != "" {
			if _, err := b.existing(file); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkSources bounds the copies of the cluster, each of which has its own watches.
func (l *loader) checkSources() error {
	var sources []Source
	for _, b := range l.served {
		if c := b.shared.Cluster; c != nil {
			if sources = appendNew(sources, c.Source); len(sources) > maxSources {
				return b.uses["kubernetes"].errorf("kubernetes: the configuration has more than the limit of %d different sets of watches", maxSources)
			}
		}
	}
	return nil
}

// parseSelector returns a label selector in one spelling, so that equal ones share their watches.
func parseSelector(text string) (string, error) {
	if len(text) > maxWord {
		return "", fmt.Errorf("the selector has %d bytes, and may have %d", len(text), maxWord)
	}
	selector, err := labels.Parse(text)
	if err != nil {
		return "", fmt.Errorf("%q is not a label selector: %w", text, err)
	} else if selector.Empty() {
		return "", errors.New("the selector is empty, and would select everything: write one, or remove the option")
	}
	return selector.String(), nil
}

func parseAPIServer(text string) (string, error) {
	full := text
	if !strings.Contains(text, "://") {
		full = "https://" + text // only to check it: client-go picks the scheme
	}
	if u, err := url.Parse(full); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return "", fmt.Errorf("%q is not a URL such as https://10.0.0.1:6443", text)
	}
	return text, nil
}

func parseRate(text string) (float32, error) {
	rate, err := strconv.ParseFloat(text, 32)
	if err != nil || rate < 0 || math.IsNaN(rate) || math.IsInf(rate, 0) {
		return 0, fmt.Errorf("%q is not a number of requests a second", text)
	}
	return float32(rate), nil
}
