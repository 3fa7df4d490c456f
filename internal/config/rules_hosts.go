package config

import (
	"bufio"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"musterdns.io/muster/internal/wire"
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

// maxHostsLine is far more than CoreDNS reads of a line.
const maxHostsLine = 4 << 20

// Read passes on each name of File that lies in the zones. As in every resolver a bad line or name is left out.
func (h *Hosts) Read(r *Reading, add func(wire.Name, netip.Addr)) error {
	file, err := r.open(h.File)
	if err != nil {
		return err
	}
	defer file.Close()
	lines := bufio.NewScanner(file)
	lines.Buffer(nil, maxHostsLine)
	number := 1
	for ; lines.Scan(); number++ {
		line, _, _ := strings.Cut(lines.Text(), "#")
		fields := strings.Fields(line)
		if len(fields) == 0 {
			continue
		}
		host, err := parseHost(fields)
		if err != nil {
			r.Skip("%s:%d: %v", h.File, number, err)
		}
		for _, name := range host.Names {
			if !wire.Within(h.Zones, []byte(name)) {
				continue
			}
			if err := r.count(h.File, len(name)+host.Addr.BitLen()/8); err != nil {
				return err
			}
			add(name, host.Addr)
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		r.Skip("%s:%d: the line is longer than %d MiB, so the file is read no further", h.File, number, maxHostsLine>>20)
		return nil
	}
	return lines.Err()
}
