package grpcapi

import (
	"google.golang.org/protobuf/proto"

	"musterdns.io/muster/grpcapi/musterv1"
	"musterdns.io/muster/zone"
)

// maxSharedUpdate is the most endpoints in a sharedUpdate, which its topic keeps until the next.
const maxSharedUpdate = 64

// sharedUpdate is a change, encoded once for all the streams that would send the same bytes. Encoding
// it for each makes enough garbage that the collector holds up one large broadcast in twenty.
type sharedUpdate struct {
	sharedUpdateKey
	messages []sharedMessage
}

// sharedUpdateKey is all that an update depends on, within a topic.
type sharedUpdateKey struct {
	asked              string
	from, to, revision uint64
}

// sendShared sends the difference between an earlier revision and now, in a message of its own.
func (ws *watchStream) sendShared(w *watched, from uint64, now *snapshot, touched []zone.EndpointID) {
	ws.out.flush()
	key, b := sharedUpdateKey{w.asked, from, now.revision, w.revision}, w.topic.sharedUpdate.Load()
	if b == nil || b.sharedUpdateKey != key {
		fresh := &sharedUpdate{sharedUpdateKey: key}
		encoder := batch{send: func(response *musterv1.WatchResponse) error {
			data, err := proto.MarshalOptions{}.MarshalAppend(make([]byte, 0, leastBuffer), response)
			fresh.messages = append(fresh.messages, sharedMessage{&data})
			return err
		}}
		encoder.addDifference(w.update(now), now, touched)
		if encoder.flush(); encoder.err != nil {
			ws.out.err = encoder.err
			return
		}
		b = fresh
		w.topic.sharedUpdate.Store(b)
	}
	for _, m := range b.messages {
		if ws.out.err == nil {
			ws.out.err = ws.stream.SendMsg(m)
		}
	}
}

// update returns the fields that every update of a subscription has.
func (w *watched) update(now *snapshot) *musterv1.Update {
	u := &musterv1.Update{Name: w.asked, Revision: w.revision, Kind: kinds[now.Kind], TtlSeconds: now.TTL}
	if now.Target != "" {
		u.Target = now.Target.String()
	}
	return u
}

// addDifference adds an update with the endpoints that were touched.
func (b *batch) addDifference(u *musterv1.Update, now *snapshot, touched []zone.EndpointID) {
	b.add(u)
	for _, id := range touched {
		if e := now.Find(id); e != nil {
			b.put(e)
		} else {
			b.remove(id)
		}
	}
}
