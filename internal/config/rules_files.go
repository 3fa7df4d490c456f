package config

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/netip"
	"os"
	"strings"
	"time"

	"musterdns.io/muster/internal/wire"
)

// The limits of the files that directives name.
const (
	MaxDataFile    = 16 << 20
	MaxHostNames   = 100_000
	MaxZoneRecords = 100_000
	maxResolvConf  = 64 << 10
)

// readText reads a file without its byte order mark, and with plain line ends.
func readText(path string, limit int64) (*bytes.Reader, error) {
	// Opening a pipe would block.
	if info, err := os.Stat(path); err == nil && (info.IsDir() || info.Mode()&fs.ModeNamedPipe != 0) {
		return nil, fmt.Errorf("%s is not a plain file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, limit+1))
	switch {
	case err != nil:
		return nil, err
	case int64(len(text)) > limit:
		return nil, fmt.Errorf("%s is larger than the limit of %d KiB", path, limit>>10)
	case bytes.IndexByte(text, 0) >= 0:
		return nil, fmt.Errorf("%s is not UTF-8 text: it holds a zero byte", path)
	}
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	return bytes.NewReader(bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))), nil
}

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

// ParseHost reads the fields of a line: an address, and its names. Beside an error, the Host has the names that are good.
func ParseHost(fields []string) (Host, error) {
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

// maxSkipped bounds the report on the bad lines of one file.
const maxSkipped = 10

// Read returns the lines of File, of which a missing one has none. As in every
// resolver a bad line or name is left out: skipped names the first few, for a warning.
func (h *Hosts) Read() (hosts []Host, skipped []string, err error) {
	text, err := readText(h.File, MaxDataFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, nil
	} else if err != nil {
		return nil, nil, err
	}
	lines, names := bufio.NewScanner(text), 0
	lines.Buffer(nil, MaxDataFile+1)
	for number := 1; lines.Scan(); number++ {
		line, _, _ := strings.Cut(lines.Text(), "#")
		fields := strings.Fields(line)
		if len(fields) == 0 {
			continue
		}
		if names += len(fields) - 1; names > MaxHostNames {
			return nil, nil, fmt.Errorf("%s has more than the limit of %d names", h.File, MaxHostNames)
		}
		host, err := ParseHost(fields)
		if len(host.Names) > 0 {
			hosts = append(hosts, host)
		}
		if err != nil && len(skipped) < maxSkipped {
			skipped = append(skipped, fmt.Sprintf("%s:%d: %v", h.File, number, err))
		}
	}
	return hosts, skipped, lines.Err()
}
