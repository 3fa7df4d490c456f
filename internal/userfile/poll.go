package userfile

import (
	"context"
	"time"
)

const (
	// debounce is how long a change must last, since a file that is being written can parse and yet be incomplete.
	debounce = 200 * time.Millisecond
	// maxDebounces lets files that never stop changing be read all the same, after 30 seconds.
	maxDebounces = 150
)

// Poll asks for the version of some files every period, until ctx ends, and passes on each one that is stable, new or not.
// A version is any text that changes when the files do, such as [Stamps.Version].
func Poll(ctx context.Context, period time.Duration, version func() string, stable func(version string)) {
	p := NewPoller()
	p.Schedule(period)
	for {
		select {
		case <-p.Due():
			if v := version(); p.Stable(v) {
				stable(v)
				p.Schedule(period)
			}
		case <-ctx.Done():
			return
		}
	}
}

// Poller is [Poll] for a goroutine that has other things to wait for. Only that goroutine may use it.
type Poller struct {
	timer     *time.Timer
	version   string
	debounces int
}

// NewPoller returns a Poller with no poll scheduled.
func NewPoller() *Poller {
	p := &Poller{timer: time.NewTimer(0)}
	p.timer.Stop()
	return p
}

// Due says when to take the files' version, and pass it to [Poller.Stable].
func (p *Poller) Due() <-chan time.Time { return p.timer.C }

// Schedule sets the next poll. With a pause of zero there is none.
func (p *Poller) Schedule(pause time.Duration) {
	p.timer.Stop()
	if pause > 0 {
		p.timer.Reset(pause)
	}
}

// Stable reports whether the last poll saw this version too. If not, it schedules another shortly.
func (p *Poller) Stable(version string) bool {
	stable := version == p.version || p.debounces == maxDebounces
	p.version = version
	if stable {
		p.debounces = 0
		return true
	}
	p.debounces++
	p.Schedule(debounce)
	return false
}
