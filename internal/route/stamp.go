package route

import (
	"hash/maphash"
	"io"
	"os"
	"time"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/userfile"
)

// stamp is what tells whether a file has changed, at less cost than to parse it.
type stamp struct {
	path string
	info os.FileInfo // nil for a file that is missing
	sum  uint64      // of its text, or zero if that cannot be read
	// fresh is set if the file could change again without a new time.
	fresh bool
}

// timePrecision is that of the coarsest file systems.
const timePrecision = 2 * time.Second

func newStamp(path string) stamp {
	s := stamp{path: path}
	if s.info, _ = os.Stat(path); s.info != nil { // reading it says what is wrong
		s.fresh = time.Since(s.info.ModTime()).Abs() < timePrecision
	}
	file, err := userfile.OpenText(path, config.MaxDataFile)
	if err != nil {
		return s
	}
	defer file.Close()
	var hash maphash.Hash
	hash.SetSeed(seed)
	if _, err := io.Copy(&hash, file); err == nil {
		s.sum = hash.Sum64()
	}
	return s
}

// renew reports whether the file's text has changed. A ConfigMap replaces all of its files when one changes.
func (s *stamp) renew() (changed bool) {
	if info, _ := os.Stat(s.path); !s.fresh && sameInfo(s.info, info) {
		return false
	}
	sum := s.sum
	*s = newStamp(s.path)
	return s.sum != sum
}

func sameInfo(a, b os.FileInfo) bool {
	if a == nil || b == nil {
		return a == b
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.Mode() == b.Mode() && a.ModTime().Equal(b.ModTime())
}
