package flags

import (
	"errors"
	"fmt"
	"strings"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/config/parse"
	"musterdns.io/muster/ptr"
	"musterdns.io/muster/zone"
)

// tenancyFlags are the flags that concern who asks.
type tenancyFlags struct {
	mode    zone.Tenancy
	trusted ptr.Ranges
	logs    bool
	log     config.QueryLog
}

var tenancyModes = map[string]zone.Tenancy{"off": zone.TenancyOff, "audit": zone.TenancyAudit, "enforce": zone.TenancyEnforce}

func (f *Flags) defineTenancy() {
	fs, t := f.set, &f.tenancy
	fs.group("Tenants, and who asks:")
	scalar(fs, &t.mode, "tenancy", "MODE", "off",
		"keep namespaces with different musterdns.io/tenant labels from each other's names: off, audit (only log and count) "+
			"or enforce; watches all Pods, and wants --pod-cidr", parse.Choice(tenancyModes))
	list(fs, &t.trusted, "trusted-cidr", "CIDRS", "clients that see every tenant's names, such as the nodes", parse.Range)
	toggle(fs, &t.logs, "query-log", "", "write a line of JSON for each query, with its pod and namespace; watches all Pods if it may")
	fs.add("query-log-filter", "TERMS", "", "log only these, as in namespace=shop,rcode=NXDOMAIN; the keys are "+filterKeys, t.addTerms)
	scalar(fs, &t.log.Rate, "query-log-rate", "N", "100", "log at most this many queries a second", parse.QueryRate)
}

const filterKeys = "namespace, pod, client, name, type, rcode and hidden"

func (t *tenancyFlags) addTerms(text string) error {
	for _, term := range parse.SplitList(text) {
		key, value, _ := strings.Cut(strings.ToLower(term), "=")
		if value == "" {
			return fmt.Errorf("%.100q is not KEY=VALUE, such as namespace=shop", term)
		}
		if err := addTerm(&t.log, key, value); err != nil {
			return fmt.Errorf("%.100q: %w", term, err)
		}
	}
	return nil
}

func addTerm(l *config.QueryLog, key, value string) error {
	switch key {
	case "namespace":
		return appendParsed(&l.Namespaces, value, parse.Namespace)
	case "pod":
		if strings.Contains(value, "/") {
			return errors.New("give the Pod's name alone, and its namespace as a term of its own")
		}
		return appendParsed(&l.Pods, value, parse.Verbatim)
	case "client":
		return appendParsed(&l.Clients, value, parse.Range)
	case "name":
		return appendParsed(&l.Domains, value, parse.Domain)
	case "type":
		return appendParsed(&l.Types, value, parse.QueryType)
	case "rcode":
		rcode, ok := dns.StringToRcode[strings.ToUpper(value)]
		if !ok {
			return errors.New("it is no response code, as NOERROR, NXDOMAIN and SERVFAIL are")
		}
		l.Rcodes = append(l.Rcodes, rcode)
		return nil
	case "hidden":
		return appendParsed(&l.Hidden, value, parse.Choice(map[string]bool{"true": true, "false": false}))
	}
	return errors.New("the keys are " + filterKeys)
}

func appendParsed[S ~[]T, T any](into *S, text string, parseValue func(string) (T, error)) error {
	value, err := parseValue(text)
	*into = append(*into, value)
	return err
}

// overlayTenancy applies these flags to any kind of configuration.
func (f *Flags) overlayTenancy(c *config.Config) error {
	t := &f.tenancy
	if t.logs {
		c.QueryLog = &t.log
	} else if f.set.given("query-log-filter") || f.set.given("query-log-rate") {
		return errors.New("--query-log-filter and --query-log-rate shape a log that is off: give --query-log too")
	}
	c.Warnings = config.AppendNew(c.Warnings, f.tenancyWarnings(c)...)
	return nil
}

func (f *Flags) tenancyWarnings(c *config.Config) (warnings []string) {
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
