// Package kubernetes reads the kubernetes directive into a block's Cluster. Flags give one too, so its stage is in the resolver.
package kubernetes

import (
	"errors"
	"fmt"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/config/corefile/syntax"
	"musterdns.io/muster/internal/config/parse"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/ptr"
	"musterdns.io/muster/zone"
)

// Syntax reads the directive.
var Syntax = syntax.Directive{
	Form: "kubernetes [ZONE...]", Repeat: syntax.Once, Parse: parseLine,
	Risks: risks, Differences: differences,
}

func parseLine(b *syntax.ServerBlock, args []string) error {
	zones, err := b.RequireZones(args, b.Zones)
	if err != nil {
		return err
	}
	c := &config.Cluster{Authority: zone.Authority{TTL: 5, PassRanges: true}}
	a, source := &c.Authority, &c.Source
	if a.Domains, a.Reverse, err = splitClusterZones(zones); err != nil {
		return err
	}
	selector := func(into *string) syntax.Setter {
		return func(args []string) error { return syntax.One(into, parseSelector)([]string{strings.Join(args, " ")}) }
	}
	var multicluster []wire.Name
	err = b.Options(syntax.Options{
		"pods MODE":                    syntax.One(&a.Pods, parse.PodMode),
		"ttl SECONDS":                  syntax.One(&a.TTL, parse.TTL),
		"fallthrough [ZONE...]":        b.ZonesOrAll(&a.Fallthrough),
		"namespaces NAMESPACE...":      syntax.Each(&a.Only, func(text string) (string, error) { return namespace(b, text), nil }),
		"namespace_labels SELECTOR...": selector(&source.NamespaceLabels),
		"labels SELECTOR...":           selector(&source.Labels),
		"endpoint_pod_names":           syntax.On(&source.PodHostnames),
		"noendpoints":                  syntax.On(&source.NoEndpoints),
		"ignore empty_service":         syntax.One(&a.HideEmpty, parse.Choice(map[string]bool{"empty_service": true})),
		"zonal":                        syntax.On(&a.Zonal),
		"multicluster [ZONE...]": func(args []string) (err error) {
			multicluster, err = parseMulticluster(b, args, zones)
			return err
		},

		"kubeconfig FILE [CONTEXT]": syntax.InTurn(syntax.One(&source.Kubeconfig, parse.Verbatim), syntax.One(&source.Context, parse.Verbatim)),
		"endpoint URL...": func(args []string) error {
			if len(args) > 1 {
				b.Warn("only the first is used, as in CoreDNS: remove the others")
			}
			return syntax.One(&source.Server, parseAPIServer)(args)
		},
		"tls CERT KEY CA":       syntax.InTurn(syntax.One(&source.CertFile, parse.Verbatim), syntax.One(&source.KeyFile, parse.Verbatim), syntax.One(&source.CAFile, parse.Verbatim)),
		"apiserver_qps RATE":    syntax.One(&source.QPS, parseRate),
		"apiserver_burst COUNT": syntax.One(&source.Burst, parse.Count),

		"apiserver_max_inflight COUNT": b.NoEffect("Muster makes one request at a time for each kind of object"),
		"startup_timeout DURATION":     b.NoEffect("Muster listens at once, and gives SERVFAIL for cluster names until it has synced"),
		"resyncperiod [DURATION]":      b.NoEffect("watches need no resync, and CoreDNS dropped it in 1.7"),
		"upstream [ADDRESS...]":        b.NoEffect("an ExternalName's target is looked up like any name, and CoreDNS dropped it in 1.7"),
		"transfer [ARGUMENT...]":       syntax.Unsupported(syntax.NoTransfers),
	})
	if err != nil {
		return err
	}
	a.DeclaredOnly = source.NamespaceLabels != ""
	if a.DeclaredOnly && len(a.Only) > 0 {
		return errors.New("namespaces and namespace_labels do not combine: keep one")
	}
	a.SetDomains(a.Domains, slices.DeleteFunc(slices.Clone(a.Domains), func(domain wire.Name) bool { return !wire.Within(multicluster, []byte(domain)) }))
	if source.NoEndpoints && a.Zonal {
		return errors.New("zonal selects among endpoints, and noendpoints leaves none: keep one")
	}
	if source.NoEndpoints && a.Clustersets == 0 {
		b.WarnNoEffect("kubernetes endpoint_pod_names", "noendpoints leaves no endpoint to name")
	}
	b.Block.Cluster = c
	return chooseAPIServer(b, source)
}

// parseMulticluster returns the zones of the option, which must be among the directive's.
func parseMulticluster(b *syntax.ServerBlock, args []string, zones []wire.Name) ([]wire.Name, error) {
	if len(args) == 0 {
		b.Warn("it names no zone, and so has no effect: write multicluster clusterset.local")
	}
	given, err := b.ParseZones(args, nil)
	for _, name := range given {
		if !slices.Contains(zones, name) {
			return nil, fmt.Errorf("%s is not a zone of the directive: add it to the line that begins with kubernetes", name)
		}
	}
	return given, err
}

// namespace keeps a word that no namespace can have as its name, since without any all would be published.
func namespace(b *syntax.ServerBlock, text string) string {
	name, err := parse.Namespace(text)
	if err != nil {
		b.Warn("%v, and matches none", err)
		name = text
	}
	return name
}

// splitClusterZones tells cluster domains from reverse zones. The root is a domain, and holds the reverse zones too.
func splitClusterZones(zones []wire.Name) (domains, reverse []wire.Name, err error) {
	for _, name := range zones {
		if wire.Within(config.ReverseZones, []byte(name)) {
			reverse = append(reverse, name)
			continue
		}
		domains = append(domains, name)
		if len(name) > parse.MaxClusterDomain {
			return nil, nil, fmt.Errorf("%s leaves no room for the names of Services: it may have %d characters", name, parse.MaxClusterDomain-2)
		}
	}
	if len(domains) == 0 {
		return nil, nil, errors.New("it has only reverse zones: add the cluster domain, such as cluster.local")
	}
	for _, name := range config.ReverseZones {
		if wire.Within(domains, []byte(name)) && !slices.Contains(reverse, name) {
			reverse = append(reverse, name)
		}
	}
	return domains, reverse, nil
}

// chooseAPIServer keeps one way to reach the API server: a flag's, then kubeconfig, then endpoint.
func chooseAPIServer(b *syntax.ServerBlock, s *config.Source) error {
	drop := func(reason string, option string, fields ...*string) {
		b.WarnNoEffect("kubernetes "+option, reason)
		for _, field := range fields {
			*field = ""
		}
	}
	reason := b.SourceOverride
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
		b.WarnNoEffect("kubernetes apiserver_burst", "requests are limited only by apiserver_qps")
		s.Burst = 0
	} else if s.Burst == 0 {
		s.Burst = 10 // client-go's
	}
	for _, file := range []string{s.Kubeconfig, s.CertFile, s.KeyFile, s.CAFile} {
		if file != "" {
			if _, err := b.Existing(file); err != nil {
				return err
			}
		}
	}
	return nil
}

// parseSelector returns a label selector in one spelling, so that equal ones share their watches.
func parseSelector(text string) (string, error) {
	if len(text) > syntax.MaxWord {
		return "", fmt.Errorf("the selector has %d bytes, and may have %d", len(text), syntax.MaxWord)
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

func risks(b *syntax.ServerBlock) []string {
	a := &b.Block.Cluster.Authority
	var n syntax.Notes
	n.Add(len(a.Reverse) > 0 && a.Guard.Mode != ptr.Off && !b.Has("kubernetes noendpoints"),
		"The PTR guard is on: a hand-made endpoint gives its address no PTR unless --ptr-allow covers it. --ptr-guard off undoes that.")
	n.Add(len(a.Reverse) > 0 && len(a.Fallthrough) > 0 && len(a.ServiceRanges)+len(a.PodRanges) > 0,
		"An unknown address in --service-cidr or --pod-cidr is NXDOMAIN, and does not fall through.")
	return n
}

func differences(b *syntax.ServerBlock) []string {
	a := &b.Block.Cluster.Authority
	var n syntax.Notes
	n.Add(!b.Has("loadbalance") && !b.Has("kubernetes noendpoints"), "A headless Service's addresses start at a random one, also without loadbalance.")
	n.Add(a.Clustersets > 0, "In a multicluster zone, dns-version is 1.0.0, and a cluster's name may have dots. If ServiceImports cannot be read, only that zone gets SERVFAIL.")
	return n
}
