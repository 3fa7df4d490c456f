package conformance

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"musterdns.io/muster/internal/sleep"
)

// check is one statement about a server, with a verdict of its own.
type check struct {
	id, claim string
	uses      []*fixture
	skipped   string // why it cannot be tried
	run       func(*checkRun)
}

// check adds a check to the run, if it is selected.
func (s *suite) check(id, claim string, run func(*checkRun), uses ...*fixture) *check {
	c := &check{id: id, claim: claim, uses: uses, run: run}
	if s.opts.selects(id) {
		s.checks = append(s.checks, c)
	}
	return c
}

// skip rules the check out for the first reason that is not empty.
func (c *check) skip(reasons ...string) { c.skipped = cmp.Or(c.skipped, cmp.Or(reasons...)) }

// sharedFixtures serve several checks, and never change.
type sharedFixtures struct {
	web   map[family]*fixture // ClusterIP, with named ports of every protocol
	peers map[family]*fixture // headless: pet-0, pet-1, two endpoints without a hostname, and an unready one
	plain *fixture            // ClusterIP, with an unnamed port
	dual  *fixture            // headless: pet-0 in both families
	pods  *fixture            // headless, over the Pod pet-0 and one without a hostname
	// large is headless, and too large for 1232 bytes. It is created last, so a server that shows it
	// has seen everything else.
	large *fixture
}

const (
	largeSize = 80
	// outsideName is where ExternalName Services point, as in the specification (RFC 2606).
	outsideName = "www.example.com."
)

// plan describes the selected checks and their fixtures. It sends nothing.
func (s *suite) plan() {
	s.addresses = newAddresses(s.opts.EndpointCIDRs)
	s.shared = sharedFixtures{
		web:   map[family]*fixture{},
		peers: map[family]*fixture{},
		plain: s.service("plain", unnamedPort),
		dual:  s.headless("dual-peers", httpPort).with(s.endpoint(ipv4, "pet-0", ready), s.endpoint(ipv6, "pet-0", ready)),
		pods:  s.podService("pods", "pet-0", ""),
		large: s.headless("crowd", httpPort),
	}
	for _, f := range families {
		s.shared.web[f] = s.service("web-"+f.label(), httpPort, quicPort, sctpPort).ofFamilies(f)
		s.shared.peers[f] = s.headless("peers-"+f.label(), httpPort, quicPort).with(
			s.endpoint(f, "pet-0", ready), s.endpoint(f, "pet-1", ready),
			s.endpoint(f, "", ready), s.endpoint(f, "", ready), s.endpoint(f, "sick", unready))
	}
	for i := range largeSize {
		s.shared.large.with(s.endpoint(s.cluster.primary(), fmt.Sprint("m-", i), ready))
	}
	s.planSpec()
	s.planEndToEnd()
	s.planExtras()
	s.planWire()
	s.planHijack()
	s.planMultiCluster()
}

// answersCheck comes before all others, so that a dead server or a wrong domain fails at once.
func (s *suite) answersCheck() *check {
	return &check{id: "setup/answers", claim: "The server knows the Service default/kubernetes", run: func(t *checkRun) {
		addr := s.cluster.apiAddress
		t.expect(hasAddresses(s.inZone("kubernetes.default.svc"), familyOf(addr), []netip.Addr{addr}).onlyOver(udp))
	}}
}

func (s *suite) inZone(labels string) string { return labels + "." + s.opts.Domain + "." }

// workload returns a headless Service with the endpoint pet-0 and at least one without a hostname:
// real Pods where there can be any. The text says why its endpoints can get no PTRs, if so.
func (s *suite) workload(f family) (_ *fixture, noPTR string) {
	noPods := cmp.Or(s.cluster.lacksPods(), s.cluster.lacks(f))
	if noPods == "" {
		return s.shared.pods, ""
	}
	if noRange := s.addresses.lacksRange(f); noRange != "" {
		noPTR = noPods + ", and " + noRange
	}
	return s.shared.peers[f], noPTR
}

// caughtUp expects proof that the server has seen every fixture. It is the proof for an
// object that has no name of its own to show.
func (s *suite) caughtUp() expectation {
	return s.shared.large.hostResolves(fmt.Sprint("m-", largeSize-1), s.cluster.primary())
}

// createFixtures creates what the checks use. A failure is kept for the checks that it concerns.
func (s *suite) createFixtures(ctx context.Context) {
	var all []*fixture
	seen := map[*fixture]bool{s.shared.large: true}
	for _, c := range s.checks {
		for _, f := range c.uses {
			if c.skipped == "" && !seen[f] {
				seen[f], all = true, append(all, f)
			}
		}
	}
	s.say("Creating %d Services and their endpoints", len(all)+1)
	// Pods go first, since they take longest.
	slices.SortStableFunc(all, func(a, b *fixture) int { return len(b.pods) - len(a.pods) })
	var creating sync.WaitGroup
	slots := make(chan struct{}, 8)
	for _, f := range all {
		slots <- struct{}{}
		creating.Go(func() {
			defer func() { <-slots }()
			if f.setUp == nil {
				f.setUp = f.create
			}
			f.err = f.setUp(ctx, s.api)
		})
	}
	creating.Wait()
	s.shared.large.err = s.shared.large.create(ctx, s.api)
	s.letServersCatchUp(ctx)
}

// letServersCatchUp only saves time. A check that asked too soon would leave NXDOMAIN in a cache and
// have to wait it out, so this asks first, for another name each time.
func (s *suite) letServersCatchUp(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	next := 0
	for _, server := range s.opts.Servers {
		for ; next < largeSize-1; next++ {
			seen := s.shared.large.hostResolves(fmt.Sprint("m-", next), s.cluster.primary())
			if seen.try(ctx, link{server, udp}) == nil || !sleep.For(ctx, 50*time.Millisecond) {
				break
			}
		}
	}
}
