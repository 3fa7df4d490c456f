package grpcapi

import (
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"musterdns.io/muster/grpcapi/musterv1"
	"musterdns.io/muster/internal/wire"
)

// watchService is muster.v1.WatchService.
type watchService struct {
	musterv1.UnimplementedWatchServiceServer
	server *Server
}

// watchStream is one call of Watch.
type watchStream struct {
	*follower
	stream  grpc.ServerStream
	out     batch
	watched map[string]*watched // by the name as it was asked
}

// watched is a subscription, and what its client knows of it.
type watched struct {
	*subscription
	// sent is the topic that the client was last sent, under sentName, at revision seen. It is nil until then.
	sent     *topic
	sentName wire.Name
	seen     uint64
	// revision is seen, unless a reload has led to a topic that is further back.
	revision uint64
}

func (w watchService) Watch(stream musterv1.WatchService_WatchServer) error {
	f, err := w.server.newFollower(stream.Context())
	if err != nil {
		return err
	}
	defer f.close()
	ws := &watchStream{follower: f, stream: stream, out: batch{send: stream.Send}, watched: map[string]*watched{}}

	requests := receive(f, func() (*musterv1.WatchRequest, error) { return w.nextRequest(stream) })
	for ws.out.err == nil {
		select {
		case req, open := <-requests:
			if open {
				ws.handle(req)
			} else {
				requests = nil // a client that has closed its side still listens
			}
		case <-f.wake:
		}
		if err := f.ended(); err != nil {
			return err
		}
		changed := f.take()
		for _, sub := range changed {
			ws.sendChanges(ws.watched[sub.asked], len(changed) == 1)
		}
		ws.out.flush()
	}
	return ws.out.err
}

func (w watchService) nextRequest(stream musterv1.WatchService_WatchServer) (*musterv1.WatchRequest, error) {
	req, err := stream.Recv()
	if len(req.GetSubscribe())+len(req.GetDrop()) > maxNames {
		return nil, w.server.metrics.refuse(refusedPerStream, codes.ResourceExhausted, "one request may have %d names", maxNames)
	}
	return req, err
}

func (ws *watchStream) handle(req *musterv1.WatchRequest) {
	for _, name := range req.GetDrop() {
		ws.forget(name)
	}
	for _, name := range req.GetSubscribe() {
		if w := ws.watched[name]; w != nil {
			w.sent = nil
			w.mark()
		} else if sub, err := ws.follow(name); err != nil {
			ws.fail(name, err)
		} else {
			ws.watched[name] = &watched{subscription: sub}
		}
	}
}

func (ws *watchStream) forget(name string) {
	if w := ws.watched[name]; w != nil {
		ws.drop(w.subscription)
		delete(ws.watched, name)
	}
}

func (ws *watchStream) fail(name string, err error) {
	ws.forget(name)
	s := status.Convert(err)
	ws.out.add(&musterv1.Update{Name: name, Failure: &musterv1.Failure{Code: uint32(s.Code()), Message: s.Message()}})
}

// sendChanges brings the client up to date on one name, which may be alone in having changed.
func (ws *watchStream) sendChanges(w *watched, alone bool) {
	now, err := w.read()
	if err != nil {
		ws.fail(w.asked, err)
		return
	}
	if now == nil || ws.out.err != nil {
		return
	}
	if w.sent != nil && w.sent != w.topic && w.sentName == w.name {
		// Most reloads change nothing about a name, and must not have every state sent again.
		if then := w.sent.current.Load(); then.revision == w.seen {
			if _, differs := now.Diff(then.State); !differs {
				w.sent, w.seen = w.topic, now.revision
			}
		}
	}
	touched, known := now.since(w.seen)
	sameTopic := w.sent == w.topic && w.sentName == w.name
	if sameTopic && w.seen == now.revision {
		return
	}
	from := w.seen
	w.sent, w.sentName, w.seen, w.revision = w.topic, w.name, now.revision, max(w.revision+1, now.revision)

	if sameTopic && known {
		if alone && len(touched) <= maxSharedUpdate {
			ws.sendShared(w, from, now, touched)
		} else {
			ws.out.addDifference(w.update(now), now, touched)
		}
		return
	}
	update := w.update(now)
	update.Replace, update.WholeName, update.Service = true, w.name.String(), w.topic.name.ServiceName(w.name).String()
	ws.out.add(update)
	for i := 0; i < len(now.Endpoints) && ws.out.err == nil; i++ {
		ws.out.put(&now.Endpoints[i])
	}
}
