package server

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/sleep"
	"musterdns.io/muster/server/admin"
	"musterdns.io/muster/watch"
	"musterdns.io/muster/zone"
)

// A replica that has lost the API server leaves its Service, but only while another is current.
// When all lose it together, their ages differ by one heartbeat, and so none leaves.
const (
	lostAge    = 12 * time.Second
	currentAge = 5 * time.Second

	peerPeriod  = time.Second
	peerTimeout = 2 * time.Second
	// peerSample is how many replicas are asked at a time.
	peerSample = 8
)

// DataAge returns the time since the zones were last known to follow the API server, if they follow one.
func (s *Server) DataAge() (time.Duration, bool) {
	contact, ok := s.sources.contact()
	return time.Since(contact), ok
}

// compareWithPeers keeps currentPeer up to date.
func (s *Server) compareWithPeers() {
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: peerTimeout}
	// They are remembered, since a replica that leaves may see itself go from their endpoints.
	var services []zone.Key
	for sleep.For(s.ctx, peerPeriod) {
		var current *netip.Addr
		authorities := s.Pipeline().Authorities
		if age, ok := s.DataAge(); ok && age >= lostAge && len(authorities) > 0 && s.Config() != nil {
			z, own := authorities[0].Zone, authorities[0].Own
			if found := z.ServicesOf(watch.OwnNamespace(), own); len(found) > 0 {
				services = found
			}
			if readyURL := readyURLOf(s.Config()); readyURL != nil {
				current = findCurrent(s.ctx, client, readyURL, s.samplePeers(z, services, own))
			}
		}
		switch was := s.currentPeer.Swap(current); {
		case was == nil && current != nil:
			s.log.Error("leaving the Service: this replica has lost the API server, and another has not", "replica", *current)
		case was != nil && current == nil:
			s.log.Info("rejoining the Service: no other replica is more current")
		}
	}
}

// samplePeers returns some other replicas, always with the one that was current last.
func (s *Server) samplePeers(z *zone.Zone, services []zone.Key, own []netip.Addr) (peers []netip.Addr) {
	peers = z.SamplePeers(services, own, peerSample)
	if last := s.currentPeer.Load(); last != nil && !slices.Contains(peers, *last) {
		peers = append(peers, *last)
	}
	return peers
}

// readyURLOf returns what gives the URL of another replica's readiness, or nil if the configuration serves none.
func readyURLOf(c *config.Config) func(netip.Addr) string {
	for _, e := range c.Endpoints {
		if _, port, err := net.SplitHostPort(e.Addr); err == nil && (e.Kind == config.Ready || e.Kind == config.KubeDNSReady) {
			return func(peer netip.Addr) string {
				return "http://" + net.JoinHostPort(peer.String(), port) + admin.Path(e.Kind)
			}
		}
	}
	return nil
}

// findCurrent returns a peer that is ready and current, or nil.
func findCurrent(ctx context.Context, client *http.Client, readyURL func(netip.Addr) string, peers []netip.Addr) *netip.Addr {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	found := make(chan *netip.Addr, len(peers))
	for _, peer := range peers {
		go func() {
			if isCurrent(ctx, client, readyURL(peer)) {
				found <- &peer
			} else {
				found <- nil
			}
		}()
	}
	for range peers {
		if peer := <-found; peer != nil {
			return peer
		}
	}
	return nil
}

func isCurrent(ctx context.Context, client *http.Client, url string) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return false
	}
	response, err := client.Do(request)
	if err != nil {
		return false
	}
	response.Body.Close()
	age, err := strconv.Atoi(response.Header.Get(admin.DataAgeHeader))
	return err == nil && response.StatusCode == http.StatusOK && time.Duration(age)*time.Second <= currentAge
}

// outdated reports whether the replica has left its Service, since another is current.
func (s *Server) outdated() bool { return s.currentPeer.Load() != nil }
