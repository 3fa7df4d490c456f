package server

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
)

// errorLog writes the lines of the errors directive, in CoreDNS's form.
type errorLog struct {
	out     *logqueue.Queue
	log     *slog.Logger // says whether debug lines are wanted
	tallies []errorTally
}

// errorTally counts the errors of one kind in the current period.
type errorTally struct {
	config.Consolidation
	mu    sync.Mutex
	count int
	timer *time.Timer // nil between periods
}

func newErrorLog(spec *config.Errors, out *logqueue.Queue, log *slog.Logger) *errorLog {
	if spec == nil {
		return nil
	}
	l := &errorLog{out: out, log: log, tallies: make([]errorTally, len(spec.Consolidate))}
	for i := range l.tallies {
		l.tallies[i].Consolidation = spec.Consolidate[i]
	}
	return l
}

func (l *errorLog) add(req *request, rcode int) {
	// Corefiles that follow CoreDNS's manual consolidate timeouts by these last words.
	text, level := strings.Replace(req.err.Error(), context.DeadlineExceeded.Error(), "i/o timeout", 1), slog.LevelError
	for i := range l.tallies {
		if t := &l.tallies[i]; t.Pattern.MatchString(text) {
			if first := l.count(t); !first || !t.ShowFirst {
				return
			}
			level = t.Level
			break
		}
	}
	l.write(level, fmt.Sprintf("%d %s %s: %s", rcode, wire.Name(req.Name()), dns.Type(req.Type), text))
}

func (l *errorLog) count(t *errorTally) (first bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.count++; t.count == 1 {
		t.timer = time.AfterFunc(t.Period, func() { l.report(t) })
	}
	return t.count == 1
}

// report ends a period.
func (l *errorLog) report(t *errorTally) {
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
	for i := 0; l != nil && i < len(l.tallies); i++ {
		l.report(&l.tallies[i])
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
