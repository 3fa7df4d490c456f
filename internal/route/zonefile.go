package route

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"
	"sync/atomic"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/wire"
)

// zoneFile is a zone that is served from a file. It has no data while the file has never been there.
type zoneFile struct {
	*config.ZoneFile
	*followed[zoneData]
}

type zoneData struct {
	origin   wire.Name
	nodes    map[wire.Name]node
	branches branches
	// soa is the data of the SOA record, and denialTTL its TTL in a denial (RFC 2308 section 3).
	soa       []byte
	denialTTL uint32
	// skipped names the first few records that are not served, for a warning.
	skipped []string
}

// node is the records of one name.
type node []*recordSet

type recordSet struct {
	rrtype  uint16
	records []dns.RR
	// packed is the whole reply for the set's own name, once somebody has asked.
	packed atomic.Pointer[wire.Records]
}

func (s *recordSet) size() (bytes int) {
	for _, rr := range s.records {
		bytes += dns.Len(rr)
	}
	return bytes
}

func (n node) find(rrtype uint16) *recordSet {
	for _, set := range n {
		if set.rrtype == rrtype {
			return set
		}
	}
	return nil
}

func openZoneFile(spec *config.ZoneFile, log *slog.Logger) (zoneFile, error) {
	z := zoneFile{spec, &followed[zoneData]{every: spec.Reload, log: log}}
	z.read = func(*zoneData) (*zoneData, []string, error) {
		read, err := spec.Read()
		if err != nil {
			return nil, read.Files, err
		}
		data, err := newZoneData(spec.Zone, read)
		if err == nil {
			z.warnSkipped(append(read.Skipped, data.skipped...))
		}
		return data, read.Files, err
	}
	err := z.load()
	if errors.Is(err, fs.ErrNotExist) && spec.Reload > 0 {
		err = nil // it may yet be mounted
	}
	return z, err
}

func newZoneData(origin wire.Name, read config.ZoneData) (*zoneData, error) {
	z := &zoneData{origin: origin, nodes: map[wire.Name]node{origin: nil}, denialTTL: min(read.SOA.Hdr.Ttl, read.SOA.Minttl)}
	buf := make([]byte, 4*wire.MaxName)
	soa := *read.SOA
	end, err := dns.PackRR(&soa, buf, 0, nil, false)
	if err != nil {
		return nil, fmt.Errorf("the SOA of %s: %w", origin, err)
	}
	z.soa = buf[end-int(soa.Hdr.Rdlength) : end]

	for _, rr := range read.Records {
		switch rr.(type) {
		case *dns.CNAME, *dns.DNAME, *dns.NS, *dns.MX, *dns.SOA: // others keep their case, which DNS-SD shows to people (RFC 3597 section 3)
			target := targetOf(rr)
			*target = dns.CanonicalName(*target)
		}
	}
	for _, rr := range dns.Dedup(read.Records, nil) {
		if fault := z.add(rr); fault != "" && len(z.skipped) < config.MaxSkipped {
			z.skipped = append(z.skipped, fmt.Sprintf("in the zone %s, %s %s", origin, rr.Header().Name, fault))
		}
	}
	z.branches = branchesOf(z.nodes)
	return z, nil
}

// add puts a record into its set. If it will not be served, or hides others, add says why.
func (z *zoneData) add(rr dns.RR) (fault string) {
	name, rrtype := wire.MustName(rr.Header().Name), rr.Header().Rrtype
	n := z.nodes[name]
	set := n.find(rrtype)
	switch {
	case rr.Header().Class != dns.ClassINET: // RFC 1035 section 5.2
		return "has a record of a class other than IN"
	case set == nil:
		set = &recordSet{rrtype: rrtype}
		n = append(n, set)
		z.nodes[name] = n
	case rrtype == dns.TypeCNAME || rrtype == dns.TypeDNAME: // RFC 2181 section 10.1, RFC 6672 section 2.4
		return "has more than one " + dns.Type(rrtype).String()
	}
	set.records = append(set.records, rr)
	isData := func(s *recordSet) bool { return s.rrtype != dns.TypeCNAME && s.rrtype != dns.TypeNSEC }
	if rrtype == dns.TypeCNAME && slices.ContainsFunc(n, isData) || isData(set) && n.find(dns.TypeCNAME) != nil {
		return "has a CNAME, which hides its other records"
	}
	return ""
}

// lookup returns the records of a name, which also exists if it only has names below it.
func (z *zoneData) lookup(name []byte) (n node, exists bool) {
	n, exists = z.nodes[wire.Name(name)]
	return n, exists || z.branches.reach(name)
}

// AnswerFile answers from the zone file that holds a name most closely. After an error, the reply is to be failed.
func (r *Rules) AnswerFile(q *Question) (Outcome, error) {
	for _, file := range r.zones {
		if !file.Zone.Covers(q.Name) {
			continue
		}
		z := file.data.Load()
		switch {
		case q.Class != dns.ClassINET:
			q.Reply.Fail(dns.RcodeRefused)
			return Answered, nil
		case z == nil:
			return Answered, fmt.Errorf("the zone %s has not been read from %s yet", file.Zone, file.File)
		}
		return z.answer(q, wire.Within(file.Fallthrough, q.Name))
	}
	return Passed, nil
}
