package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/ptr"
	"musterdns.io/muster/zone"
)

// Load returns the configuration that the flags stand for.
func (f *Flags) Load() (*Config, error) {
	build := f.fromFlags
	if f.usesCorefile() {
		build = f.fromCorefile
	} else if f.kubeDNSFlag() != "" {
		build = f.fromKubeDNS
	}
	c, err := build()
	if err != nil {
		return nil, err
	}
	return c, f.overlay(c)
}

// fromFlags builds what a Corefile would otherwise decide.
func (f *Flags) fromFlags() (*Config, error) {
	listen := appendNew(nil, f.listen...)
	if len(listen) == 0 {
		listen = []Listen{{Port: dnsPort}}
	}
	cluster := &Cluster{Authority: zone.Authority{
		Domains: []wire.Name{f.domain}, Reverse: ReverseZones, Fallthrough: ReverseZones, TTL: f.ttl, Pods: f.pods,
	}}
	blocks, err := f.blocks(listen, cluster, f.upstreams, f.stubs)
	if err != nil {
		return nil, err
	}
	return &Config{Blocks: blocks, Endpoints: httpEndpoints(f.http)}, nil
}

func httpEndpoints(addr string) []Endpoint {
	if addr == "" {
		return nil
	}
	return []Endpoint{{Addr: addr, Kind: Health}, {Addr: addr, Kind: Ready}, {Addr: addr, Kind: Metrics}}
}

// maxStubDomains bounds those of flags and of kube-dns's ConfigMap together.
const maxStubDomains = 4096

// blocks serves a cluster, and forwards other names by the longest match.
func (f *Flags) blocks(listen []Listen, cluster *Cluster, upstreams []Upstream, stubs []stubDomain) ([]*Block, error) {
	newBlock := func(name wire.Name) *Block {
		b, cache := NewBlock(name, listen), NewCache()
		b.Cache, b.Rotate, b.Metrics, b.Unanswered = &cache, true, true, dns.RcodeRefused
		return b
	}
	root := newBlock(wire.Root)
	root.Cluster, root.Features = cluster, []string{"kubernetes"}
	blocks := []*Block{root}

	if len(stubs) > maxStubDomains {
		return nil, fmt.Errorf("there are %d stub domains, and the limit is %d", len(stubs), maxStubDomains)
	}
	stubs = slices.Clone(stubs)
	slices.SortStableFunc(stubs, func(a, b stubDomain) int {
		return cmp.Or(len(b.domain)-len(a.domain), cmp.Compare(a.domain, b.domain))
	})
	if len(upstreams) > 0 {
		stubs = append(stubs, stubDomain{wire.Root, upstreams})
	}
	domain := cluster.Authority.Domains[0]
	for i, stub := range stubs {
		if i > 0 && stubs[i-1].domain == stub.domain {
			return nil, fmt.Errorf("the stub domain %s is given twice: list its servers together", stub.domain)
		}
		if len(stub.upstreams) > maxUpstreams {
			return nil, fmt.Errorf("%s has %d upstreams, and may have %d", stub.domain, len(stub.upstreams), maxUpstreams)
		}
		b := root
		if name := []byte(stub.domain); domain.Covers(name) {
			if stub.domain == domain || ("\x03svc" + domain).Covers(name) || ("\x03pod" + domain).Covers(name) {
				return nil, fmt.Errorf("the stub domain %s would hide the cluster's own names", stub.domain)
			}
			b = newBlock(stub.domain) // the cluster would deny it first
			blocks = append(blocks, b)
		}
		forward := NewForward(stub.domain, stub.upstreams)
		forward.Policy = f.policy
		if b.Forwards = append(b.Forwards, forward); len(b.Forwards) == 1 {
			b.Features = append(b.Features, "cache", "forward")
		}
	}
	return blocks, nil
}

// overlay applies the flags that combine with any kind of configuration.
func (f *Flags) overlay(c *Config) error {
	if f.kubeconfig != "" && f.manifests != "" {
		return errors.New("--kubeconfig and --manifests are two sources: give one")
	}
	if len(f.listen) > maxListeners {
		return fmt.Errorf("--listen has %d addresses, and the limit is %d", len(f.listen), maxListeners)
	}
	// An unset shell variable must not open the server to everybody.
	if f.set.given("allow-from") && len(f.allowFrom) == 0 {
		return errors.New("--allow-from is empty: give the ranges of the clients, or leave it out to answer all")
	}
	if err := f.GRPC.check(); err != nil {
		return err
	}
	c.AllowFrom, c.FilterAAAA, c.CacheBytes = f.allowFrom, f.filterAAAA, f.cacheBytes
	c.Lameduck, c.Debug = max(c.Lameduck, f.lameduck), c.Debug || f.debug
	if f.admin != "" {
		optional := !f.set.given("admin")
		c.Endpoints = append(c.Endpoints, Endpoint{Addr: f.admin, Kind: Pprof, Optional: optional}, Endpoint{Addr: f.admin, Kind: Explain, Optional: optional})
	}
	for _, b := range c.Blocks {
		for i := range b.Forwards {
			b.Forwards[i].Failover = f.failover
		}
		if b.Cache != nil && f.set.given("serve-stale") {
			b.Cache.Stale.For = f.serveStale
		}
		if b.Cluster != nil {
			f.overlayCluster(b.Cluster)
		}
	}
	if err := f.overlayTenancy(c); err != nil {
		return err
	}
	if err := f.overlayMirror(c); err != nil {
		return err
	}
	return f.overlayNode(c)
}

func (f *Flags) overlayCluster(c *Cluster) {
	a, source := &c.Authority, &c.Source
	a.Guard, a.ServiceRanges, a.PodRanges, a.Never = f.guard, f.serviceRanges, f.podRanges, f.reserved
	if a.Pods == zone.PodsVerified && !f.set.given("ptr-guard") {
		a.Guard.Mode = ptr.Verified // the Pod watch is paid for already
	}
	source.Pods = a.Pods == zone.PodsVerified || a.Guard.Mode == ptr.Verified
	source.Topology = f.GRPC.Addr != ""
	if f.kubeconfig != "" {
		source.Kubeconfig = f.kubeconfig
	}
	if source.Manifests = f.manifests; f.manifests != "" {
		for _, r := range slices.Backward(f.serviceRanges) {
			source.AssignFrom[r.Addr().BitLen()/128] = r
		}
	}
}
