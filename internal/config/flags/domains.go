package flags

import (
	"fmt"

	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/zone"
)

// setDomains gives a cluster the domains that the flags name.
func (f *Flags) setDomains(a *zone.Authority) error {
	var clusterset []wire.Name
	switch f.clustersetDomain {
	case "":
	case f.domain:
		return fmt.Errorf("--clusterset-domain and --domain are both %s: the clusterset needs its own, such as clusterset.local", f.domain)
	default:
		clusterset = append(clusterset, f.clustersetDomain)
	}
	a.SetDomains([]wire.Name{f.domain}, clusterset)
	return nil
}
