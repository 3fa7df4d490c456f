package grpcapi

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"musterdns.io/muster/zone"
)

// A Corefile's views may choose a name's server block by the client's Pod. So when that Pod changes, the stream's names are routed again.

var errPodUnknown = status.Error(codes.Unavailable, "the server block depends on the client's Pod, which is not known")

// followViewZones has the streams reviewed after each change of the zones that views read, until the next call.
func (s *Server) followViewZones() {
	ctx, stop := context.WithCancel(s.leaving)
	if earlier := s.stopViewZones.Swap(&stop); earlier != nil {
		(*earlier)()
	}
	for _, z := range s.backend.ViewZones() {
		s.hub.running.Go(func() { s.hub.followClients(z, ctx.Done()) })
	}
}

// notePod comes before a name is routed. It returns false if a view may be unable to tell who the client is.
func (f *follower) notePod() (decidable bool) {
	zones := f.server.backend.ViewZones()
	f.mu.Lock()
	defer f.mu.Unlock()
	decidable = true
	for _, z := range zones {
		pod := z.ClientPod(f.client)
		decidable = decidable && pod.State != zone.PodsNotSynced && pod.State != zone.PodUnnamed
		if f.pods == nil {
			f.pods = map[*zone.Zone]zone.ClientPod{}
		}
		if noted, ok := f.pods[z]; ok && noted != pod {
			f.restart()
		}
		f.pods[z] = pod
	}
	return decidable
}

// podChanged reports whether the client is no longer what was noted. The caller holds mu.
func (f *follower) podChanged() bool {
	for z, noted := range f.pods {
		if z.ClientPod(f.client) != noted {
			return true
		}
	}
	return false
}
