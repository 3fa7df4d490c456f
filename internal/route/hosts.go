package route

import (
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/wire"
)

// hostTable is a hosts file together with the lines in the Corefile.
type hostTable struct {
	// names holds reverse names too.
	names     map[wire.Name]hostRecords
	branches  branches
	wildcards bool
	entries   int
	badLines  int
	modified  time.Time // zero without a file
}

// hostRecords holds each type's data back to back.
type hostRecords struct{ a, aaaa, ptr []byte }

func openHosts(spec *config.Hosts, log *slog.Logger) (*followed[hostTable], error) {
	f := &followed[hostTable]{every: spec.Reload, log: log}
	f.read = func(current *hostTable) (*hostTable, []string, error) {
		files := []string{spec.File}
		hosts, bad, err := spec.Read()
		if err != nil {
			return nil, files, err
		}
		info, missing := os.Stat(spec.File)
		if missing != nil && current != nil {
			if current.modified.IsZero() {
				return current, files, nil
			}
			return nil, files, missing
		}
		// A line that was bad from the start must not hold up later edits.
		if current != nil && !current.modified.IsZero() && bad.Count > current.badLines {
			return nil, files, fmt.Errorf("its bad lines have grown from %d to %d: %s", current.badLines, bad.Count, strings.Join(bad.First, "; "))
		}
		t := newHostTable(spec, append(hosts, spec.Inline...))
		if t.badLines = bad.Count; missing == nil {
			t.modified = info.ModTime()
		}
		f.warnSkipped(bad.First)
		return t, files, nil
	}
	return f, f.load()
}

func newHostTable(spec *config.Hosts, hosts []config.Host) *hostTable {
	t := &hostTable{names: map[wire.Name]hostRecords{}}
	type pair struct {
		name wire.Name
		addr netip.Addr
	}
	seen := map[pair]bool{}
	for _, host := range hosts {
		for _, name := range host.Names {
			if seen[pair{name, host.Addr}] || !wire.Within(spec.Zones, []byte(name)) {
				continue
			}
			seen[pair{name, host.Addr}] = true
			records := t.names[name]
			if host.Addr.Is4() {
				records.a = append(records.a, host.Addr.AsSlice()...)
			} else {
				records.aaaa = append(records.aaaa, host.Addr.AsSlice()...)
			}
			t.set(name, records)
			if strings.HasPrefix(string(name), wildcardLabel) {
				t.wildcards = true
			} else if text, err := dns.ReverseAddr(host.Addr.String()); err == nil && !spec.NoReverse {
				reverse := wire.MustName(text)
				records = t.names[reverse]
				records.ptr = append(records.ptr, name...)
				t.set(reverse, records)
			}
		}
	}
	t.branches = branchesOf(t.names)
	return t
}

func (t *hostTable) set(name wire.Name, records hostRecords) {
	t.names[name] = records
	t.entries++
}

// lookup returns a name's records. A wildcard gives the families that the name itself lacks.
func (t *hostTable) lookup(name []byte) hostRecords {
	records := t.names[wire.Name(name)]
	if t.wildcards && len(name) > 1 {
		var buf [wire.MaxName]byte
		wildcard := t.names[wire.Name(append(append(buf[:0], wildcardLabel...), parent(name)...))]
		if records.a == nil {
			records.a = wildcard.a
		}
		if records.aaaa == nil {
			records.aaaa = wildcard.aaaa
		}
	}
	return records
}

// HostsRead returns the number of records from hosts, and when its file was
// modified, which is zero without one.
func (r *Rules) HostsRead() (entries int, modified time.Time) {
	t := r.hosts.data.Load()
	return t.entries, t.modified
}

// AnswerHosts answers from the hosts file. Its denials have no SOA, since the file is no zone.
func (r *Rules) AnswerHosts(q *Question) Outcome {
	spec := r.Hosts
	if spec == nil || q.Class != dns.ClassINET || q.Type != dns.TypePTR && !wire.Within(spec.Zones, q.Name) {
		return Passed
	}
	table := r.hosts.data.Load()
	records := table.lookup(q.Name)
	known := records.a != nil || records.aaaa != nil
	switch {
	case q.Type == dns.TypePTR:
		if records.ptr == nil {
			return Passed
		}
		for names := records.ptr; len(names) > 0; {
			rest := names
			for rest[0] != 0 {
				rest = parent(rest)
			}
			q.Reply.Add(wire.Answer, q.Owner, dns.TypePTR, spec.TTL, names[:len(names)-len(rest)+1])
			names = rest[1:]
		}
	case known && q.Type == dns.TypeA:
		q.addAddresses(records.a, 4, spec.TTL)
	case known && q.Type == dns.TypeAAAA:
		q.addAddresses(records.aaaa, 16, spec.TTL)
	case (!known || spec.FallthroughUnsupported) && wire.Within(spec.Fallthrough, q.Name):
		return Passed
	case !known && !table.branches.reach(q.Name) && !slices.Contains(spec.Zones, wire.Name(q.Name)):
		q.Reply.Rcode = dns.RcodeNameError
	}
	q.Reply.AA = true
	return Answered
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
