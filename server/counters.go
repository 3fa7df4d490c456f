package server

import (
	"sync/atomic"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/wire"
)

// writer is what wrote a reply. Its name is the plugin's that would have in CoreDNS.
type writer uint8

const (
	byCore writer = iota
	byKubernetes
	byForward
	byCache
	byLocal
	byAny
	byChaos
	byACL
	byTemplate
	byHosts
	byExternal
	byFile
	byWhoami
	byPolicy
	writers
)

var writerNames = [writers]string{
	byKubernetes: "kubernetes", byForward: "forward", byCache: "cache", byLocal: "local", byAny: "any", byChaos: "chaos", byACL: "acl",
	byTemplate: "template", byHosts: "hosts", byExternal: "k8s_external", byFile: "file", byWhoami: "whoami",
	byPolicy: "policy",
}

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

// series counts the queries of one block on one address, and outlives reloads.
// Each UDP worker has its own counters, so cores do not share cache lines; a scrape sums them.
type series struct {
	shards [2][sharedShard + 1]atomic.Pointer[counters] // by TCP
}

// sharedShard counts for everything but the UDP workers.
const sharedShard = 16

// counters take 9 KiB, so they are made for a shard's first query.
type counters struct {
	requests                  [2][len(countedTypes)]atomic.Uint64 // by IPv6 and type
	responses                 [writers][dns.RcodeBadVers + 1]atomic.Uint64
	do                        atomic.Uint64
	requestSize, responseSize sizeHistogram
	duration                  timeHistogram
}

// count records a request that was answered with msg, and returns where to
// record its duration. Without a msg it does nothing.
func (t *table) count(req *request, reply *wire.Reply, msg []byte, shard int) *counters {
	s := t.unmatched
	if req.block != nil {
		s = req.block.series
	} else if req.IsStatusProbe() {
		return nil
	}
	if s == nil || msg == nil {
		return nil
	}
	slot := &s.shards[index(req.tcp)][shard]
	c := slot.Load()
	if c == nil {
		slot.CompareAndSwap(nil, new(counters))
		c = slot.Load()
	}
	var qtype uint8
	if int(req.Type) < len(typeIndex) {
		qtype = typeIndex[req.Type]
	}
	c.requests[index(req.client.Addr().Is6())][qtype].Add(1)
	c.responses[req.by][min(reply.Rcode, dns.RcodeBadVers)].Add(1)
	if req.DO {
		c.do.Add(1)
	}
	c.requestSize.observe(req.size)
	c.responseSize.observe(len(msg))
	return c
}

func index(second bool) int {
	if second {
		return 1
	}
	return 0
}

func (c *counters) took(d time.Duration) { c.eachTook(1, d) }

func (c *counters) eachTook(requests uint64, d time.Duration) {
	if c != nil {
		c.duration.observe(requests, d)
	}
}

// allTook records the duration of a batch's requests, which mostly share their counters.
func allTook(counted []*counters, d time.Duration) {
	from := 0
	for i, c := range counted {
		if i+1 == len(counted) || counted[i+1] != c {
			c.eachTook(uint64(i+1-from), d)
			from = i + 1
		}
	}
}
