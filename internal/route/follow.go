package route

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/limit"
	"musterdns.io/muster/internal/userfile"
)

// fileStore holds hosts and zone files: one copy for all blocks and configurations
// that read a file in the same way, and all of them within the spare memory.
type fileStore struct {
	spare func() int64
	// mu guards all but the current contents of its files, and so has one file parsed at a time.
	mu    sync.Mutex
	files map[string]*followed // by their settings
}

// processFiles is the store of all Rules, since they share the process's memory.
var processFiles = &fileStore{spare: limit.Spare, files: map[string]*followed{}}

// linger is how long a file outlasts its last user. A configuration that fails is tried again at each look.
const linger = time.Minute

// contents is what was read without fault from a hosts file, or from a zone file and those that it includes.
type contents struct {
	hosts hostTable
	zone  *zoneData
	bytes int64
}

// followed is a file that is read again when it changes.
type followed struct {
	current atomic.Pointer[contents] // empty until it has been read

	store    *fileStore
	settings string
	parse    func(*config.Reading) (*contents, error)
	every    time.Duration
	log      *slog.Logger
	users    int
	stop     func() // ends the polling, or without users the wait to be dropped

	// The rest is about the last reading.
	stamps  userfile.Stamps
	version string
	room    int64
	err     error
	skipped string
}

// open returns a file that is up to date, or has an error. Either way it must be released.
func (s *fileStore) open(settings string, every time.Duration, log *slog.Logger, parse func(*config.Reading) (*contents, error)) (*followed, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f := s.files[settings]
	if f == nil {
		f = &followed{store: s, settings: settings, parse: parse, every: every, stop: func() {}}
		s.files[settings] = f
	}
	f.log = log
	if f.outdated() {
		if f.users == 0 {
			f.current.Store(new(contents))
		}
		f.read()
	}
	f.users++
	if f.users == 1 {
		f.stop()
		f.startPolling()
	}
	return f, f.err
}

func (f *followed) startPolling() {
	ctx, stop := context.WithCancel(context.Background())
	f.stop = stop
	if f.every <= 0 {
		return
	}
	version := func() string {
		f.store.mu.Lock()
		defer f.store.mu.Unlock()
		f.stamps.Renew()
		return f.stamps.Version()
	}
	go userfile.Poll(ctx, f.every, version, func(string) { f.tick() })
}

func (f *followed) release() {
	f.store.mu.Lock()
	defer f.store.mu.Unlock()
	f.users--
	if f.users == 0 {
		f.stop()
		timer := time.AfterFunc(linger, f.dropIfUnused)
		f.stop = func() { timer.Stop() }
	}
}

func (f *followed) dropIfUnused() {
	f.store.mu.Lock()
	defer f.store.mu.Unlock()
	if f.users == 0 && f.store.files[f.settings] == f {
		delete(f.store.files, f.settings)
	}
}

func (f *followed) tick() {
	f.store.mu.Lock()
	defer f.store.mu.Unlock()
	if f.users == 0 || !f.outdated() {
		return
	}
	f.read()
	if f.err != nil {
		f.log.Error("a changed file cannot be used, so what was last read from it stays", "error", f.err)
	} else {
		f.log.Info("read a changed file", "file", f.stamps[0].Path)
	}
}

// outdated reports whether another reading could give another result.
func (f *followed) outdated() bool {
	f.stamps.Renew()
	return f.stamps.Version() != f.version || errors.Is(f.err, config.ErrNoRoom) && f.store.room() > f.room
}

// room is the memory that the files in use leave.
func (s *fileStore) room() int64 {
	room := s.spare()
	for _, f := range s.files {
		if f.users > 0 {
			room -= f.current.Load().bytes
		}
	}
	return max(room, 0)
}

// read parses the file beside the contents in force, which stay after an error.
func (f *followed) read() {
	maps.DeleteFunc(f.store.files, func(_ string, other *followed) bool {
		if other == f || other.users > 0 {
			return false
		}
		other.stop()
		return true
	})
	f.stamps, f.room = nil, f.store.room()
	reading := config.Reading{Room: f.room, Opening: func(path string) {
		f.stamps = append(f.stamps, userfile.NewStamp(path, config.MaxDataFile))
	}}
	next, err := f.parse(&reading)
	f.version = f.stamps.Version()
	if errors.Is(err, config.ErrNoRoom) {
		err = fmt.Errorf("%w, which is what the memory limit of %d MiB leaves beside the files in use: raise it to what muster check gives", err, limit.Memory()>>20)
	}
	if f.err = err; err != nil {
		return
	}
	next.bytes = reading.Bytes
	f.current.Store(next)
	if 2*next.bytes > f.room && f.users == 0 {
		f.log.Warn("the memory limit leaves no room for a second copy of this file, so an edit will need a restart", "file", f.stamps[0].Path)
	}
	skipped := strings.Join(reading.Skipped, "; ")
	if skipped != "" && skipped != f.skipped {
		f.log.Warn("parts of a file are left out", "skipped", skipped)
	}
	f.skipped = skipped
}

// tolerateUnopened lets a server start, as CoreDNS does, with a file that may yet be mounted.
func tolerateUnopened(err error, log *slog.Logger) error {
	if _, unopened := errors.AsType[*fs.PathError](err); !unopened {
		return err
	}
	if !errors.Is(err, fs.ErrNotExist) { // the Corefile's warnings name those
		log.Warn("a file cannot be read", "error", err)
	}
	return nil
}
