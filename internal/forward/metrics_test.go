package forward

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"musterdns.io/muster/internal/test/testdns"
)

func TestMetrics(t *testing.T) {
	r, u := newRig(t, Options{CacheBytes: 8 << 10}), testdns.Start(t, testdns.Zone(www+" 300 A 192.0.2.1"))
	g := r.group(ordered(u), caching())
	for _, name := range []string{www, www, www, "gone.test.", "gone.test."} {
		g.ask(name)
	}
	const cache = " server=dns://:53 zones=. view="
	to := " to=" + u.Addr.String()
	for series, want := range map[string]float64{
		"coredns_cache_requests_total" + cache:                                         5,
		"coredns_cache_misses_total" + cache:                                           2,
		"coredns_cache_hits_total type=success" + cache:                                2,
		"coredns_cache_hits_total type=denial" + cache:                                 1,
		"coredns_cache_entries type=success" + cache:                                   1,
		"coredns_cache_entries type=denial" + cache:                                    1,
		"coredns_forward_requests_total" + to:                                          2,
		"coredns_forward_responses_total rcode=NXDOMAIN" + to:                          1,
		"coredns_forward_request_duration_seconds rcode=NOERROR" + to:                  1,
		"coredns_proxy_request_duration_seconds proxy_name=forward rcode=NOERROR" + to: 1,
		"muster_forward_upstream_up" + to:                                              1,
		"muster_cache_limit_bytes":                                                     8 << 10,
	} {
		words := strings.Fields(series)
		r.awaitMetric(want, words[0], words[1:]...)
	}
	eventually(t, "each query, and the loop probe, has had a new or a shared socket", func() bool {
		return r.metric("coredns_proxy_conn_cache_misses_total", "proto=udp")+r.metric("coredns_proxy_conn_cache_hits_total", "proto=udp") == 3
	})
	for i := range 100 {
		g.ask(numbered(i))
	}
	equal(t, "entries and evictions", r.metric("coredns_cache_entries")+r.metric("coredns_cache_evictions_total", "type=denial"), 102)
	if bytes := r.metric("muster_cache_bytes"); bytes < 7<<10 || bytes > 8<<10 {
		t.Errorf("a full cache holds %v bytes", bytes)
	}
	g.expect(www, "NOERROR 192.0.2.1 cached")
}

func TestLogIsLimited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, Options{})
		for range 1000 {
			r.log.print(slog.LevelWarn, "again")
		}
		time.Sleep(time.Second)
		r.mu.Lock()
		for range 7 {
			r.shed.add(pod, "", bounds[allWaiters].err)
		}
		r.mu.Unlock()
		time.Sleep(time.Minute)
		r.awaitLog("queries=7")
		r.awaitLog("lines_dropped=950")
		equal(t, "lines", strings.Count(r.logged.String(), "\n"), 51)
	})
}
