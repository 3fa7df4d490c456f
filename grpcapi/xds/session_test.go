package xds_test

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"musterdns.io/muster/grpcapi/xds"
)

// script plays both the client and the source of a session.
type script struct {
	*testing.T
	session    *xds.Session
	backends   map[string][]xds.Backend
	followed   map[string]bool
	rejections []string
	unsynced   bool
}

func newScript(t *testing.T, clientIs6 bool) *script {
	s := &script{T: t, backends: map[string][]xds.Backend{}, followed: map[string]bool{}}
	s.session = xds.NewSession(s, clientIs6)
	return s
}

func (s *script) Follow(name string) error                   { s.followed[name] = true; return nil }
func (s *script) Drop(name string)                           { delete(s.followed, name) }
func (s *script) Backends(name string) ([]xds.Backend, bool) { return s.backends[name], !s.unsynced }
func (s *script) Rejected(_, reason string)                  { s.rejections = append(s.rejections, reason) }

// set gives a name backends, each written as address/host/zone.
func (s *script) set(name string, backends ...string) {
	s.backends[name] = nil
	for _, text := range backends {
		parts := strings.Split(text+"//", "/")
		s.backends[name] = append(s.backends[name], xds.Backend{Addr: netip.MustParseAddrPort(parts[0]), Host: parts[1], Zone: parts[2]})
	}
	s.session.Changed(name)
}

func (s *script) send(request *discoveryv3.DiscoveryRequest) {
	data, err := proto.Marshal(request)
	must(s.T, errors.Join(err, s.session.Receive(data)))
}

func (s *script) ask(typeURL, nonce string, names ...string) {
	s.send(&discoveryv3.DiscoveryRequest{TypeUrl: typeURL, ResponseNonce: nonce, ResourceNames: names})
}

func (s *script) next() *discoveryv3.DiscoveryResponse {
	s.Helper()
	var response discoveryv3.DiscoveryResponse
	must(s.T, proto.Unmarshal(s.session.Next(), &response))
	if response.GetNonce() == "" || response.GetVersionInfo() == "" {
		s.Fatalf("no response with a nonce and a version: %v", &response)
	}
	return &response
}

func (s *script) expect(want string) (nonce string) {
	s.Helper()
	response := s.next()
	if got := describe(s.T, response); got != want {
		s.Fatalf("got %q, want %q", got, want)
	}
	s.expectNothing()
	return response.GetNonce()
}

func (s *script) expectNothing() {
	s.Helper()
	if data := s.session.Next(); data != nil {
		s.Fatalf("sent %q", data)
	}
}

func TestFixedResources(t *testing.T) {
	const ads = `{"ads": {}, "resourceApiVersion": "V3"}`
	const filters = "type.googleapis.com/envoy.extensions.filters."
	for typeURL, fields := range map[string]string{
		lds: `"apiListener": {"apiListener": {"@type": "` + filters + `network.http_connection_manager.v3.HttpConnectionManager",
			"statPrefix": "muster", "rds": {"configSource": ` + ads + `, "routeConfigName": "db:1"},
			"httpFilters": [{"name": "router", "typedConfig": {"@type": "` + filters + `http.router.v3.Router"}}]}}`,
		rds: `"virtualHosts": [{"name": "db:1", "domains": ["*"], "routes": [{"match": {"prefix": ""}, "route": {"cluster": "db:1"}}]}]`,
		cds: `"type": "EDS", "edsClusterConfig": {"edsConfig": ` + ads + `, "serviceName": "db:1"},
			"circuitBreakers": {"thresholds": [{"maxRequests": 2147483647}]}`,
	} {
		s := newScript(t, false)
		s.ask(typeURL, "", "db:1")
		got, want := s.next(), &discoveryv3.DiscoveryResponse{}
		validate(t, got)
		must(t, protojson.Unmarshal(fmt.Appendf(nil, `{"versionInfo": "1", "nonce": "1", "typeUrl": %q,
			"resources": [{"@type": %[1]q, "name": "db:1", %s}]}`, typeURL, fields), want))
		if protojson.Format(got) != protojson.Format(want) {
			t.Errorf("got %s\nwant %s", protojson.Format(got), protojson.Format(want))
		}
	}
}

func TestListenersComeWhole(t *testing.T) {
	s := newScript(t, false)
	s.ask(lds, "") // the wildcard
	s.ask(lds, s.expect(""), "a", "a", "", "*", strings.Repeat("x", 400))
	s.ask(lds, s.expect("a"), "b", "a")
	s.ask(lds, s.expect("a; b"), "a", "b")
	s.ask("type.googleapis.com/envoy.service.runtime.v3.Runtime", "", "a")
	s.expectNothing()
}

func TestChangesWaitForAnAnswer(t *testing.T) {
	s := newScript(t, false)
	s.ask(eds, "", "a", "b")
	first := s.expect("a; b")
	s.set("a", "10.0.0.1:1")
	s.set("a", "10.0.0.2:1")
	s.set("b")
	s.set("unasked", "10.0.0.2:1")
	s.ask(eds, "wrong", "a", "b")
	s.ask(cds, first)
	s.expect("")

	s.ask(eds, first, "a", "b")
	second := s.expect("a *1[10.0.0.2:1]")
	s.set("a")
	s.ask(eds, first, "a", "b")
	s.expectNothing()
	s.ask(eds, second, "a", "b")
	s.expect("a")
}

func TestNothingIsSaidBeforeTheFirstSync(t *testing.T) {
	s := newScript(t, false)
	s.unsynced = true
	s.ask(eds, "", "a")
	s.expectNothing()
	s.unsynced = false
	s.set("a")
	s.expect("a")
}

func TestRejectionIsNotRetried(t *testing.T) {
	s := newScript(t, false)
	s.ask(eds, "", "a")
	nack := &discoveryv3.DiscoveryRequest{
		TypeUrl: eds, ResponseNonce: s.expect("a"), ResourceNames: []string{"a"}, ErrorDetail: status.New(codes.InvalidArgument, "why").Proto(),
	}
	s.send(nack)
	s.send(nack)
	s.set("a")
	s.expectNothing()
	s.set("a", "10.0.0.1:1")
	s.expect("a *1[10.0.0.1:1]")
	if !slices.Equal(s.rejections, []string{"why"}) {
		t.Errorf("the rejections are %q", s.rejections)
	}
}

func TestNameTakenUpAgain(t *testing.T) {
	s := newScript(t, false)
	s.ask(eds, "", "a", "b")
	s.expect("a; b")
	s.ask(eds, "", "b")
	if s.expectNothing(); !maps.Equal(s.followed, map[string]bool{"b": true}) {
		t.Errorf("following %v", s.followed)
	}
	s.ask(eds, "", "a", "b")
	s.expect("a")
}

func TestLargeAssignmentsAreSpread(t *testing.T) {
	s := newScript(t, false)
	var backends []xds.Backend
	for addr := netip.MustParseAddr("10.0.0.0"); len(backends) < 30_000; addr = addr.Next() {
		backends = append(backends, xds.Backend{Addr: netip.AddrPortFrom(addr, 1)})
	}
	names := strings.Fields("a b c d e f g h")
	for _, name := range names {
		s.backends[name] = backends
	}
	for nonce, got := "", 0; got < len(names); {
		s.ask(eds, nonce, names...)
		response := s.next()
		if nonce, got = response.GetNonce(), got+len(response.GetResources()); proto.Size(response) > 2<<20 {
			t.Fatalf("a response has %d bytes", proto.Size(response))
		}
	}
}

func TestLocalities(t *testing.T) {
	for _, test := range []struct {
		name, backends string
		clientIs6      bool
		want           string
	}{
		{"zones", "10.0.0.3:1//west 10.0.0.2:1//east 10.0.0.1:1//west 10.0.0.4:1", false, "*1[10.0.0.4:1] east*1[10.0.0.2:1] west*2[10.0.0.1:1 10.0.0.3:1]"},
		{"in two slices", "10.0.0.1:1 10.0.0.1:1/p/east 10.0.0.1:1/p/west", false, "west*1[10.0.0.1:1]"},
		{"two ports", "10.0.0.1:1 10.0.0.1:2", false, "*2[10.0.0.1:1 10.0.0.1:2]"},
		{"a pair", "10.0.0.1:1/p [fd00::1]:1/p", false, "*1[10.0.0.1:1+[fd00::1]:1]"},
		{"a pair, from IPv6", "10.0.0.1:1/p [fd00::1]:1/p", true, "*1[[fd00::1]:1+10.0.0.1:1]"},
		{"no hosts", "10.0.0.1:1 [fd00::1]:1", false, "*1[10.0.0.1:1]"},
		{"no hosts, from IPv6", "10.0.0.1:1 [fd00::1]:1", true, "*1[[fd00::1]:1]"},
		{"a shared host", "10.0.0.1:1/p 10.0.0.2:1/p [fd00::1]:1/p", false, "*2[10.0.0.1:1 10.0.0.2:1]"},
		{"only the other family", "[fd00::1]:1/p [fd00::2]:1", false, "*2[[fd00::1]:1 [fd00::2]:1]"},
	} {
		t.Run(test.name, func(t *testing.T) {
			s := newScript(t, test.clientIs6)
			s.set("a", strings.Fields(test.backends)...)
			s.ask(eds, "", "a")
			s.expect("a " + test.want)
		})
	}
}
