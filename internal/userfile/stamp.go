package userfile

import (
	"hash/maphash"
	"io"
	"os"
	"strconv"
	"time"
)

// timePrecision is that of the coarsest file systems.
const timePrecision = 2 * time.Second

var seed = maphash.MakeSeed()

// Stamp tells whether a file has changed, at less cost than to parse it.
type Stamp struct {
	Path  string
	limit int64
	sum   uint64 // of the content, or of why that cannot be read
	// info is set if the file cannot change without a change of it.
	info os.FileInfo
}

// NewStamp reads a file of at most limit bytes. Take it before the file is parsed, so that no edit falls between the two.
func NewStamp(path string, limit int64) Stamp {
	s := Stamp{Path: path, limit: limit}
	// A file that was written a moment ago can be written again within the same tick of the clock.
	if info, err := os.Stat(path); err == nil && time.Since(info.ModTime()).Abs() >= timePrecision {
		s.info = info
	}
	var hash maphash.Hash
	hash.SetSeed(seed)
	file, err := open(path, limit)
	if err == nil {
		defer file.Close()
		_, err = io.Copy(&hash, io.LimitReader(file, limit))
	}
	if s.sum = hash.Sum64(); err != nil {
		s.sum, s.info = maphash.String(seed, err.Error()), nil
	}
	return s
}

func (s Stamp) current() bool {
	info, err := os.Stat(s.Path)
	return err == nil && s.info != nil && os.SameFile(info, s.info) &&
		info.Size() == s.info.Size() && info.Mode() == s.info.Mode() && info.ModTime().Equal(s.info.ModTime())
}

// Stamps are those of the files that are read together.
type Stamps []Stamp

// Renew brings the stamps up to date. It reads only the files that may have changed.
func (all Stamps) Renew() {
	for i, s := range all {
		if !s.current() {
			all[i] = NewStamp(s.Path, s.limit)
		}
	}
}

// Version depends on paths and contents alone, since a ConfigMap replaces all of its files when one changes.
func (all Stamps) Version() string {
	var hash maphash.Hash
	hash.SetSeed(seed)
	for _, s := range all {
		maphash.WriteComparable(&hash, s.Path)
		maphash.WriteComparable(&hash, s.sum)
	}
	return strconv.FormatUint(hash.Sum64(), 16)
}
