package forward

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/test/testdns"
)

func overHTTPS(t *testing.T, u *testdns.Upstream, http2 bool, before func(http.ResponseWriter, *http.Request) bool) config.Forward {
	spec := ordered()
	spec.Upstreams, spec.TLS.CAFile = []config.Upstream{testdns.OverHTTPS(u.ServeHTTPS(t, http2, before))}, u.CAFile
	return spec
}

func TestHTTPSRequestsShareAConnection(t *testing.T) {
	for _, method := range []string{http.MethodPost, http.MethodGet} {
		for _, major := range []int{1, 2} {
			u := testdns.Start(t, one)
			spec := overHTTPS(t, u, major == 2, func(_ http.ResponseWriter, r *http.Request) bool {
				if r.Method != method || r.ProtoMajor != major || r.Header.Get("Accept") != mediaType ||
					!strings.HasPrefix(r.Host, testdns.ServerName+":") || r.TLS.ServerName != testdns.ServerName {
					t.Errorf("for %s over HTTP/%d the request is %+v", method, major, r)
				}
				return true
			})
			spec.HTTPSGet, spec.TLS.ServerName = method == http.MethodGet, testdns.ServerName
			r := newRig(t, Options{})
			g := r.group(spec, nil)
			for i := range 20 {
				g.expect(numbered(i), "NOERROR 192.0.2.1")
			}
			equal(t, "ID", u.Queries()[0].Id, 0)
			equal(t, "attempts", r.metric("coredns_forward_responses_total", "rcode=NOERROR"), 20)
			// The loop probe may have opened another.
			if hits := r.metric("coredns_proxy_conn_cache_hits_total", "proto=https"); u.Conns() > 3 || hits < 17 {
				t.Errorf("%s over HTTP/%d took %d connections, and reused one %v times", method, major, u.Conns(), hits)
			}
			g.Close()
			eventually(t, "its connections are closed", func() bool {
				r.mu.Lock()
				defer r.mu.Unlock()
				return r.streams.open+r.requests.open == 0
			})
		}
	}
}

func TestHTTPSChecksTheCertificate(t *testing.T) {
	u := testdns.Start(t, one)
	spec := overHTTPS(t, u, true, nil)
	spec.TLS.ServerName = "other.test"
	if err := newRig(t, Options{}).group(spec, nil).expect(www, "SERVFAIL").Err; !strings.Contains(err.Error(), "other.test") {
		t.Errorf("the error is %v", err)
	}
	equal(t, "queries", u.Count(), 0)
}

func TestHTTPSUpstreamThatGivesNoReplyIsDownUntilItDoes(t *testing.T) {
	elsewhere := testdns.Start(t, two)
	redirect := fmt.Sprintf("https://%s/dns-query", elsewhere.ServeHTTPS(t, true, nil))
	for want, fault := range map[string]http.HandlerFunc{
		"HTTP status 503": func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "it is down for repairs", http.StatusServiceUnavailable)
		},
		"HTTP status 307": func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, redirect, http.StatusTemporaryRedirect)
		},
		"HTTP status 200": func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 1<<20)) },
	} {
		var mended atomic.Bool
		spec := overHTTPS(t, testdns.Start(t, one), true, func(w http.ResponseWriter, r *http.Request) bool {
			works := mended.Load()
			if !works {
				fault(w, r)
			}
			return works
		})
		r := newRig(t, Options{})
		g := r.group(spec, nil)
		if err := g.expect(www, "SERVFAIL").Err; !strings.Contains(err.Error(), want) {
			t.Errorf("the error is %v, want %s", err, want)
		}
		r.awaitMetric(0, "muster_forward_upstream_up")
		mended.Store(true)
		r.awaitMetric(1, "muster_forward_upstream_up")
		g.expect(www, "NOERROR 192.0.2.1")
	}
	equal(t, "connections to the redirect's target", elsewhere.Conns(), 0)
}

func TestHTTPSQueryIsSentAgainWhenItsConnectionCloses(t *testing.T) {
	for hangups, want := range map[int32]string{1: "NOERROR 192.0.2.1", 2: "SERVFAIL"} {
		var requests atomic.Int32
		spec := overHTTPS(t, testdns.Start(t, one), false, func(http.ResponseWriter, *http.Request) bool {
			if requests.Add(1) <= hangups {
				panic(http.ErrAbortHandler)
			}
			return true
		})
		spec.MaxAttempts = 1
		newRig(t, Options{NoLoopProbes: true}).group(spec, nil).expect(www, want)
	}
}

func TestHTTPSTimesOut(t *testing.T) {
	spec := overHTTPS(t, testdns.Start(t, testdns.Silent), true, nil)
	spec.Timeout, spec.MaxAttempts = soon, 1
	r := newRig(t, Options{})
	r.group(spec, nil).expect(www, "SERVFAIL")
	equal(t, "unanswered", r.metric("muster_forward_unanswered_total"), 1)
}

func TestHTTPSRequestsWaitForRoom(t *testing.T) {
	for _, http2 := range []bool{false, true} {
		open := make(chan struct{})
		u := testdns.Start(t, testdns.Gate(open, one))
		r := newRig(t, Options{Memory: 32 * bytesPerSocket})
		g := r.group(overHTTPS(t, u, http2, nil), nil)
		var burst []*Pending
		for i := range 100 {
			_, pending := g.start(numbered(i), pod)
			burst = append(burst, pending)
		}
		r.locked(func() {
			if r.requests.open > 24 {
				t.Errorf("%d requests are under way", r.requests.open)
			}
		})
		close(open)
		for _, pending := range burst {
			result := pending.Wait(t.Context())
			equal(t, "error", result.Err, nil)
			equal(t, "code", result.Rcode, dns.RcodeSuccess)
		}
	}
}
