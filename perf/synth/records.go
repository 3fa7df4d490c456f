package synth

import (
	"bytes"
	"fmt"
	"iter"
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"
)

// ReverseZone holds the reverse name of every address in a Cluster.
const ReverseZone = "10.in-addr.arpa."

// rrset is a name's records of one type. Each of data is as a zone file writes it.
type rrset struct {
	name   string
	rrtype uint16
	data   []string
}

func (s *service) fqdn() string { return s.name + "." + s.namespace + ".svc." + s.domain() }

func (s *service) endpointName(m endpoint) string {
	if s.imported {
		return m.pod + "." + sourceCluster + "." + s.fqdn()
	}
	if s.headless() {
		return m.pod + "." + s.fqdn()
	}
	return strings.ReplaceAll(m.address.String(), ".", "-") + "." + s.fqdn()
}

func (s *service) readyEndpoints() []endpoint {
	return slices.DeleteFunc(slices.Clone(s.endpoints), func(m endpoint) bool { return !m.ready })
}

func (s *service) addressRecords() rrset {
	if !s.headless() {
		return rrset{s.fqdn(), dns.TypeA, []string{s.clusterIP.String()}}
	}
	set := rrset{name: s.fqdn(), rrtype: dns.TypeA}
	for _, m := range s.readyEndpoints() {
		set.data = append(set.data, m.address.String())
	}
	return set
}

func (s *service) endpointRecord(m endpoint) rrset {
	return rrset{s.endpointName(m), dns.TypeA, []string{m.address.String()}}
}

func (s *service) portRecords(p port) rrset {
	set := rrset{name: "_" + p.name + "._tcp." + s.fqdn(), rrtype: dns.TypeSRV}
	if !s.headless() {
		set.data = []string{fmt.Sprintf("0 100 %d %s", p.number, s.fqdn())}
		return set
	}
	endpoints := s.readyEndpoints()
	for _, m := range endpoints {
		set.data = append(set.data, fmt.Sprintf("0 %d %d %s", max(1, 100/len(endpoints)), p.target, s.endpointName(m)))
	}
	return set
}

func reverseRecord(address netip.Addr, target string) rrset {
	a := address.As4()
	return rrset{fmt.Sprintf("%d.%d.%d.%d.in-addr.arpa.", a[3], a[2], a[1], a[0]), dns.TypePTR, []string{target}}
}

// records yields all that the Service and its slices put into DNS.
func (s *service) records() iter.Seq[rrset] {
	sets := []rrset{s.addressRecords()}
	if !s.headless() {
		sets = append(sets, reverseRecord(s.clusterIP, s.fqdn()))
	}
	for _, p := range s.ports {
		set := s.portRecords(p)
		sets = append(sets, set, rrset{s.fqdn(), dns.TypeSRV, set.data})
	}
	for _, m := range s.readyEndpoints() {
		sets = append(sets, s.endpointRecord(m), reverseRecord(m.address, s.endpointName(m)))
	}
	return slices.Values(sets)
}

// ZoneFiles returns the cluster's records as zone files, by origin.
func (c *Cluster) ZoneFiles() map[string][]byte {
	const apex = "$TTL 30\n@ SOA ns.dns." + Domain + " hostmaster." + Domain + " 1 7200 1800 86400 30\n@ NS ns.dns." + Domain + "\n"
	forward := bytes.NewBufferString(apex + "ns.dns A 10.96.0.10\ndns-version TXT \"1.1.0\"\n")
	reverse := bytes.NewBufferString(apex)
	for _, s := range c.services {
		for set := range s.records() {
			file := forward
			if set.rrtype == dns.TypePTR {
				file = reverse
			}
			for _, data := range set.data {
				fmt.Fprintf(file, "%s %s %s\n", set.name, dns.Type(set.rrtype), data)
			}
		}
	}
	return map[string][]byte{Domain: forward.Bytes(), ReverseZone: reverse.Bytes()}
}
