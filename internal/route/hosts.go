package route

import (
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/ptr"
)

func (r *Rules) openHosts(log *slog.Logger) (err error) {
	spec := r.Hosts
	for _, host := range spec.Inline {
		for _, name := range host.Names {
			if wire.Within(spec.Zones, []byte(name)) {
				r.inline.add(name, host.Addr)
			}
		}
	}
	r.inline.index(!spec.NoReverse)

	settings := fmt.Sprint("hosts ", spec.File, spec.Zones, spec.NoReverse, spec.Reload)
	r.hosts, err = r.open(settings, spec.Reload, log, func(reading *config.Reading) (*contents, error) {
		c := new(contents)
		if err := spec.Read(reading, c.hosts.add); err != nil {
			return nil, err
		}
		c.hosts.index(!spec.NoReverse)
		if info, err := os.Stat(spec.File); err == nil {
			c.hosts.modified = info.ModTime()
		}
		return c, nil
	})
	return tolerateUnopened(err, log)
}

// HostsRead returns the number of records from hosts, and when its file was
// modified, which is zero without one.
func (r *Rules) HostsRead() (entries int, modified time.Time) {
	file := &r.hosts.current.Load().hosts
	return len(file.byName) + len(file.byAddr) + len(r.inline.byName) + len(r.inline.byAddr), file.modified
}

// AnswerHosts answers from the hosts file. The file is no zone, so NODATA has no SOA, and an
// unknown name is SERVFAIL as in CoreDNS: a client then goes on to its next name server.
func (r *Rules) AnswerHosts(q *Question) Outcome {
	spec := r.Hosts
	if spec == nil || q.Class != dns.ClassINET || q.Type != dns.TypePTR && !wire.Within(spec.Zones, q.Name) {
		return Passed
	}
	file := &r.hosts.current.Load().hosts
	if q.Type == dns.TypePTR {
		return r.answerHostsPTR(q, file)
	}
	size := 0
	switch q.Type {
	case dns.TypeA:
		size = 4
	case dns.TypeAAAA:
		size = 16
	}
	var buf [128]byte
	addrs, inFile := file.appendAddrs(buf[:0], q.Name, size)
	fromFile := len(addrs)
	addrs, inline := r.inline.appendAddrs(addrs, q.Name, size)
	switch known := inFile || inline; {
	case (!known || size == 0 && spec.FallthroughUnsupported) && wire.Within(spec.Fallthrough, q.Name):
		return Passed
	case !known:
		q.Reply.Rcode = dns.RcodeServerFailure
		return Answered
	}
	if q.Reply.AA = true; len(addrs) > 0 {
		q.addAddresses(appendOthers(addrs[:fromFile], addrs[fromFile:], size), size, spec.TTL)
	}
	return Answered
}

func (r *Rules) answerHostsPTR(q *Question, file *hostTable) Outcome {
	reverse, _ := ptr.Parse(q.Name)
	parsed, ok := reverse.Addr()
	if !ok {
		return Passed
	}
	raw := parsed.As16()
	addr, outcome := raw[16-parsed.Unmap().BitLen()/8:], Passed
	add := func(name []byte) bool {
		q.Reply.AA, outcome = true, Answered
		return q.Reply.Add(wire.Answer, q.Owner, dns.TypePTR, r.Hosts.TTL, name)
	}
	file.eachName(addr, add)
	r.inline.eachName(addr, func(name []byte) bool {
		var buf [128]byte
		inFile, _ := file.appendExact(buf[:0], name, len(addr))
		return holds(inFile, addr) || add(name)
	})
	return outcome
}

// holds reports whether an address is among some that stand back to back.
func holds(packed, addr []byte) bool {
	for ; len(packed) > 0; packed = packed[len(addr):] {
		if string(packed[:len(addr)]) == string(addr) {
			return true
		}
	}
	return false
}

// appendOthers appends the addresses that packed lacks.
func appendOthers(packed, more []byte, size int) []byte {
	for own := packed; len(more) > 0; more = more[size:] {
		if !holds(own, more[:size]) {
			packed = append(packed, more[:size]...)
		}
	}
	return packed
}

func (q *Question) addAddresses(packed []byte, size int, ttl uint32) {
	if q.Rotate {
		wire.AddAddresses(q.Reply, wire.Answer, q.Owner, ttl, packed, size, size)
		return
	}
	for i := range len(packed) / size {
		if !q.Reply.Add(wire.Answer, q.Owner, q.Type, ttl, packed[i*size:][:size]) {
			return
		}
	}
}
