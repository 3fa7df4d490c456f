package diff

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"
	"github.com/prometheus/client_golang/prometheus"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/sleep"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/ptr"
	"musterdns.io/muster/server/directive"
	"musterdns.io/muster/server/directive/hosts"
	"musterdns.io/muster/server/resolver"
	"musterdns.io/muster/server/telemetry"
	"musterdns.io/muster/watch"
	"musterdns.io/muster/zone"
)

// How long the cluster may take to be read, and then its ServiceImports.
const (
	syncLimit    = time.Minute
	importsLimit = 15 * time.Second
)

// muster is the pipeline that a server would run on the address that pods ask.
type muster struct {
	// fresh has no cache, so that a second look reaches the upstream, and it trusts every client, so that every name is compared.
	// cached is for a question that is asked as each of many clients.
	fresh, cached *resolver.Resolver

	blocks   []*config.Block
	clusters []*zone.Authority
	// allowFrom is kept out of the pipeline, since it is for the cluster's clients, and not for this machine.
	allowFrom  ptr.Ranges
	filterAAAA bool
	relay      *relay // or nil
	notes      []string
}

// newMuster follows the cluster until ctx ends.
func newMuster(ctx context.Context, o Options, theirs *client) (_ *muster, err error) {
	loaded, err := o.Flags.Load()
	if err != nil {
		return nil, err
	}
	m := &muster{
		fresh: newResolver(), cached: newResolver(),
		blocks: blocksThatPodsAsk(loaded, o.Against), allowFrom: loaded.AllowFrom, filterAAAA: loaded.FilterAAAA, notes: loaded.Warnings,
	}
	defer func() {
		if err != nil {
			m.close()
		}
	}()
	c := &config.Config{Blocks: m.blocks, FilterAAAA: loaded.FilterAAAA}
	if len(c.Blocks) == 0 {
		return nil, errors.New("no server block has an address that is known from here")
	}
	if o.Relay {
		if m.relay, err = startRelay(ctx, theirs, c.Clusters()); err != nil {
			return nil, err
		}
		m.notes = append(m.notes, "What Muster would forward was relayed to "+o.Against.Addr+", so the addresses of the upstreams were not tested.")
	}
	for _, b := range m.blocks {
		m.isolate(b, o.Traffic != nil)
	}
	zones, err := readZones(ctx, c, o)
	if err != nil {
		return nil, err
	}
	m.awaitImports(ctx, zones)
	nowhere := func(*resolver.Pipeline) error { return nil }
	if err := m.fresh.Apply(trustingAll(*c), zones, nowhere); err != nil {
		return nil, err
	}
	m.clusters = m.fresh.Pipeline().Authorities
	return m, m.cached.Apply(withCache(*c), zones, nowhere)
}

func newResolver() *resolver.Resolver {
	log, registry := slog.New(slog.DiscardHandler), prometheus.NewRegistry()
	options := resolver.Options{Order: directive.Order(), NoLoopProbes: true, Log: log, Registry: registry}
	return resolver.New(options, telemetry.New(registry, log, nil, io.Discard))
}

// trustingAll puts every client in --trusted-cidr.
func trustingAll(c config.Config) *config.Config {
	copies := map[*config.Cluster]*config.Cluster{}
	for _, cluster := range c.Clusters() {
		own := *cluster
		own.Authority.Trusted = ptr.Ranges{netip.PrefixFrom(netip.IPv4Unspecified(), 0), netip.PrefixFrom(netip.IPv6Unspecified(), 0)}
		copies[cluster] = &own
	}
	c.Blocks = slices.Clone(c.Blocks)
	for i, b := range c.Blocks {
		own := *b
		own.Cluster, c.Blocks[i] = copies[b.Cluster], &own
	}
	return &c
}

// withCache keeps each forwarded answer for a minute, and fetches nothing ahead. A failure is gone by the second look.
func withCache(c config.Config) *config.Config {
	kept := config.Retention{MinTTL: time.Minute, MaxTTL: time.Minute}
	cache := &config.Cache{Zones: []wire.Name{wire.Root}, Success: kept, Denial: kept, ServFail: secondLook / 2}
	c.Blocks = slices.Clone(c.Blocks)
	for i, b := range c.Blocks {
		own := *b
		own.Cache, c.Blocks[i] = cache, &own
	}
	return &c
}

func (m *muster) close() {
	for _, r := range []*resolver.Resolver{m.fresh, m.cached} {
		r.FailParked()
		r.Close()
	}
	if m.relay != nil {
		m.relay.close()
	}
}

// blocksThatPodsAsk returns copies of the blocks on one address. That is the one compared with, if the
// configuration has it. Otherwise it is one where the cluster is served, and the port of DNS comes first.
func blocksThatPodsAsk(c *config.Config, against Server) (blocks []*config.Block) {
	theirs, _ := netip.ParseAddrPort(against.Addr) // behind a Dial it is any text
	var chosen config.Listen
	best := 0
	for _, b := range c.Blocks {
		for _, listen := range b.Listen {
			rank := 1
			for weight, holds := range map[int]bool{8: listen.Addr == theirs.Addr() && listen.Port == theirs.Port(), 4: b.Cluster != nil, 2: listen.Port == config.DNSPort} {
				if holds {
					rank += weight
				}
			}
			if rank > best {
				chosen, best = listen, rank
			}
		}
	}
	for _, b := range c.Blocks {
		if slices.Contains(b.Listen, chosen) {
			own := *b
			own.Listen, own.Forwards, own.Directives = []config.Listen{chosen}, slices.Clone(b.Forwards), maps.Clone(b.Directives)
			blocks = append(blocks, &own)
		}
	}
	return blocks
}

// ownHosts is the default file of the hosts directive. It is this machine's, and not the server's.
const ownHosts = "/etc/hosts"

// localhost is the name that a pod's own hosts file has too.
const localhost wire.Name = "\x09localhost\x00"

// isolate leaves a block what decides its answers.
func (m *muster) isolate(b *config.Block, namePods bool) {
	for _, name := range []string{"dnstap", "errors", "log", "transfer"} {
		delete(b.Directives, name)
	}
	b.Cache = nil
	if b.Cluster != nil && namePods {
		b.Cluster.Source.Identities = true
	}
	for i := range b.Forwards {
		f := &b.Forwards[i]
		f.Health.MaxFails = 0
		if m.relay != nil {
			f.Upstreams, f.TLS, f.Source = []config.Upstream{{Addr: m.relay.addr.Addr(), Port: m.relay.addr.Port()}}, config.UpstreamTLS{}, netip.Addr{}
			f.ForceTCP, f.Failover, f.FailoverOn, f.MaxAttempts, f.Timeout = true, false, nil, 1, (tries+1)*tryTimeout
		}
	}
	if h, ok := config.Find[*hosts.Settings](b); ok && h.File == ownHosts {
		inline, names := *h, []wire.Name{localhost}
		inline.File = ""
		inline.Inline = append(slices.Clone(h.Inline), hosts.Host{Addr: netip.AddrFrom4([4]byte{127, 0, 0, 1}), Names: names}, hosts.Host{Addr: netip.IPv6Loopback(), Names: names})
		b.Set(&inline)
	}
}

// readZones returns the zone of each source once it has synced, and follows them until ctx ends.
func readZones(ctx context.Context, c *config.Config, o Options) (map[config.Source]*zone.Zone, error) {
	zones, feeds := map[config.Source]*zone.Zone{}, map[*zone.Zone]*watch.Feed{}
	for _, cluster := range c.Clusters() {
		if zones[cluster.Source] != nil {
			continue
		}
		z := zone.New()
		feed, err := watch.NewWithAPI(o.API, cluster.Source, z, o.Log, watch.NewMetrics())
		if err != nil {
			return nil, err
		}
		go feed.Run(ctx)
		zones[cluster.Source], feeds[z] = z, feed
	}
	ctx, cancel := context.WithTimeout(ctx, syncLimit)
	defer cancel()
	for z, feed := range feeds {
		select {
		case <-z.WhenSynced():
		case <-ctx.Done():
			return nil, fmt.Errorf("the cluster could not be read: %s", strings.Join(feed.Waiting(), "; "))
		}
	}
	return zones, nil
}

// awaitImports waits for the ServiceImports, which a zone's sync does not.
func (m *muster) awaitImports(ctx context.Context, zones map[config.Source]*zone.Zone) {
	ctx, cancel := context.WithTimeout(ctx, importsLimit)
	defer cancel()
	for source, z := range zones {
		for source.Imports && !z.ImportsRead() {
			if !sleep.For(ctx, 50*time.Millisecond) {
				m.notes = append(m.notes, "ServiceImports could not be read, so Muster's side lacks the names of multi-cluster Services.")
				return
			}
		}
	}
}

// prediction is Muster's answer, and how it came to it.
type prediction struct {
	answer
	how resolver.Prediction
	// barred is set for a client outside --allow-from.
	barred bool
}

var errDropped = errors.New("the query is dropped")

func predict(ctx context.Context, r *resolver.Resolver, q zone.Question, from netip.Addr) prediction {
	p := prediction{how: r.Predict(ctx, q.Name, q.Type, from)}
	var reply dns.Msg
	if p.how.Reply == nil {
		p.err = errDropped
	} else if p.err = reply.Unpack(p.how.Reply); p.err == nil {
		p.answer = newAnswer(&reply)
	}
	p.how.Reply = nil
	return p
}

// askAs asks as one of the cluster's clients.
func (m *muster) askAs(ctx context.Context, q zone.Question, client netip.Addr) prediction {
	if len(m.allowFrom) > 0 && !m.allowFrom.Contains(client) {
		return prediction{answer: answer{rcode: dns.RcodeRefused}, barred: true}
	}
	return predict(ctx, m.cached, q, client)
}

// tellsClientsApart reports whether an answer can depend on who asks.
func (m *muster) tellsClientsApart() bool {
	return len(m.allowFrom) > 0 || m.limitsClients() || m.uses("acl", "autopath", "metadata", "view")
}

// limitsClients reports whether tenancy or a DNS policy may keep names from a client that is not trusted.
func (m *muster) limitsClients() bool {
	return slices.ContainsFunc(m.clusters, func(a *zone.Authority) bool { return a.Tenancy == zone.TenancyEnforce || len(a.Zone.Policies()) > 0 })
}

// uses reports whether a block has one of some directives.
func (m *muster) uses(directives ...string) bool {
	return slices.ContainsFunc(m.blocks, func(b *config.Block) bool {
		return slices.ContainsFunc(directives, func(name string) bool { return slices.Contains(b.Features, name) })
	})
}

// servesReverse reports whether a cluster is asked for a reverse name.
func (m *muster) servesReverse(name wire.Name) bool {
	return slices.ContainsFunc(m.blocks, func(b *config.Block) bool {
		return b.Cluster != nil && b.Zone.Covers([]byte(name)) && wire.Within(b.Cluster.Authority.Reverse, []byte(name))
	})
}

// inCluster reports whether a name lies in a cluster domain.
func inCluster(clusters []*zone.Authority, text string) bool {
	name, err := wire.ParseName(text)
	return err == nil && slices.ContainsFunc(clusters, func(a *zone.Authority) bool { return wire.Within(a.Domains, []byte(name)) })
}

// podAt returns the Pod that has an address now, as NAMESPACE/POD, if that is known.
func (m *muster) podAt(addr netip.Addr) string {
	for _, a := range m.clusters {
		if namespace, name := a.Zone.PodAt(addr); name != "" {
			return namespace + "/" + name
		}
	}
	return ""
}
