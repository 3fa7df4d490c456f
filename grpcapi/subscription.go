package grpcapi

import (
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/zone"
)

// subscription is one name on one stream.
type subscription struct {
	follower *follower
	asked    string
	// name is the whole name, which for a short one can change with a reload.
	name wire.Name
	// topic is nil while err says why, and after drop.
	topic   *topic
	err     error
	dropped bool
	marked  bool // under follower.mu
}

var (
	errDropped = status.Error(codes.Unavailable, "the name's namespace is too large for the server's memory")
	errUnread  = status.Error(codes.Unavailable, "the server has not read the ServiceImports")
)

// read returns the name's current state, which is nil before the first sync, and while
// a change of view is under way. An error is a status: the client may not or cannot follow the name.
func (sub *subscription) read() (*snapshot, error) {
	if sub.topic == nil {
		return nil, sub.err
	}
	// The view is checked last, so a state that is newer than the client's loss of it is never sent.
	now := sub.topic.current.Load()
	if sub.outdated() {
		sub.follower.restart()
		return nil, nil
	}
	if now != nil && now.Kind == zone.KindUndecided {
		return nil, errUndecided
	}
	if now != nil && now.Kind == zone.KindDropped {
		return nil, errDropped
	}
	if now != nil && now.Kind == zone.KindUnread {
		return nil, errUnread
	}
	return now, nil
}

// mark may be called from any goroutine.
func (sub *subscription) mark() {
	f := sub.follower
	f.mu.Lock()
	if !sub.marked {
		sub.marked, f.dirty = true, append(f.dirty, sub)
	}
	f.mu.Unlock()
	f.notify()
}

// route finds the subscription's topic under the configuration in force.
func (sub *subscription) route() {
	var key topicKey
	if sub.name, key, sub.err = sub.follower.locate(sub.asked); sub.err != nil {
		sub.move(nil)
	} else if sub.topic == nil || sub.topic.topicKey != key {
		sub.move(sub.follower.server.hub.join(key, sub))
	}
	sub.mark()
}

func (sub *subscription) move(to *topic) {
	if sub.topic != nil {
		sub.follower.server.hub.leave(sub.topic, sub)
	}
	sub.topic = to
}
