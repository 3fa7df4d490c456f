package route

import (
	"context"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

// followed is what was last read without fault from some files.
type followed[T any] struct {
	data atomic.Pointer[T]

	// read is given the data in force, or nil. It returns the files that it used, also after an error.
	read  func(current *T) (next *T, files []string, err error)
	every time.Duration
	log   *slog.Logger

	files []string
	seen  []os.FileInfo // nil for a file that is missing
	// fresh is set if a file changed while it was read, or could change again without a new time stamp.
	fresh bool
	// skipped is what the last warning named.
	skipped []string
}

// warnSkipped says what the data in hand lacks, unless that has been said.
func (f *followed[T]) warnSkipped(skipped []string) {
	if len(skipped) > 0 && !slices.Equal(skipped, f.skipped) {
		f.log.Warn("parts of a file are left out", "skipped", strings.Join(skipped, "; "))
	}
	f.skipped = skipped
}

// stampPrecision is that of the coarsest file systems.
const stampPrecision = 2 * time.Second

func (f *followed[T]) load() error {
	start, before := time.Now(), statAll(f.files)
	next, files, err := f.read(f.data.Load())
	if err == nil {
		f.data.Store(next)
	}
	f.files, f.seen = files, statAll(files)
	f.fresh = !slices.EqualFunc(before, f.seen, unchanged) || slices.ContainsFunc(f.seen, func(info os.FileInfo) bool {
		return info != nil && start.Sub(info.ModTime()) < stampPrecision && time.Until(info.ModTime()) < stampPrecision
	})
	return err
}

func statAll(files []string) []os.FileInfo {
	infos := make([]os.FileInfo, len(files))
	for i, file := range files {
		infos[i], _ = os.Stat(file) // reading it says what is wrong
	}
	return infos
}

func unchanged(a, b os.FileInfo) bool {
	if a == nil || b == nil {
		return a == b
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.Mode() == b.Mode() && a.ModTime().Equal(b.ModTime())
}

func (f *followed[T]) follow(ctx context.Context) {
	if f.every <= 0 {
		return
	}
	ticker := time.NewTicker(f.every)
	defer ticker.Stop()
	fault := ""
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		changed := !slices.EqualFunc(f.seen, statAll(f.files), unchanged)
		if !changed && !f.fresh {
			continue
		}
		switch err := f.load(); {
		case err != nil && (changed || err.Error() != fault):
			fault = err.Error()
			f.log.Error("a changed file cannot be used, so what was last read from it stays", "error", err)
		case err == nil && (changed || fault != ""):
			fault = ""
			f.log.Info("read a changed file", "file", f.files[0])
		}
	}
}
