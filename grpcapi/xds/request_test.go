package xds

import (
	"slices"
	"testing"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// FuzzRequest checks that whatever the generated type accepts, we read alike, and that no request
// makes a session send what the generated type would refuse.
func FuzzRequest(f *testing.F) {
	for _, typeURL := range typeURLs {
		data, err := proto.Marshal(&discoveryv3.DiscoveryRequest{
			VersionInfo: "7", Node: &corev3.Node{Id: "pod"}, ResourceNames: []string{"db.shop:sql", "", "*", "é"},
			TypeUrl: typeURL, ResponseNonce: "1", ErrorDetail: status.New(codes.InvalidArgument, "no").Proto(),
		})
		if err != nil {
			f.Fatal(err)
		}
		f.Add(data)
		f.Add(data[:len(data)-1])
		f.Add(slices.Concat(data, data))
		f.Add([]byte(message(data).varint(3, 1).text(3, "\xff")))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		got, err := parseRequest(data)
		var want discoveryv3.DiscoveryRequest
		if proto.Unmarshal(data, &want) == nil && (err != nil || got.typeURL != want.GetTypeUrl() || got.nonce != want.GetResponseNonce() ||
			!slices.Equal(got.names, want.GetResourceNames()) ||
			got.rejected != (want.GetErrorDetail() != nil) || got.complaint != want.GetErrorDetail().GetMessage()) {
			t.Fatalf("read %+v, %v; want %v", got, err, &want)
		}

		session := NewSession(emptySource{}, false)
		if refused := session.Receive(data); (refused != nil) != (err != nil) {
			t.Fatalf("the parser says %v, and the session %v", err, refused)
		}
		var reply discoveryv3.DiscoveryResponse
		if err := proto.Unmarshal(session.Next(), &reply); err != nil {
			t.Fatal(err)
		}
		for _, resource := range reply.GetResources() {
			if _, err := resource.UnmarshalNew(); err != nil {
				t.Fatal(err)
			}
		}
	})
}

type emptySource struct{}

func (emptySource) Follow(string) error               { return nil }
func (emptySource) Drop(string)                       {}
func (emptySource) Backends(string) ([]Backend, bool) { return nil, true }
func (emptySource) Rejected(_, _ string)              {}
