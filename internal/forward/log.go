package forward

import (
	"context"
	"log/slog"
	"sync/atomic"

	"golang.org/x/time/rate"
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
