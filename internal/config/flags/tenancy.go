package flags

import (
	"errors"
	"fmt"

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
	list(fs, &t.trusted, "trusted-cidr", "CIDRS", "clients that see every tenant's names, and that no allow-list takes for new pods, such as the nodes", parse.Range)
	toggle(fs, &t.logs, "query-log", "", "write a line of JSON for each query, with its pod and namespace; watches all Pods if it may")
	fs.add("query-log-filter", "TERMS", "", "log only these, as in namespace=shop,rcode=NXDOMAIN; the keys are "+parse.FilterKeys,
		func(text string) error { return parse.QueryFilter(&t.log.QueryFilter, text) })
	scalar(fs, &t.log.Rate, "query-log-rate", "N", "100", "log at most this many queries a second", parse.QueryRate)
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
		return []string{"--trusted-cidr has no effect while --tenancy is off, except on allow-lists"}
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
