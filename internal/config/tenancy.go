package config

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/ptr"
	"musterdns.io/muster/zone"
)

// tenancyFlags are the flags that concern who asks.
type tenancyFlags struct {
	mode    zone.Tenancy
	trusted ptr.Ranges
	logs    bool
	log     QueryLog
}

// QueryLog says which queries are logged as JSON. A query must match one value of each list that has any.
type QueryLog struct {
	// Rate is the most lines a second.
	Rate int

	Namespaces, Pods []string
	Clients          ptr.Ranges
	// Domains match the names below them too.
	Domains []wire.Name
	Types   []uint16
	Rcodes  []int
	// Hidden says whether tenancy hid the name, or in an audit would have.
	Hidden []bool
}

var tenancyModes = map[string]zone.Tenancy{"off": zone.TenancyOff, "audit": zone.TenancyAudit, "enforce": zone.TenancyEnforce}

func (f *Flags) defineTenancy() {
	fs, t := f.set, &f.tenancy
	fs.group("Tenants, and who asks:")
	scalar(fs, &t.mode, "tenancy", "MODE", "off",
		"keep namespaces with different musterdns.io/tenant labels from each other's names: off, audit (only log and count) "+
			"or enforce; watches all Pods, and wants --pod-cidr", parseChoice(tenancyModes))
	list(fs, &t.trusted, "trusted-cidr", "CIDRS", "clients that see every tenant's names, such as the nodes", parseRange)
	toggle(fs, &t.logs, "query-log", "", "write a line of JSON for each query, with its pod and namespace; watches all Pods if it may")
	fs.add("query-log-filter", "TERMS", "", "log only these, as in namespace=shop,rcode=NXDOMAIN; the keys are "+filterKeys, t.log.addTerms)
	scalar(fs, &t.log.Rate, "query-log-rate", "N", "100", "log at most this many queries a second", parsePace)
}

const filterKeys = "namespace, pod, client, name, type, rcode and hidden"

func (l *QueryLog) addTerms(text string) error {
	for _, term := range splitList(text) {
		key, value, _ := strings.Cut(strings.ToLower(term), "=")
		if value == "" {
			return fmt.Errorf("%.100q is not KEY=VALUE, such as namespace=shop", term)
		}
		if err := l.addTerm(key, value); err != nil {
			return fmt.Errorf("%.100q: %w", term, err)
		}
	}
	return nil
}

func (l *QueryLog) addTerm(key, value string) error {
	switch key {
	case "namespace":
		return appendParsed(&l.Namespaces, value, parseNamespace)
	case "pod":
		if strings.Contains(value, "/") {
			return errors.New("give the Pod's name alone, and its namespace as a term of its own")
		}
		return appendParsed(&l.Pods, value, verbatim)
	case "client":
		return appendParsed(&l.Clients, value, parseRange)
	case "name":
		return appendParsed(&l.Domains, value, parseDomain)
	case "type":
		return appendParsed(&l.Types, value, ParseQueryType)
	case "rcode":
		rcode, ok := dns.StringToRcode[strings.ToUpper(value)]
		if !ok {
			return errors.New("it is no response code, as NOERROR, NXDOMAIN and SERVFAIL are")
		}
		l.Rcodes = append(l.Rcodes, rcode)
		return nil
	case "hidden":
		return appendParsed(&l.Hidden, value, parseChoice(map[string]bool{"true": true, "false": false}))
	}
	return errors.New("the keys are " + filterKeys)
}

func appendParsed[S ~[]T, T any](into *S, text string, parse func(string) (T, error)) error {
	value, err := parse(text)
	*into = append(*into, value)
	return err
}

// ParseQueryType reads a type of record by its name, or as TYPE and its number (RFC 3597).
func ParseQueryType(text string) (uint16, error) {
	upper := strings.ToUpper(text)
	if qtype, ok := dns.StringToType[upper]; ok {
		return qtype, nil
	}
	if number, err := strconv.ParseUint(strings.TrimPrefix(upper, "TYPE"), 10, 16); err == nil && strings.HasPrefix(upper, "TYPE") {
		return uint16(number), nil
	}
	return 0, fmt.Errorf("%.40q is no type of record, as A, SRV and PTR are", text)
}

// overlayTenancy applies these flags to any kind of configuration, after all others.
func (f *Flags) overlayTenancy(c *Config) error {
	t := &f.tenancy
	if t.logs {
		c.QueryLog = &t.log
	} else if f.set.given("query-log-filter") || f.set.given("query-log-rate") {
		return errors.New("--query-log-filter and --query-log-rate shape a log that is off: give --query-log too")
	}
	for _, cluster := range c.Clusters() {
		cluster.Authority.Tenancy, cluster.Authority.Trusted = t.mode, t.trusted
		cluster.Source.Identities = t.logs
		if t.mode != zone.TenancyOff {
			cluster.Source.Pods, cluster.Source.Tenants = true, true
		}
	}
	c.Warnings = appendNew(c.Warnings, f.tenancyWarnings(c)...)
	return nil
}

func (f *Flags) tenancyWarnings(c *Config) (warnings []string) {
	t := &f.tenancy
	switch {
	case t.mode == zone.TenancyOff && len(t.trusted) > 0:
		return []string{"--trusted-cidr has no effect while --tenancy is off"}
	case t.mode == zone.TenancyOff:
		return nil
	case len(c.Clusters()) == 0:
		return []string{"--tenancy has no effect: the Corefile has no kubernetes directive"}
	case t.mode == zone.TenancyEnforce && len(f.podRanges) == 0:
		warnings = append(warnings, "--tenancy enforce without --pod-cidr: a new pod that asks before the watch knows of it gets NXDOMAIN for its own tenant's names")
	}
	for _, trusted := range t.trusted {
		for _, pods := range f.podRanges {
			if trusted.Overlaps(pods) && trusted.Bits() < trusted.Addr().BitLen() {
				warnings = append(warnings, fmt.Sprintf("--trusted-cidr %s overlaps --pod-cidr %s: the pods in both see every tenant's names", trusted, pods))
			}
		}
	}
	for _, cluster := range c.Clusters() {
		if cluster.Source.Labels != "" || cluster.Source.NamespaceLabels != "" {
			warnings = append(warnings, "with --tenancy, a pod that labels or namespace_labels leaves out has no identity")
		}
	}
	return warnings
}
