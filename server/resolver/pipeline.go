package resolver

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/ptr"
	"musterdns.io/muster/server/telemetry"
	"musterdns.io/muster/server/traffic"
	"musterdns.io/muster/server/transport"
	"musterdns.io/muster/zone"
)

// Pipeline is one configuration, compiled.
type Pipeline struct {
	// Authorities are the clusters that it serves.
	Authorities []*zone.Authority

	handlers []*Handler // in the configuration's order
	// main answers for gRPC and explain. It is the first handler that serves a cluster, or else the first of all.
	main     *Handler
	policies []*livePolicies

	shared     map[any]any // see Shared
	collectors []telemetry.Collector
	closers    []func()
	tasks      []func(context.Context) // see Builder.Go
}

// Handler answers the queries to one address.
type Handler struct {
	resolver   *Resolver
	address    config.Listen
	blocks     []*block // the longest zone first
	allowFrom  ptr.Ranges
	filterAAAA bool
	// keepsMessages has a request that waits keep a copy of its message.
	keepsMessages bool
	// noBlock takes the names that no server block does. A policy may still answer them.
	noBlock *block
	// written is the address as the Corefile has it.
	written config.Listen

	// hasViews is set if any block has a view or metadata.
	hasViews bool
	// viewZones are those whose Pods a view may read, and podLabels the keys that the zones keep of them.
	viewZones []*zone.Zone
	podLabels []string

	// cluster is the first that the address serves, if any. Its Pods are who asks.
	cluster  *zone.Authority
	policies *livePolicies // nil without a cluster
	// listsFrom is the handler whose allow-lists apply: this one or, if it serves no cluster, the main one. It is nil if none does.
	listsFrom *Handler
	queryLog  *traffic.Log // nil without --query-log
}

// admits reports whether --allow-from lets a client in.
func (h *Handler) admits(client netip.Addr) bool {
	return len(h.allowFrom) == 0 || h.allowFrom.Contains(client)
}

func (r *Resolver) compile(c *config.Config, zones map[config.Source]*zone.Zone) (*Pipeline, error) {
	p := &Pipeline{shared: map[any]any{}}
	authorities, own := map[*config.Cluster]*zone.Authority{}, ownAddrs(c)
	for _, cluster := range c.Clusters() {
		if authorities[cluster] == nil {
			authority := cluster.Authority
			authority.Zone, authority.NoAAAA, authority.Own = zones[cluster.Source], c.FilterAAAA, own
			authorities[cluster], p.Authorities = &authority, append(p.Authorities, &authority)
		}
	}
	handlers, queryLog := map[config.Listen]*Handler{}, r.report.Traffic.NewLog(c.QueryLog, r.report.Lines, r.report.Unlogged)
	for _, spec := range c.Blocks {
		for _, address := range spec.Listen {
			h := handlers[address]
			if h == nil {
				h = &Handler{resolver: r, address: address, allowFrom: c.AllowFrom, filterAAAA: c.FilterAAAA, queryLog: queryLog}
				h.written, h.podLabels = cmp.Or(spec.ReplicaListen, address), c.PodLabels
				handlers[address], p.handlers = h, append(p.handlers, h)
			}
			b := h.newBlock(spec)
			b.Authority = authorities[spec.Cluster]
			if spec.Metrics {
				b.series = r.report.Series(b.Label, spec.Zone.String(), spec.View)
			}
			if h.blocks = append(h.blocks, b); precedence(b.Authority) > precedence(h.cluster) {
				h.cluster = b.Authority
			}
		}
	}
	slices.SortStableFunc(p.Authorities, func(a, b *zone.Authority) int { return precedence(b) - precedence(a) })
	for _, h := range p.handlers {
		h.noBlock = h.newBlock(&config.Block{Zone: wire.Root, Unanswered: dns.RcodeRefused})
		h.noBlock.series = r.report.Series(h.noBlock.Label, "dropped", "")
		for _, b := range append(h.blocks, h.noBlock) {
			if err := r.install(p, b); err != nil {
				p.close()
				return nil, fmt.Errorf("in the block %s: %w", b.Zone, err)
			}
		}
		slices.SortStableFunc(h.blocks, func(a, b *block) int { return len(b.Zone) - len(a.Zone) })
		h.finishViews()
		if p.main == nil || precedence(h.cluster) > precedence(p.main.cluster) {
			p.main = h
		}
	}
	r.compilePolicies(p)
	p.shared = nil
	return p, nil
}

// precedence says how well an authority, which may be nil, stands for the cluster. Short names, aliases and probes need a cluster domain.
func precedence(a *zone.Authority) int {
	if a == nil {
		return 0
	}
	return 1 + min(len(a.ClusterDomains()), 1)
}

func (h *Handler) newBlock(spec *config.Block) *block {
	return &block{Block: spec, Address: h.address, Label: transport.Label(h.address), handler: h}
}

func (r *Resolver) install(p *Pipeline, b *block) error {
	builder := Builder{block: b, Log: r.options.Log, QueryLog: r.report.Lines, Version: r.options.Version, pipeline: p}
	for rank, install := range r.options.Order {
		builder.rank = rank
		if err := install(&builder); err != nil {
			return err
		}
	}
	return nil
}

// Services returns what to serve on each address. Of the blocks there, that of the shortest zone has the say on TCP.
func (p *Pipeline) Services() (services []transport.Service) {
	for _, h := range p.handlers {
		service := transport.Service{Address: h.address, Handler: h, TCP: h.blocks[len(h.blocks)-1].TCP}
		for _, b := range h.blocks {
			service.Sockets = max(service.Sockets, b.Sockets)
		}
		services = append(services, service)
	}
	return services
}

// Synced reports whether all clusters have been read whole, and their policies are in force.
func (p *Pipeline) Synced() bool {
	return p.main != nil && !slices.ContainsFunc(p.Authorities, func(a *zone.Authority) bool { return !a.Zone.Synced() }) &&
		!slices.ContainsFunc(p.policies, (*livePolicies).lagging)
}

func (p *Pipeline) close() {
	for _, release := range p.closers {
		release()
	}
}
