package datafile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/config/corefile/syntax"
	"musterdns.io/muster/internal/userfile"
)

const (
	// MaxSize bounds a hosts or zone file, and its records, whatever the memory.
	MaxSize = 3 << 30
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

// Open opens the file, or one that it includes, as text.
func (r *Reading) Open(path string) (io.ReadCloser, error) {
	if r.Opening != nil {
		r.Opening(path)
	}
	return userfile.OpenText(path, MaxSize)
}

// Count makes room for one record.
func (r *Reading) Count(file string, size int) error {
	r.Bytes += int64(size + RecordOverhead)
	if r.Bytes > min(r.Room, MaxSize) {
		return fmt.Errorf("%s: %w in %d MiB", file, ErrNoRoom, min(r.Room, MaxSize)>>20)
	}
	return nil
}

// Skip notes something that is not served.
func (r *Reading) Skip(format string, args ...any) {
	if len(r.Skipped) < maxSkipped {
		r.Skipped = config.AppendNew(r.Skipped, fmt.Sprintf(format, args...))
	}
}

// Check reads a file for muster check. A server holds one copy for all directives with the same key.
func Check(b *syntax.ServerBlock, key string, read func(*Reading) error) error {
	if _, checked := b.DataFiles[key]; checked || !b.Thorough {
		return nil
	}
	r := Reading{Room: MaxSize}
	if err := read(&r); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	b.DataFiles[key] = r.Bytes
	for _, line := range r.Skipped {
		b.Warn("skipped: %s", line)
	}
	return nil
}
