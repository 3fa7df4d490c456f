package traffic

import (
	"encoding/json"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/logqueue"
	"musterdns.io/muster/zone"
)

// Log is a [config.QueryLog] at work, on all addresses.
type Log struct {
	recorder *Recorder
	filter   filter
	rate     int
	lines    *logqueue.Queue
	limited  prometheus.Counter

	mu      sync.Mutex
	limiter limiter
}

// NewLog returns nil if there is to be no log. Limited counts the queries that the rate keeps out.
func (r *Recorder) NewLog(spec *config.QueryLog, lines *logqueue.Queue, limited prometheus.Counter) *Log {
	if spec == nil {
		return nil
	}
	return &Log{recorder: r, filter: newFilter(&spec.QueryFilter), rate: spec.Rate, lines: lines, limited: limited}
}

// Add logs a query that the Recorder has had, if the filter and the rate allow. The cluster, which may be nil, knows who asks.
func (l *Log) Add(cluster *zone.Authority, q *Query) {
	if !l.filter.matches(cluster, q) {
		return
	}
	key := q.Client.As16()
	l.mu.Lock()
	inRate := l.limiter.allow(l.rate, q, l.recorder.hashClient(&key))
	l.mu.Unlock()
	if inRate {
		line, _ := json.Marshal(describe(cluster, q)) // each of its fields has an encoding
		l.lines.Add(append(line, '\n'))
	} else if f := &l.filter; len(f.Hidden)+len(f.Search)+len(f.Failed) == 0 { // or the count would tell a tenant which names exist
		l.limited.Inc()
	}
}
