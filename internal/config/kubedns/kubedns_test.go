package kubedns

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net"
	"reflect"
	"slices"
	"testing"

	"musterdns.io/muster/internal/config"
)

// FuzzKubeDNSConfigMap checks that the stub domains of any value, written out again, give themselves.
// A domain and a server go into well-formed values too, since random JSON would seldom get past the decoder.
func FuzzKubeDNSConfigMap(f *testing.F) {
	f.Add("Corp.test.", "192.0.2.1", `{"a": ["192.0.2.1", " [::1]:54"], "b": [], "c": null}`)
	f.Add("a_b", "dns.a.svc.cluster.local:1", `["192.0.2.1:53"]`)
	f.Add(" consul", "DNS://[fe80::1%eth0]:54", "null")
	f.Fuzz(func(t *testing.T, domain, server, raw string) {
		stubs, _ := json.Marshal(map[string][]string{domain: {server}})
		upstreams, _ := json.Marshal([]string{server})
		for _, value := range [][]byte{stubs, upstreams, []byte(raw)} {
			checkConfigMapValue(t, value)
		}
	})
}

func checkConfigMapValue(t *testing.T, value []byte) {
	var s Settings
	if s.readUpstreams(value) == nil && slices.ContainsFunc(s.Upstreams, func(u config.Upstream) bool { return !u.Addr.IsValid() || u.Port == 0 }) {
		t.Fatalf("the upstreams are %v", s.Upstreams)
	}
	if s.readStubs(value, func(string) {}) != nil {
		return
	}
	for _, stub := range s.Stubs {
		var servers []string
		for _, u := range stub.Upstreams {
			servers = append(servers, net.JoinHostPort(cmp.Or(u.Host, u.Addr.String()), fmt.Sprint(u.Port)))
		}
		written, _ := json.Marshal(map[string][]string{stub.Domain.String(): servers})
		var again Settings
		if err := again.readStubs(written, func(string) {}); err != nil || !reflect.DeepEqual(again.Stubs, []config.StubDomain{stub}) {
			t.Fatalf("%s gives %v, %v, want %v", written, again.Stubs, err, stub)
		}
	}
}
