package forward

import (
	"errors"
	"fmt"
	"log/slog"
	"syscall"
)

// What each kind of work may have of the spare memory: one for so many bytes.
const (
	// A waiting query holds about 2 KiB, with its lookup. A max_concurrent may raise their number fourfold.
	bytesPerWaiter        = 12 << 10
	bytesPerWrittenWaiter = bytesPerWaiter / 4
	// A socket holds about 10 KiB, in the kernel and for its reader. TLS takes as much as tlsWeight of them.
	// An HTTPS request counts as one, but has no descriptor.
	bytesPerSocket = 64 << 10
	tlsWeight      = 4
)

// UDP sockets and connections each get this part of the descriptors. Clients' connections have half.
const descriptorShare = 5

// bound names a limit that turned a query away.
type bound uint8

const (
	admitted bound = iota
	allWaiters
	groupLookups
	boundCount
)

var bounds = [boundCount]struct {
	label string
	err   error
}{
	allWaiters:   {"waiters", errors.New("too many queries wait for upstreams, and this client has its share of them")},
	groupLookups: {"group_lookups", errors.New("max_concurrent lookups are in flight, and this client has its share of them")},
}

// waiterBound holds the accounts of the queries that wait. The namespaces' policies
// are in one, so that however many they are, they leave half to the server's own upstreams.
type waiterBound struct {
	limit                int
	all, own, namespaces account
}

func (f *Forwarder) initBounds() {
	f.waiters.own.parent, f.waiters.namespaces.parent = &f.waiters.all, &f.waiters.all
	f.waiters.limit = f.defaultWaiters()
	affordable := max(int(f.options.Memory/bytesPerSocket), 2*tlsWeight)
	sockets := min(affordable, max(f.options.Descriptors/descriptorShare, 2*tlsWeight))
	f.datagrams.limit, f.streams.limit, f.requests.limit = sockets, sockets, affordable
	f.tlsWeight = (tlsWeight*sockets + affordable - 1) / affordable // where descriptors are scarcer, TLS costs no more
}

func (f *Forwarder) defaultWaiters() int { return int(f.options.Memory / bytesPerWaiter) }

// resize makes room for what the upstream sets' max_concurrent ask, as far as memory allows. The caller holds configMu.
func (f *Forwarder) resize() {
	written := 0
	for _, set := range f.sets {
		written = max(written, set.spec.MaxConcurrent)
	}
	limit := max(f.defaultWaiters(), min(written, int(f.options.Memory/bytesPerWrittenWaiter)))
	f.mu.Lock()
	f.waiters.limit = limit
	f.mu.Unlock()
	if written > limit {
		f.log.print(slog.LevelWarn, "max_concurrent is more than the memory limit can hold: raise the limit to get it", "max_concurrent", written, "in_force", limit)
	}
}

// admit makes room for one more of a client's queries, and for a new lookup if it needs one.
// Nobody is refused while there is room. Past that, whoever holds most gives way.
func (set *upstreamSet) admit(client *account, newLookup bool) bound {
	waiters := &set.f.waiters
	for newLookup && set.spec.MaxConcurrent > 0 && len(set.flights) >= set.spec.MaxConcurrent {
		if !client.displace(&set.account, groupLookups) {
			return groupLookups
		}
	}
	if waiters.all.held >= waiters.limit && !client.displace(&waiters.all, allWaiters) {
		return allWaiters
	}
	return admitted
}

// socketBound counts the sockets of one transport.
type socketBound struct{ limit, open int }

// socketShare counts those of one upstream set, or of all of a namespace's.
type socketShare struct {
	datagrams, streams, requests int
	ofNamespace                  bool
}

// take counts a new socket, if there is room. Where an upstream has one already, which its queries can share,
// an upstream set may hold three quarters of what the others leave, and a namespace a sixteenth. For a first
// socket that is all of it, and a third. Namespaces leave a quarter of all to the server's own upstreams.
func (b *socketBound) take(held *int, weight int, ofNamespace, first bool) bool {
	free := b.limit - b.open
	if ofNamespace {
		free -= b.limit / 4
	}
	share := b.limit
	switch {
	case ofNamespace && first:
		share = (free + 1) / 2
	case ofNamespace:
		share = free / 15
	case !first:
		share = 3 * free
	}
	if weight > free || *held >= share {
		return false
	}
	b.open += weight
	*held += weight
	return true
}

func (b *socketBound) release(held *int, weight int) {
	b.open -= weight
	*held -= weight
}

var errNoSocket = errors.New("no socket is left: the memory limit or the descriptor limit is too low for so many upstreams")

// orNoSocket marks an error that is our own, and says nothing of the upstream.
func orNoSocket(err error) error {
	if errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) {
		return fmt.Errorf("%w: %w", errNoSocket, err)
	}
	return err
}
