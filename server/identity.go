package server

import (
	"context"
	"net/netip"
	"sync"
	"time"

	"musterdns.io/muster/zone"
)

const (
	// podPatience is how long the watch may take to learn of a Pod that has asked already.
	podPatience = 500 * time.Millisecond
	// Past these bounds a query is answered as if it had waited in vain.
	maxPodWaiters       = 1024
	maxPodWaitersOfAddr = 128
	// longestPoll is the most that a waiter is late. It polls, since being woken by every Pod of a busy cluster would cost more.
	longestPoll = 16 * time.Millisecond

	// strangerMemory is how long an address that has waited in vain is remembered, and maxStrangers how many are.
	strangerMemory = 30 * time.Second
	maxStrangers   = 4096
)

// podWaiters bounds the queries that wait for the Pod watch.
type podWaiters struct {
	mu        sync.Mutex
	total     int
	byAddr    map[netip.Addr]int
	strangers map[netip.Addr]time.Time // when each last waited in vain
}

func (w *podWaiters) enter(addr netip.Addr) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.total == maxPodWaiters || w.byAddr[addr] == maxPodWaitersOfAddr {
		return false
	}
	if w.byAddr == nil {
		w.byAddr, w.strangers = map[netip.Addr]int{}, map[netip.Addr]time.Time{}
	}
	w.total++
	w.byAddr[addr]++
	return true
}

func (w *podWaiters) leave(addr netip.Addr, inVain bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.total--
	if w.byAddr[addr]--; w.byAddr[addr] == 0 {
		delete(w.byAddr, addr)
	}
	if len(w.strangers) == maxStrangers {
		clear(w.strangers)
	}
	if delete(w.strangers, addr); inVain {
		w.strangers[addr] = time.Now()
	}
}

// isStranger reports whether an address has lately waited in vain, as a node's bridge always will.
func (w *podWaiters) isStranger(addr netip.Addr, now time.Time) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	last, ok := w.strangers[addr]
	return ok && now.Sub(last) < strangerMemory
}

// podWait is a query's place among the podWaiters.
type podWait struct {
	server  *Server
	cluster *zone.Authority
	addr    netip.Addr
}

// newPodWait returns nil if there is no place left.
func (s *Server) newPodWait(cluster *zone.Authority, addr netip.Addr) *podWait {
	if !s.podWaiters.enter(addr) {
		s.tenancy.waitsShed.Inc()
		return nil
	}
	return &podWait{s, cluster, addr}
}

// wait returns once the client is known, or has waited long enough, and gives up its place.
func (w *podWait) wait(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, w.server.podPatience)
	defer cancel()
	known := w.known()
	for pause := time.Millisecond; !known && ctx.Err() == nil; pause = min(2*pause, longestPoll) {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
		known = w.known()
	}
	if w.server.podWaiters.leave(w.addr, !known); known {
		w.server.tenancy.waitsIdentified.Inc()
	} else {
		w.server.tenancy.waitsInVain.Inc()
	}
}

func (w *podWait) known() bool {
	c := zone.Client{Addr: w.addr}
	return c.Namespace(w.cluster.Zone) != "" && !w.cluster.ViewOf(&c).Unidentified
}

// awaitPod reports whether the request now waits for the watch to learn of its client. Either way it has had its turn.
func (req *request) awaitPod(s *Server, cluster *zone.Authority) bool {
	req.who.Waited = true
	w := s.newPodWait(cluster, req.who.Addr)
	if w != nil {
		req.pending = w
	}
	return w != nil
}

// prefetchClients prepares for a batch of requests to be identified, if tenancy is on.
func (t *table) prefetchClients(reqs []request) {
	if t.cluster == nil || t.cluster.Tenancy == zone.TenancyOff {
		return
	}
	var room [32]netip.Addr
	addrs := room[:0]
	for i := range reqs {
		addrs = append(addrs, reqs[i].client.Addr())
	}
	t.cluster.Zone.PrefetchClients(addrs)
}

// AwaitPod gives the watch its time to learn of a client, as for a query.
func (s *Server) AwaitPod(ctx context.Context, cluster *zone.Authority, client netip.Addr) {
	if w := s.newPodWait(cluster, client); w != nil {
		w.wait(ctx)
	}
}
