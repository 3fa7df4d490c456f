package config

import (
	"fmt"
	"net/netip"
	"strings"
	"time"

	"musterdns.io/muster/internal/userfile"
	"musterdns.io/muster/internal/wire"
)

// The limits of the files that directives name.
const (
	MaxDataFile    = 16 << 20
	MaxHostNames   = 100_000
	MaxZoneRecords = 100_000
	MaxResolvConf  = 64 << 10
)

// Hosts answers from a file in the format of /etc/hosts, and from lines in the Corefile.
type Hosts struct {
	// File need not exist, and is empty for none.
	File   string
	Zones  []wire.Name
	Inline []Host
	TTL    uint32
	// Reload is how often File is looked at. Zero never does.
	Reload    time.Duration
	NoReverse bool
	// Fallthrough holds the unknown names that go on.
	Fallthrough []wire.Name
	// FallthroughUnsupported lets known names go on too, for types other than A, AAAA and PTR.
	FallthroughUnsupported bool
}

// NewHosts returns the defaults.
func NewHosts(zones []wire.Name) *Hosts {
	return &Hosts{File: "/etc/hosts", Zones: zones, TTL: 3600, Reload: 5 * time.Second}
}

// Host is one line of a hosts file. A first label * in a name stands for any one label.
type Host struct {
	Addr  netip.Addr
	Names []wire.Name
}

// parseHost reads the fields of a line: an address, and its names. Beside an error, the Host has the names that are good.
func parseHost(fields []string) (Host, error) {
	if len(fields) < 2 {
		return Host{}, fmt.Errorf("%.100q is not an address followed by names", strings.Join(fields, " "))
	}
	addr, err := netip.ParseAddr(fields[0])
	if err != nil {
		return Host{}, fmt.Errorf("%.100q is not an IP address", fields[0])
	}
	host := Host{Addr: addr.WithZone("").Unmap()}
	for _, field := range fields[1:] {
		if name, bad := wire.ParseName(field); bad == nil {
			host.Names = append(host.Names, name)
		} else if err == nil {
			err = bad
		}
	}
	return host, err
}

// MaxSkipped bounds the report on the bad lines or records of one file.
const MaxSkipped = 10

// BadLines counts the lines that were left out, and names the first few.
type BadLines struct {
	Count int
	First []string
}

// Read returns the lines of File, of which a missing one has none. As in every
// resolver a bad line or name is left out.
func (h *Hosts) Read() (hosts []Host, bad BadLines, err error) {
	text, err := userfile.ReadText(h.File, MaxDataFile)
	if isMissing(err) {
		return nil, bad, nil
	} else if err != nil {
		return nil, bad, err
	}
	return parseHosts(h.File, string(text))
}

func parseHosts(file, text string) (hosts []Host, bad BadLines, err error) {
	var fields []string
	number, names := 0, 0
	for line := range strings.Lines(text) {
		number++
		line, _, _ = strings.Cut(line, "#")
		fields = fields[:0]
		for field := range strings.FieldsSeq(line) {
			if fields = append(fields, field); names+len(fields)-1 > MaxHostNames {
				return nil, BadLines{}, fmt.Errorf("%s has more than the limit of %d names", file, MaxHostNames)
			}
		}
		if len(fields) == 0 {
			continue
		}
		names += len(fields) - 1
		host, err := parseHost(fields)
		if len(host.Names) > 0 {
			hosts = append(hosts, host)
		}
		if err == nil {
			continue
		}
		if bad.Count++; bad.Count <= MaxSkipped {
			bad.First = append(bad.First, fmt.Sprintf("%s:%d: %v", file, number, err))
		}
	}
	return hosts, bad, nil
}
