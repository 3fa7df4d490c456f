package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/miekg/dns"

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

// Record is one record of a zone, of class IN.
type Record struct {
	Owner wire.Name
	Type  uint16
	TTL   uint32
	// Data has no compressed name.
	Data []byte
}

// Read checks the zone and passes on its records, whose Data is valid only during the call. If File
// cannot be opened, the error is an [fs.PathError]: unless Reload is zero, a server starts all the
// same, and answers SERVFAIL for the zone until it can.
func (z *ZoneFile) Read(r *Reading, add func(Record)) error {
	path, err := filepath.Abs(z.File)
	if err != nil {
		return err
	}
	file, err := r.open(z.File)
	if err != nil {
		return err
	}
	defer file.Close()
	included := &includes{reading: r}
	defer included.close()
	parser := dns.NewZoneParser(file, z.Zone.String(), path)
	parser.SetIncludeAllowed(true)
	parser.SetIncludeFS(included)
	buf, hasSOA := make([]byte, wire.MaxName+10+wire.MaxMessage), false
	for rr, ok := parser.Next(); ok; rr, ok = parser.Next() {
		record, err := packRecord(rr, buf)
		if err != nil {
			return fmt.Errorf("%s: %.200q: %w", z.File, rr.String(), err)
		}
		// $GENERATE and $INCLUDE can make much of a small file.
		if err := r.count(z.File, len(record.Owner)+len(record.Data)); err != nil {
			return err
		}
		switch {
		case record.Type == dns.TypeSOA && hasSOA: // a transfer ends with it again
			continue
		case record.Type == dns.TypeSOA:
			// CoreDNS serves any SOA as the zone's, and files that it has always loaded depend on that.
			record.Owner, hasSOA = z.Zone, true
		case rr.Header().Class != dns.ClassINET: // RFC 1035 section 5.2
			r.Skip("%s: %s has a record of a class other than IN", z.File, record.Owner)
			continue
		case record.Type == dns.TypeNSEC3:
			r.Skip("%s: denials lack their NSEC3 records, so validating resolvers will reject them", z.File)
		case !z.Zone.Covers([]byte(record.Owner)):
			r.Skip("%s: %s lies outside the zone %s, and serves only the records that name it", z.File, record.Owner, z.Zone)
		}
		add(record)
	}
	if err := parser.Err(); err != nil {
		return errors.New(err.Error()) // a missing include is a fault of the file, and not a missing file
	}
	if !hasSOA {
		return fmt.Errorf("%s has no SOA record for %s", z.File, z.Zone)
	}
	return nil
}

func packRecord(rr dns.RR, buf []byte) (Record, error) {
	var target *string
	switch rr := rr.(type) { // others keep their case, which DNS-SD shows to people (RFC 3597 section 3)
	case *dns.CNAME:
		target = &rr.Target
	case *dns.DNAME:
		target = &rr.Target
	case *dns.NS:
		target = &rr.Ns
	case *dns.MX:
		target = &rr.Mx
	case *dns.SOA:
		target = &rr.Ns
	}
	if target != nil {
		name, err := wire.ParseName(*target) // it is empty where the line has no data
		if err != nil {
			return Record{}, err
		}
		*target = name.String()
	}
	h := rr.Header()
	owner, err := wire.ParseName(h.Name)
	if err != nil {
		return Record{}, err
	}
	end, err := dns.PackRR(rr, buf, 0, nil, false)
	if err != nil {
		return Record{}, err
	}
	return Record{Owner: owner, Type: h.Rrtype, TTL: h.Ttl, Data: buf[end-int(h.Rdlength) : end]}, nil
}

// maxIncludes ends a zone whose files each include others several times.
const maxIncludes = 10_000

// includes opens the files that a zone includes as the zone's own is opened.
type includes struct {
	reading *Reading
	opened  []io.Closer
}

func (in *includes) Open(name string) (fs.File, error) {
	if len(in.opened) == maxIncludes {
		return nil, fmt.Errorf("a zone may include %d files", maxIncludes)
	}
	file, err := in.reading.open("/" + name) // the parser drops the root
	if err != nil {
		return nil, err
	}
	in.opened = append(in.opened, file)
	return included{file}, nil
}

// close is for the files that the parser has not read to their end.
func (in *includes) close() {
	for _, file := range in.opened {
		file.Close()
	}
}

type included struct{ io.ReadCloser }

func (included) Stat() (fs.FileInfo, error) { return nil, errors.ErrUnsupported }
