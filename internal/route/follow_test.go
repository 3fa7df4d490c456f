package route

import (
	"errors"
	"fmt"
	"net/netip"
	"runtime"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config"
)

const soaLine = "@ 60 SOA ns admin 1 1 1 1 60\n"

func addressOfHost(i int) string {
	return netip.AddrFrom4([4]byte{10, byte(i >> 16), byte(i >> 8), byte(i)}).String()
}

// numbered gives lines of a format, which has a number and an address.
func numbered(n int, format string) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format, i, addressOfHost(i))
	}
	return text.String()
}

func manyHosts(n int) string { return numbered(n, "%[2]s host-%[1]d.example.test\n") }

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestLargeFilesTakeWhatIsCounted(t *testing.T) {
	const spareOf170Mi = 106 << 20
	for names, spec := range map[int]*config.Rules{
		1_000_000: hostsRules(t, manyHosts(1_000_000)),
		100_001:   zoneRules(t, soaLine+numbered(100_001, "host-%d.example 60 A %s\n")),
	} {
		before := liveHeap()
		r := newStore(spareOf170Mi).must(t, spec)
		if held, counted := liveHeap()-before, r.opened[0].current.Load().bytes; held > counted+2*chunkSize || 2*counted > spareOf170Mi {
			t.Errorf("%d names hold %d bytes, and count as %d", names, held, counted)
		}
		for i := names - 1; i >= 0; i -= 997 {
			name := fmt.Sprintf("host-%d.example.test.", i)
			if m := ask(t, r, name, dns.TypeA); len(m.Answer) != 1 || m.Answer[0].(*dns.A).A.String() != addressOfHost(i) {
				t.Fatalf("%s gives %v", name, m)
			}
			if spec.Hosts == nil {
				continue
			}
			reverse, _ := dns.ReverseAddr(addressOfHost(i))
			if m := ask(t, r, reverse, dns.TypePTR); len(m.Answer) != 1 || m.Answer[0].(*dns.PTR).Ptr != name {
				t.Fatalf("%s gives %v", reverse, m)
			}
		}
	}
}

func TestFilesShareTheSpareMemory(t *testing.T) {
	s := newStore(1 << 20)
	for _, spec := range []*config.Rules{
		hostsRules(t, manyHosts(30_000)),
		zoneRules(t, soaLine+"$GENERATE 1-1000 a$ TXT"+strings.Repeat(" "+strings.Repeat("x", 250), 100)+"\n"),
	} {
		if _, err := s.try(spec); !errors.Is(err, config.ErrNoRoom) || !strings.Contains(err.Error(), "memory limit") {
			t.Errorf("a file that is too large gives %v", err)
		}
	}

	first, second := hostsRules(t, manyHosts(15_000)), hostsRules(t, manyHosts(15_000))
	r := s.must(t, first)
	if _, err := s.try(second); !errors.Is(err, config.ErrNoRoom) {
		t.Errorf("a second file gives %v", err)
	}
	write(t, first.Hosts.File, manyHosts(15_001))
	r.hosts.tick()
	if entries, _ := r.HostsRead(); entries != 30_000 || !errors.Is(r.hosts.err, config.ErrNoRoom) {
		t.Errorf("an edit that does not fit beside the old data leaves %d entries, and gives %v", entries, r.hosts.err)
	}
	r.Close()
	s.must(t, second)
}

func TestUnchangedFilesAreParsedOnce(t *testing.T) {
	zone := zoneRules(t, soaLine+"$INCLUDE more\n")
	more := write(t, strings.TrimSuffix(zone.Files[0].File, "db")+"more", "a 60 A 192.0.2.1\n")
	hosts := hostsRules(t, "192.0.2.1 a.test\n")
	for spec, file := range map[*config.Rules][2]string{zone: {more, "a 60 A 192.0.2.%d\n"}, hosts: {hosts.Hosts.File, "192.0.2.%d a.test\n"}} {
		s := newStore(1 << 20)
		r := s.must(t, spec)
		f := r.opened[0]
		first := f.current.Load()
		f.tick()
		write(t, file[0], fmt.Sprintf(file[1], 1))
		f.tick()
		r.Close()
		if r = s.must(t, spec); r.opened[0].current.Load() != first || s.must(t, spec).opened[0] != f {
			t.Errorf("%s was parsed again", file[0])
		}
		write(t, file[0], fmt.Sprintf(file[1], 2))
		if m := ask(t, s.must(t, spec), "a.test", dns.TypeA); m.Answer[0].(*dns.A).A.String() != "192.0.2.2" {
			t.Errorf("after an edit of %s, a reload gives %v", file[0], m)
		}
	}

	s, broken := newStore(1<<20), zoneRules(t, "nonsense")
	_, first := s.try(broken)
	if _, again := s.try(broken); first == nil || !errors.Is(again, errors.Unwrap(first)) {
		t.Errorf("a broken file gives %v, and then another error, %v", first, again)
	}
}
