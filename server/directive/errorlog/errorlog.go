// Package errorlog is the errors directive, which logs the queries that fail, in CoreDNS's form.
package errorlog

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/logqueue"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/server/resolver"
)

// Install has a block that has the directive log its failures.
func Install(b *resolver.Builder) error {
	if s, ok := config.Find[*Settings](b.Block); ok {
		l := resolver.Shared(b, s, func() *errorLog { return newErrorLog(s, b.QueryLog, b.Log) })
		b.AddObserver(l.add)
		b.OnClose(l.flush)
	}
	return nil
}

// errorLog writes the lines of the errors directive, in CoreDNS's form.
type errorLog struct {
	out     *logqueue.Queue
	log     *slog.Logger // says whether debug lines are wanted
	periods []period
}

// period counts the errors of one kind in the current period.
type period struct {
	Consolidation
	mu    sync.Mutex
	count int
	timer *time.Timer // nil between periods
}

func newErrorLog(spec *Settings, out *logqueue.Queue, log *slog.Logger) *errorLog {
	l := &errorLog{out: out, log: log, periods: make([]period, len(spec.Consolidate))}
	for i := range l.periods {
		l.periods[i].Consolidation = spec.Consolidate[i]
	}
	return l
}

func (l *errorLog) add(req *resolver.Request, reply *wire.Reply, _ []byte) {
	if req.Err == nil {
		return
	}
	// Corefiles that follow CoreDNS's manual consolidate timeouts by these last words.
	text, level := strings.Replace(req.Err.Error(), context.DeadlineExceeded.Error(), "i/o timeout", 1), slog.LevelError
	for i := range l.periods {
		if t := &l.periods[i]; t.Pattern.MatchString(text) {
			if first := l.count(t); !first || !t.ShowFirst {
				return
			}
			level = t.Level
			break
		}
	}
	l.write(level, fmt.Sprintf("%d %s %s: %s", reply.Rcode, wire.Name(req.Name()), dns.Type(req.Type), text))
}

func (l *errorLog) count(t *period) (first bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.count++
	if t.count == 1 {
		t.timer = time.AfterFunc(t.Period, func() { l.report(t) })
	}
	return t.count == 1
}

// report ends a period.
func (l *errorLog) report(t *period) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.timer == nil {
		return
	}
	if t.count > 1 || !t.ShowFirst {
		l.write(t.Level, fmt.Sprintf("%d errors like '%s' occurred in last %s", t.count, t.Pattern, t.Period))
	}
	t.timer.Stop()
	t.count, t.timer = 0, nil
}

// flush reports what has been counted so far.
func (l *errorLog) flush() {
	for i := range l.periods {
		l.report(&l.periods[i])
	}
}

var levelNames = map[slog.Level]string{slog.LevelDebug: "DEBUG", slog.LevelInfo: "INFO", slog.LevelWarn: "WARNING", slog.LevelError: "ERROR"}

func (l *errorLog) write(level slog.Level, text string) {
	if level == slog.LevelDebug && !l.log.Enabled(context.Background(), level) {
		return
	}
	// An error may quote an upstream or a client, who must not be able to forge a line.
	if strings.ContainsFunc(text, unicode.IsControl) {
		text = strconv.Quote(text)
	}
	l.out.Add(fmt.Appendf(nil, "[%s] plugin/errors: %s\n", levelNames[level], text))
}
