package config

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/userfile"
	"musterdns.io/muster/internal/wire"
)

// ZoneFile serves one zone from a file (RFC 1035 section 5). A directive with
// several zones gives one ZoneFile for each.
type ZoneFile struct {
	File string
	Zone wire.Name
	// Reload is how often File is looked at. Zero never does. Any change is
	// taken, with or without a new serial, so reload_by_mtime changes nothing.
	Reload time.Duration
	// Fallthrough holds the names that go on when the zone lacks them.
	Fallthrough []wire.Name
}

// newZoneFile returns the defaults.
func newZoneFile(file string, zone wire.Name) ZoneFile {
	return ZoneFile{File: file, Zone: zone, Reload: time.Minute}
}

// ZoneData is a zone as it was read.
type ZoneData struct {
	SOA *dns.SOA
	// Records include the SOA. Their owners are in lower case.
	Records []dns.RR
	// Files are the file and those that it includes, also after an error.
	Files []string
	// Skipped names the first few records that are not served, for a warning.
	Skipped []string
}

// Read reads and checks the zone. If File is missing, the error is
// [fs.ErrNotExist]: unless Reload is zero, a server starts all the same, and
// answers SERVFAIL for the zone until the file appears.
func (z *ZoneFile) Read() (ZoneData, error) {
	path, err := filepath.Abs(z.File)
	if err != nil {
		return ZoneData{}, err
	}
	data := ZoneData{Files: []string{path}}
	text, err := userfile.ReadText(z.File, MaxDataFile)
	if err != nil {
		return data, err
	}
	parser := dns.NewZoneParser(bytes.NewReader(text), z.Zone.String(), path)
	parser.SetIncludeAllowed(true)
	parser.SetIncludeFS(includes{&data})
	count, size := 0, 0
	for rr, ok := parser.Next(); ok; rr, ok = parser.Next() {
		if count++; count > MaxZoneRecords {
			return data, fmt.Errorf("%s has more than the limit of %d records", z.File, MaxZoneRecords)
		}
		// $GENERATE and $INCLUDE can make much of a small file.
		if size += dns.Len(rr); size > MaxDataFile {
			return data, fmt.Errorf("the records of %s are larger than the limit of %d KiB", z.File, MaxDataFile>>10)
		}
		if err := data.add(z, rr); err != nil {
			return data, fmt.Errorf("%s: %.200q: %w", z.File, rr.String(), err)
		}
	}
	if err := parser.Err(); err != nil {
		return data, errors.New(err.Error()) // a missing include is a fault of the file, and not a missing file
	}
	if data.SOA == nil {
		return data, fmt.Errorf("%s has no SOA record for %s", z.File, z.Zone)
	}
	return data, nil
}

func (d *ZoneData) add(z *ZoneFile, rr dns.RR) error {
	owner, err := wire.ParseName(rr.Header().Name)
	if err != nil {
		return err
	}
	rr.Header().Name = owner.String()
	if _, err := wire.Pack(owner, []dns.RR{rr}, nil, nil); err != nil {
		return err
	}
	soa, isSOA := rr.(*dns.SOA)
	switch {
	case isSOA && d.SOA != nil: // a transfer ends with it again
		return nil
	case isSOA:
		// CoreDNS serves any SOA as the zone's, and files that it has always loaded depend on that.
		d.SOA, soa.Hdr.Name = soa, z.Zone.String()
	case rr.Header().Rrtype == dns.TypeRRSIG:
		if note := z.File + ": its RRSIG records, so validating resolvers will reject the zone"; !slices.Contains(d.Skipped, note) {
			d.Skipped = append(d.Skipped, note)
		}
		return nil
	case !z.Zone.Covers([]byte(owner)):
		if len(d.Skipped) < MaxSkipped {
			d.Skipped = append(d.Skipped, fmt.Sprintf("%s: %s lies outside the zone %s", z.File, owner, z.Zone))
		}
		return nil
	}
	d.Records = append(d.Records, rr)
	return nil
}

// maxIncludes bounds the files of one zone.
const maxIncludes = 64

// includes reads the files that a zone includes as the zone's own is read.
type includes struct{ data *ZoneData }

func (in includes) Open(name string) (fs.File, error) {
	if len(in.data.Files) > maxIncludes {
		return nil, fmt.Errorf("a zone may include %d files", maxIncludes)
	}
	path := "/" + name // the parser drops the root
	in.data.Files = append(in.data.Files, path)
	text, err := userfile.ReadText(path, MaxDataFile)
	if err != nil {
		return nil, err
	}
	return included{bytes.NewReader(text)}, nil
}

type included struct{ *bytes.Reader }

func (included) Stat() (fs.FileInfo, error) { return nil, errors.ErrUnsupported }
func (included) Close() error               { return nil }
