// Package xds speaks just enough of Envoy's aggregated discovery protocol, in its state-of-the-world
// form, for gRPC's own clients. It knows neither the zone nor the transport.
//
// Every name has a listener, a route and a cluster, which never change, and an assignment, which is
// empty while there is nothing to call. So a client never waits out its timer for a missing Service.
//
// Messages are read and written by field number, because linking Envoy's generated types would cost
// every server megabytes of memory. The tests decode and validate them with those types.
package xds

import (
	"fmt"
	"hash/maphash"
	"slices"
	"strconv"
)

const (
	// maxName is the length of a DNS name, a colon and a port's name. A longer name is never answered.
	maxName = 254 + 1 + 63
	// Assignments are put off to the next response once one is this large. Clients accept 4 MB.
	responseTarget = 1 << 20
)

// Source is what a session knows of the cluster.
type Source interface {
	// Follow asks for a call of [Session.Changed] whenever the name may have changed, until Drop.
	// Its error ends the session, so a bad name is no error: it has no backends.
	Follow(name string) error
	Drop(name string)
	// Backends are not known before the first sync. The client then keeps what another replica told it.
	Backends(name string) (backends []Backend, known bool)
	// Rejected is told why the client refused a response.
	Rejected(typeURL, reason string)
}

// Session is the state of one stream. Only one goroutine may use it at a time.
type Session struct {
	source    Source
	clientIs6 bool
	kinds     [len(typeURLs)]subscription
	// sent has a hash of the last assignment that was sent for a name.
	sent map[string]uint64
	// stale has the names whose assignments must be looked at again.
	stale  map[string]struct{}
	serial uint64
}

// subscription is what a client wants of one kind.
type subscription struct {
	names []string // sorted
	// asked is set once a request has come, and owed while one has not had its response.
	asked, owed bool
	// unanswered is the nonce of the last response, until the client accepts or rejects it.
	unanswered string
}

var seed = maphash.MakeSeed()

// NewSession starts a session. Servers with addresses in both families are offered in the client's first.
func NewSession(source Source, clientIs6 bool) *Session {
	return &Session{source: source, clientIs6: clientIs6, sent: map[string]uint64{}, stale: map[string]struct{}{}}
}

// MalformedError says that a request was no DiscoveryRequest.
type MalformedError struct{ cause error }

func (e MalformedError) Error() string { return fmt.Sprint("malformed DiscoveryRequest: ", e.cause) }

// Receive takes a DiscoveryRequest. Its error is a [MalformedError] or the source's, and ends the session.
func (s *Session) Receive(data []byte) error {
	r, err := parseRequest(data)
	if err != nil {
		return MalformedError{err}
	}
	k := kind(slices.Index(typeURLs[:], r.typeURL))
	if k < 0 {
		return nil // as the protocol has it, a resource that is never sent does not exist
	}
	sub := &s.kinds[k]
	if r.nonce != "" && r.nonce == sub.unanswered {
		// What was rejected is not sent again until it changes.
		if sub.unanswered = ""; r.rejected {
			s.source.Rejected(r.typeURL, r.complaint)
		}
	}

	// The names count even under an old nonce. A client that drops a name and takes it up again while
	// a response is on its way has forgotten the resource, and its later ACK would not show that.
	names := slices.DeleteFunc(r.names, func(name string) bool { return name == "" || name == "*" || len(name) > maxName })
	slices.Sort(names)
	names = slices.Clone(slices.Compact(names))
	added := without(names, sub.names)
	if err := s.follow(k, added, without(sub.names, names)); err != nil {
		return err
	}
	sub.names, sub.owed, sub.asked = names, sub.owed || len(added) > 0 || !sub.asked, true
	return nil
}

// follow keeps the source following each name that any kind asks for. A client past a limit is thus
// refused before its first response, after which it would try again without backing off.
func (s *Session) follow(k kind, added, dropped []string) error {
	elsewhere := func(name string) bool {
		for other, sub := range s.kinds {
			if _, found := slices.BinarySearch(sub.names, name); found && kind(other) != k {
				return true
			}
		}
		return false
	}
	for _, name := range dropped {
		if !elsewhere(name) {
			s.source.Drop(name)
		}
		if k == assignments {
			delete(s.sent, name)
			delete(s.stale, name)
		}
	}
	for _, name := range added {
		if !elsewhere(name) {
			if err := s.source.Follow(name); err != nil {
				return err
			}
		}
		if k == assignments {
			s.stale[name] = struct{}{}
		}
	}
	return nil
}

func without(names, sorted []string) (rest []string) {
	for _, name := range names {
		if _, found := slices.BinarySearch(sorted, name); !found {
			rest = append(rest, name)
		}
	}
	return rest
}

// Changed notes that a name's backends may have changed.
func (s *Session) Changed(name string) {
	if _, found := slices.BinarySearch(s.kinds[assignments].names, name); found {
		s.stale[name] = struct{}{}
	}
}

// Next returns a DiscoveryResponse to send, or nil if none is due. Changes wait until the client has
// answered the last assignments, so that a slow one skips to the latest state. New names do not wait.
func (s *Session) Next() []byte {
	for k, build := range [...]func(string) message{listeners: listener, routes: routeConfiguration, clusters: cluster} {
		if sub := &s.kinds[k]; sub.owed {
			// A listener or cluster that a response leaves out is taken as deleted.
			resources := make([]message, len(sub.names))
			for i, name := range sub.names {
				resources[i] = build(name)
			}
			return s.respond(kind(k), resources)
		}
	}
	if sub := &s.kinds[assignments]; sub.owed || sub.unanswered == "" && len(s.stale) > 0 {
		sub.owed = false
		if resources := s.changedAssignments(); len(resources) > 0 {
			return s.respond(assignments, resources)
		}
	}
	return nil
}

// changedAssignments goes in the map's random order, so that busy names cannot keep another waiting.
func (s *Session) changedAssignments() (resources []message) {
	size := 0
	for name := range s.stale {
		if size >= responseTarget {
			break
		}
		delete(s.stale, name)
		backends, known := s.source.Backends(name)
		if !known {
			continue
		}
		resource := assignment(name, localities(backends, s.clientIs6))
		hash := maphash.Bytes(seed, resource)
		if last, ok := s.sent[name]; !ok || last != hash {
			s.sent[name], resources, size = hash, append(resources, resource), size+len(resource)
		}
	}
	return resources
}

func (s *Session) respond(k kind, resources []message) []byte {
	s.serial++
	sub := &s.kinds[k]
	sub.owed, sub.unanswered = false, strconv.FormatUint(s.serial, 10)
	return response(k, sub.unanswered, resources)
}
