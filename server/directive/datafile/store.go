// Package datafile holds what the hosts and file directives share: the reading of a large file within
// the memory limit, compact storage for its records, and following its edits.
//
// What a file was parsed to is immutable. The only writer is the one that follows the file, under the Store's lock, and it swaps a pointer.
package datafile

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"musterdns.io/muster/internal/limit"
	"musterdns.io/muster/internal/userfile"
)

// Store holds hosts and zone files: one copy for all blocks and configurations
// that read a file in the same way, and all of them within the spare memory.
type Store struct {
	spare func() int64
	// mu guards all but the current contents of its files, and so has one file parsed at a time.
	mu    sync.Mutex
	files map[string]interface{ usage() *use } // by their keys
}

// NewStore returns a Store that takes no more memory than spare gives.
func NewStore(spare func() int64) *Store {
	return &Store{spare: spare, files: map[string]interface{ usage() *use }{}}
}

// Shared is the Store of all servers in the process, since they share its memory.
var Shared = NewStore(limit.Spare)

// linger is how long a file outlasts its last user. A configuration that fails is tried again at each look.
const linger = time.Minute

// use is what a Store knows of a file.
type use struct {
	users int
	bytes int64
	stop  func() // ends the polling, or without users the wait to be dropped
}

func (u *use) usage() *use { return u }

// File is one that is read again when it changes. T is what it is parsed to.
type File[T any] struct {
	use
	current atomic.Pointer[T]
	// changed is closed when current is replaced. It is nil while nobody waits for that.
	changed chan struct{}

	store *Store
	key   string
	parse func(*Reading) (*T, error)
	every time.Duration
	log   *slog.Logger

	// The rest is about the last reading.
	stamps  userfile.Stamps
	version string
	room    int64
	err     error
	skipped string
}

// Current returns what was last read without a fault, or nil. It takes no lock.
func (f *File[T]) Current() *T { return f.current.Load() }

// Changed returns a channel that is closed when [File.Current] gives something else.
func (f *File[T]) Changed() <-chan struct{} {
	f.store.mu.Lock()
	defer f.store.mu.Unlock()
	if f.changed == nil {
		f.changed = make(chan struct{})
	}
	return f.changed
}

// Bytes returns the memory that the file counts as.
func (f *File[T]) Bytes() int64 {
	f.store.mu.Lock()
	defer f.store.mu.Unlock()
	return f.bytes
}

// Open returns a file that is up to date, or has an error. Either way it must be released. The key stands for all that parse depends on.
func Open[T any](s *Store, key string, every time.Duration, log *slog.Logger, parse func(*Reading) (*T, error)) (*File[T], error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f, ok := s.files[key].(*File[T])
	if !ok {
		f = &File[T]{use: use{stop: func() {}}, store: s, key: key, parse: parse, every: every}
		s.files[key] = f
	}
	f.log = log
	if f.outdated() {
		if f.users == 0 {
			f.current.Store(nil)
			f.bytes = 0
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

func (f *File[T]) startPolling() {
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
	go userfile.Poll(ctx, f.every, version, func(string) { f.Refresh() })
}

// Release ends one use. What has been read can still be answered from.
func (f *File[T]) Release() {
	f.store.mu.Lock()
	defer f.store.mu.Unlock()
	f.users--
	if f.users == 0 {
		f.stop()
		timer := time.AfterFunc(linger, f.dropIfUnused)
		f.stop = func() { timer.Stop() }
	}
}

func (f *File[T]) dropIfUnused() {
	f.store.mu.Lock()
	defer f.store.mu.Unlock()
	if f.users == 0 && f.store.files[f.key] == f {
		delete(f.store.files, f.key)
	}
}

// Refresh reads the file again if it has changed.
func (f *File[T]) Refresh() {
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
func (f *File[T]) outdated() bool {
	f.stamps.Renew()
	return f.stamps.Version() != f.version || errors.Is(f.err, ErrNoRoom) && f.store.room() > f.room
}

// room is the memory that the files in use leave.
func (s *Store) room() int64 {
	room := s.spare()
	for _, f := range s.files {
		if u := f.usage(); u.users > 0 {
			room -= u.bytes
		}
	}
	return max(room, 0)
}

// read parses the file beside the contents in force, which stay after an error.
func (f *File[T]) read() {
	for key, other := range f.store.files {
		if u := other.usage(); key != f.key && u.users == 0 {
			u.stop()
			delete(f.store.files, key)
		}
	}
	f.stamps, f.room = nil, f.store.room()
	reading := Reading{Room: f.room, Opening: func(path string) {
		f.stamps = append(f.stamps, userfile.NewStamp(path, MaxSize))
	}}
	next, err := f.parse(&reading)
	f.version = f.stamps.Version()
	if errors.Is(err, ErrNoRoom) {
		err = fmt.Errorf("%w, which is what the memory limit of %d MiB leaves beside the files in use: raise it to what muster check gives", err, limit.Memory()>>20)
	}
	f.err = err
	if err != nil {
		return
	}
	f.bytes = reading.Bytes
	f.current.Store(next)
	if f.changed != nil {
		close(f.changed)
		f.changed = nil
	}
	if 2*f.bytes > f.room && f.users == 0 {
		f.log.Warn("the memory limit leaves no room for a second copy of this file, so an edit will need a restart", "file", f.stamps[0].Path)
	}
	skipped := strings.Join(reading.Skipped, "; ")
	if skipped != "" && skipped != f.skipped {
		f.log.Warn("parts of a file are left out", "skipped", skipped)
	}
	f.skipped = skipped
}

// TolerateUnopened lets a server start, as CoreDNS does, with a file that may yet be mounted.
func TolerateUnopened(err error, log *slog.Logger) error {
	if _, unopened := errors.AsType[*fs.PathError](err); !unopened {
		return err
	}
	if !errors.Is(err, fs.ErrNotExist) { // the Corefile's warnings name those
		log.Warn("a file cannot be read", "error", err)
	}
	return nil
}
