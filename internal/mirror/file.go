package mirror

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"

	"musterdns.io/muster/zone"
)

// A file is the magic, the version, records, and the SHA-256 of all that.
const (
	fileMagic   = "MUSTERZN"
	fileVersion = 1
	fileHeader  = len(fileMagic) + 4
	// maxFile is over a hundred times the largest cluster's.
	maxFile = 1 << 30
	// maxAge is the age of the oldest snapshot that is taken up.
	maxAge = 24 * time.Hour
)

var errTooLarge = errors.New("it is larger than the limit of 1 GiB")

// Snapshot is a zone that was read from a file.
type Snapshot struct {
	Zone     *zone.Zone
	Settings Settings
	Scope    string
	// Taken is when the zone was last known to be up to date.
	Taken time.Time
}

func encodeFile(out io.Writer, s State, taken time.Time) error {
	sum := sha256.New()
	w := bufio.NewWriter(io.MultiWriter(out, sum))
	e := encoder{out: binary.BigEndian.AppendUint32([]byte(fileMagic), fileVersion), spill: w}
	e.put(kindOrigin, e.body.number(uint64(taken.UnixMilli())).text(s.Scope))
	if !s.Settings.needsEveryPod() {
		s.Zone.EmitLastPods(lastPodsEncoder{&e})
	}
	e.whole(s.Settings, s.Zone.Snapshot(s.Settings.needsEveryPod()))
	e.flush()
	if err := w.Flush(); err != nil {
		return err
	}
	_, err := out.Write(sum.Sum(nil))
	return err
}

// decodeFile reads a snapshot, unless it is damaged, or too old at the time given.
func decodeFile(file *io.SectionReader, now time.Time) (*Snapshot, error) {
	records, err := checkFile(file)
	if err != nil {
		return nil, err
	}
	return decodeRecords(records, now)
}

// checkFile returns the records of a file that is whole.
func checkFile(file *io.SectionReader) (io.Reader, error) {
	var header [fileHeader]byte
	if _, err := file.ReadAt(header[:], 0); err != nil || string(header[:len(fileMagic)]) != fileMagic {
		return nil, errors.New("it does not begin as a snapshot does")
	}
	if version := binary.BigEndian.Uint32(header[len(fileMagic):]); version != fileVersion {
		return nil, fmt.Errorf("its format has version %d, and this release reads %d", version, fileVersion)
	}
	if file.Size() > maxFile {
		return nil, errTooLarge
	}
	var stored [sha256.Size]byte
	summed, sum := max(file.Size()-sha256.Size, int64(fileHeader)), sha256.New()
	if _, err := io.Copy(sum, io.NewSectionReader(file, 0, summed)); err != nil {
		return nil, err
	}
	if _, err := file.ReadAt(stored[:], summed); err != nil || !bytes.Equal(sum.Sum(nil), stored[:]) {
		return nil, errors.New("it is damaged: its checksum does not match")
	}
	return io.NewSectionReader(file, int64(fileHeader), summed-int64(fileHeader)), nil
}

func decodeRecords(in io.Reader, now time.Time) (*Snapshot, error) {
	records := recordReader{in: bufio.NewReader(in), limit: maxRecord}
	k, f, err := records.next()
	if err != nil || k != kindOrigin {
		return nil, errors.New("it does not say when it was taken")
	}
	s := &Snapshot{Zone: zone.New(), Taken: time.UnixMilli(int64(f.upTo(1 << 60))), Scope: f.text()}
	switch age := now.Sub(s.Taken); {
	case f.err != nil:
		return nil, fmt.Errorf("its first record: %w", f.err)
	case age > maxAge:
		return nil, fmt.Errorf("it is of %s, which is more than a day ago", s.Taken.UTC().Format(time.RFC3339))
	case age < -time.Hour:
		return nil, fmt.Errorf("it is of %s, which by this clock is still to come", s.Taken.UTC().Format(time.RFC3339))
	}
	d := decoder{store: zone.NewSecondary(s.Zone), applySettings: func(settings Settings) error {
		s.Settings = settings
		return nil
	}}
	for k != kindEnd {
		if k, f, err = records.next(); err == nil {
			err = d.apply(k, f)
		}
		if err != nil {
			return nil, fmt.Errorf("it cannot be read: %w", err)
		}
	}
	s.Zone.MarkRestored()
	return s, nil
}
