package telemetry

import (
	"sync/atomic"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/wire"
)

// Plugin is what wrote a reply, by the name of the plugin that would have in CoreDNS.
type Plugin uint8

// maxPlugins is the room that each Counters has.
const maxPlugins = 16

var pluginNames []string

// NewPlugin must be called while the program is initialized.
func NewPlugin(name string) Plugin {
	if len(pluginNames) == maxPlugins {
		panic("telemetry: raise maxPlugins")
	}
	pluginNames = append(pluginNames, name)
	return Plugin(len(pluginNames) - 1)
}

func (p Plugin) String() string { return pluginNames[p] }

// countedTypes have their own label. All others, and the first entry, are "other".
var countedTypes = [...]uint16{
	dns.TypeNone, dns.TypeA, dns.TypeAAAA, dns.TypeCNAME, dns.TypeDNSKEY, dns.TypeDS, dns.TypeMX, dns.TypeNSEC, dns.TypeNSEC3, dns.TypeNS,
	dns.TypePTR, dns.TypeRRSIG, dns.TypeSOA, dns.TypeSRV, dns.TypeTXT, dns.TypeHTTPS, dns.TypeSVCB, dns.TypeIXFR, dns.TypeAXFR, dns.TypeANY,
}

var typeIndex = func() (index [256]uint8) {
	for i, qtype := range countedTypes {
		index[qtype] = uint8(i)
	}
	return index
}()

// Series counts the queries of one block on one address, and outlives reloads.
// Each UDP worker has its own counters, so cores do not share cache lines; a scrape sums them.
type Series struct {
	shards [2][SharedShard + 1]atomic.Pointer[Counters] // by TCP
}

// SharedShard counts for everything but the UDP workers.
const SharedShard = 16

// Counters are one shard of a Series. They take 9 KiB, so they are made for a shard's first query.
type Counters struct {
	requests                  [2][len(countedTypes)]atomic.Uint64 // by IPv6 and type
	responses                 [maxPlugins][dns.RcodeBadVers + 1]atomic.Uint64
	do                        atomic.Uint64
	requestSize, responseSize sizeHistogram
	duration                  timeHistogram
}

// Count records a query and its reply, and returns where to record the duration. A nil Series counts nothing.
func (s *Series) Count(shard int, query *wire.Query, tcp bool, querySize int, plugin Plugin, rcode, replySize int) *Counters {
	if s == nil {
		return nil
	}
	slot := &s.shards[index(tcp)][shard]
	c := slot.Load()
	if c == nil {
		slot.CompareAndSwap(nil, new(Counters))
		c = slot.Load()
	}
	var qtype uint8
	if int(query.Type) < len(typeIndex) {
		qtype = typeIndex[query.Type]
	}
	c.requests[index(query.Client.Is6())][qtype].Add(1)
	c.responses[plugin][min(rcode, dns.RcodeBadVers)].Add(1)
	if query.DO {
		c.do.Add(1)
	}
	c.requestSize.observe(querySize)
	c.responseSize.observe(replySize)
	return c
}

func index(second bool) int {
	if second {
		return 1
	}
	return 0
}

// Took records the duration of one query. Nil Counters count nothing.
func (c *Counters) Took(d time.Duration) { c.eachTook(1, d) }

func (c *Counters) eachTook(requests uint64, d time.Duration) {
	if c != nil {
		c.duration.observe(requests, d)
	}
}

// AllTook records the duration of a batch's requests, which mostly share their counters.
func AllTook(counted []*Counters, d time.Duration) {
	from := 0
	for i, c := range counted {
		if i+1 == len(counted) || counted[i+1] != c {
			c.eachTook(uint64(i+1-from), d)
			from = i + 1
		}
	}
}
