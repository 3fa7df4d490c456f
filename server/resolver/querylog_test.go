package resolver_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"musterdns.io/muster/internal/test/testmuster"
)

// logged returns the queries in the JSON log.
func (s tenantServer) logged() (lines []string) {
	s.T.Helper()
	for line := range strings.Lines(s.Log.String()) {
		var q struct {
			Time                                                time.Time
			Client, Namespace, Pod, Name, Type, Rcode, Protocol string
			Hidden                                              bool
		}
		if strings.HasPrefix(line, "time=") { // the server's own
			continue
		}
		if s.must(json.Unmarshal([]byte(line), &q)); q.Time.IsZero() {
			s.T.Errorf("%s has no time", line)
		}
		lines = append(lines, fmt.Sprintf("%s %s/%s %s %s %s %s %v", q.Client, q.Namespace, q.Pod, q.Protocol, q.Name, q.Type, q.Rcode, q.Hidden))
	}
	return lines
}

func TestQueryLog(t *testing.T) {
	all := []string{
		"127.0.1.1 red/app udp web.red.svc.cluster.local. A NOERROR false",
		"127.0.1.1 red/app udp db.blue.svc.cluster.local. A NXDOMAIN true",
		`127.0.1.2 blue/app udp a\010\027[2j\"\255.test. TXT NXDOMAIN false`,
		"127.0.4.1 / udp www.example.test. A NOERROR false",
	}
	for filter, picked := range map[string][]int{
		"":                                    {0, 1, 2, 3},
		"namespace=red, Namespace=Blue":       {0, 1, 2},
		"pod=app,rcode=nxdomain":              {1, 2},
		"name=example.test,client=127.0.4.1":  {3},
		"type=txt":                            {2},
		"hidden=true,name=svc.cluster.local.": {1},
	} {
		s := tenantStart(t, 0, tenantBlock(""), "--tenancy", "enforce", "--query-log", "--query-log-filter", filter)
		s.Check(`
			web.red.svc.Z A RED => NOERROR 10.96.1.1
			db.blue.svc.Z A RED => NXDOMAIN
			a\010\027[2J\"\255.test TXT BLUE => NXDOMAIN
			www.example.test A OUTSIDER => NOERROR 192.0.2.1`)
		s.Close() // which empties the queue
		var want []string
		for _, i := range picked {
			want = append(want, all[i])
		}
		testmuster.Eventually(t, func() error {
			if got := s.logged(); !slices.Equal(got, want) {
				return fmt.Errorf("the filter %q gives %q", filter, got)
			}
			return nil
		})
	}
}

func TestQueryLogRate(t *testing.T) {
	const queries = 300
	s := tenantStart(t, 0, tenantBlock(""), "--query-log", "--query-log-rate", "1")
	start := time.Now()
	s.Check(strings.Repeat("web.red.svc.Z A RED => NOERROR 10.96.1.1\n", queries))
	allowed, kept := 1+time.Since(start).Seconds(), queries-s.Metric("muster_query_log_limited_total")
	if kept < 1 || kept > allowed {
		t.Errorf("%v lines were kept, of %v allowed", kept, allowed)
	}
	testmuster.Eventually(t, func() error {
		if n := len(s.logged()); n != int(kept) {
			return fmt.Errorf("the log has %d lines, want %v", n, kept)
		}
		return nil
	})
}
