package config

import (
	"errors"
	"fmt"
	"io"

	"musterdns.io/muster/internal/userfile"
)

const (
	// MaxDataFile bounds a hosts or zone file, and its records, whatever the memory.
	MaxDataFile = 3 << 30
	// RecordOverhead is the most that a server needs for a record, beyond its name and data.
	RecordOverhead = 20
	// maxSkipped bounds the report on the bad lines or records of one file.
	maxSkipped = 10
)

// ErrNoRoom means that a file's records are larger than [Reading.Room].
var ErrNoRoom = errors.New("its records do not fit")

// Reading is one pass over a hosts or zone file. It holds none of the records.
type Reading struct {
	// Room is the most that Bytes may reach.
	Room int64
	// Opening, if set, is called before each file is opened.
	Opening func(path string)

	// Bytes is the memory that the records take in a server.
	Bytes int64
	// Skipped names the first few lines or records that are not served, for a warning.
	Skipped []string
}

func (r *Reading) open(path string) (io.ReadCloser, error) {
	if r.Opening != nil {
		r.Opening(path)
	}
	return userfile.OpenText(path, MaxDataFile)
}

// count makes room for one record.
func (r *Reading) count(file string, size int) error {
	if r.Bytes += int64(size + RecordOverhead); r.Bytes > min(r.Room, MaxDataFile) {
		return fmt.Errorf("%s: %w in %d MiB", file, ErrNoRoom, min(r.Room, MaxDataFile)>>20)
	}
	return nil
}

// Skip notes something that is not served.
func (r *Reading) Skip(format string, args ...any) {
	if len(r.Skipped) < maxSkipped {
		r.Skipped = appendNew(r.Skipped, fmt.Sprintf(format, args...))
	}
}
