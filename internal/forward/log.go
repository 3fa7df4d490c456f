package forward

import (
	"context"
	"log/slog"
	"net/netip"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"musterdns.io/muster/internal/sleep"
	"musterdns.io/muster/internal/wire"
)

// limitedLog writes a line a second, after a burst that covers every upstream failing at once.
type limitedLog struct {
	log     *slog.Logger
	limit   *rate.Limiter
	dropped atomic.Int64
}

func newLimitedLog(log *slog.Logger) *limitedLog {
	return &limitedLog{log: log, limit: rate.NewLimiter(1, 50)}
}

func (l *limitedLog) print(level slog.Level, message string, attrs ...any) {
	if !l.limit.Allow() {
		l.dropped.Add(1)
		return
	}
	if n := l.dropped.Swap(0); n > 0 {
		attrs = append(attrs, "lines_dropped", n)
	}
	l.log.Log(context.Background(), level, message, attrs...)
}

// logSummary sums up events that come too often for a line each, or that come
// under the Forwarder's mu, which guards it.
type logSummary struct {
	message string
	count   int
	// The latest event.
	client netip.Addr
	name   string
	err    error
	wake   chan struct{}
}

const summaryPeriod = 10 * time.Second

func newLogSummary(message string) logSummary {
	return logSummary{message: message, wake: make(chan struct{}, 1)}
}

func (d *logSummary) add(client netip.Addr, name string, err error) {
	d.count++
	d.client, d.name, d.err = client, name, err
	signal(d.wake)
}

// report logs a logSummary's first event at once, and then a line for each period that has any.
func (f *Forwarder) report(d *logSummary) {
	for {
		select {
		case <-d.wake:
		case <-f.ctx.Done():
			return
		}
		f.mu.Lock()
		latest := *d
		d.count = 0
		f.mu.Unlock()
		if latest.count == 0 {
			continue
		}
		attrs := []any{"queries", latest.count}
		if latest.client.IsValid() {
			attrs = append(attrs, "last_client", latest.client.String())
		}
		if latest.name != "" {
			attrs = append(attrs, "last_name", wire.Name(latest.name).String())
		}
		f.log.print(slog.LevelWarn, d.message, append(attrs, "error", latest.err)...)
		sleep.For(f.ctx, summaryPeriod)
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
