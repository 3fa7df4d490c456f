package conformance

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
)

// The values that zero Options stand for.
const (
	DefaultDomain   = "cluster.local"
	DefaultImage    = "busybox:1.37"
	DefaultServices = 20
	// DefaultTimeout outlasts the 30 s for which stock CoreDNS caches an answer.
	DefaultTimeout = 45 * time.Second
)

const (
	maxServices = 100_000
	// maxDomain leaves room for the longest name that a check puts in front of the domain.
	maxDomain = 100
)

// Options describe a run. Cluster and Servers are required.
type Options struct {
	// Cluster reaches the API server, as a user who may create and delete namespaces.
	Cluster *rest.Config
	// Servers are the addresses under test. A check passes when all of them pass it.
	Servers []netip.AddrPort
	// Domain is the cluster's domain.
	Domain string
	// ClustersetDomain, if set, adds the checks of multi-cluster Services in that domain. They need the CRD of ServiceImports.
	ClustersetDomain string
	// EndpointCIDRs are unused ranges, of 256 addresses or more, in which the servers give PTR
	// records to hand-made endpoints. The first of each family is used.
	EndpointCIDRs []netip.Prefix
	// Image is run by Pods, where the cluster can run them. It needs a sleep command.
	Image string
	// Services is how many Services e2e/22-many-services creates.
	Services int
	// Timeout is how long a server may take to show each change.
	Timeout time.Duration
	// Run, if set, selects the checks whose ID it matches. Skip then leaves out those that it matches.
	Run, Skip *regexp.Regexp
	// Progress, if set, gets a line for each step and each verdict.
	Progress io.Writer
}

// Validate reports what Run would refuse, apart from a missing Cluster. It sends nothing.
func (o Options) Validate() error {
	o = o.withDefaults()
	if len(o.Servers) == 0 {
		return errors.New("no server is given")
	}
	for _, server := range o.Servers {
		if addr := server.Addr(); !addr.IsValid() || addr.IsUnspecified() || addr.IsMulticast() || server.Port() == 0 {
			return fmt.Errorf("the server %s is not the address and port of one host", server)
		}
	}
	badLabel := func(label string) bool { return len(validation.IsDNS1123Label(label)) > 0 }
	for _, domain := range []string{o.Domain, o.ClustersetDomain} {
		if domain != "" && slices.ContainsFunc(strings.Split(domain, "."), badLabel) || len(domain) > maxDomain {
			return fmt.Errorf("the domain %q is not a DNS name of at most %d characters", domain, maxDomain)
		}
	}
	for _, cidr := range o.EndpointCIDRs {
		if first := cidr.Masked().Addr(); !first.IsGlobalUnicast() || first.Is4In6() {
			return fmt.Errorf("the endpoint range %s holds addresses that no endpoint may have", cidr)
		}
		if cidr.Addr().BitLen()-cidr.Bits() < 8 {
			return fmt.Errorf("the endpoint range %s is too small: give at least a /%d", cidr, cidr.Addr().BitLen()-8)
		}
	}
	if o.Timeout < 0 {
		return fmt.Errorf("the timeout %s is negative", o.Timeout)
	}
	if o.Services < 0 || o.Services > maxServices {
		return fmt.Errorf("the number of Services, %d, is not between 1 and %d", o.Services, maxServices)
	}
	// A check's ID never depends on the cluster, so any cluster will do for listing them.
	s := &suite{opts: o, cluster: cluster{families: families}}
	if s.plan(); len(s.checks) == 0 {
		return errors.New("no check is selected: IDs start with spec/, e2e/, extras/, wire/, hijack/ or, with a clusterset domain, mcs/")
	}
	return nil
}

func (o Options) withDefaults() Options {
	o.Domain = strings.ToLower(strings.TrimSuffix(cmp.Or(o.Domain, DefaultDomain), "."))
	if o.Domain == "" {
		o.Domain = "." // for Validate to refuse
	}
	o.ClustersetDomain = strings.ToLower(cmp.Or(strings.TrimSuffix(o.ClustersetDomain, "."), o.ClustersetDomain))
	o.Image = cmp.Or(o.Image, DefaultImage)
	o.Services = cmp.Or(o.Services, DefaultServices)
	o.Timeout = cmp.Or(o.Timeout, DefaultTimeout)
	if o.Progress == nil {
		o.Progress = io.Discard
	}
	return o
}

func (o Options) selects(id string) bool {
	return (o.Run == nil || o.Run.MatchString(id)) && (o.Skip == nil || !o.Skip.MatchString(id))
}
