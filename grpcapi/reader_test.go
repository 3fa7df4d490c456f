package grpcapi_test

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"musterdns.io/muster/grpcapi/client"
	"musterdns.io/muster/grpcapi/musterv1"
	"musterdns.io/muster/internal/test/testmuster"
)

// watchReader is a client of Watch that reads only when it is told to.
type watchReader struct {
	*rig
	stream     musterv1.WatchService_WatchClient
	assemblers map[string]*client.Assembler
	states     map[string]*client.State
	// known holds each name's state as text, or the code that it failed with.
	known map[string]string
}

// smallWindow keeps gRPC from reading megabytes ahead of a test that means to be slow.
var smallWindow = grpc.WithStaticStreamWindowSize(1 << 16)

func (r *rig) watch(conn *grpc.ClientConn, names ...string) *watchReader {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), testmuster.Timeout)
	r.t.Cleanup(cancel)
	stream, err := musterv1.NewWatchServiceClient(conn).Watch(ctx)
	r.must(err)
	w := &watchReader{r, stream, map[string]*client.Assembler{}, map[string]*client.State{}, map[string]string{}}
	w.subscribe(names...)
	return w
}

func (w *watchReader) subscribe(names ...string) {
	_ = w.stream.Send(&musterv1.WatchRequest{Subscribe: names}) // the next read has the reason
}

// next applies one message, and returns its updates.
func (w *watchReader) next() []*musterv1.Update {
	w.t.Helper()
	response, err := w.stream.Recv()
	if err != nil {
		w.t.Fatalf("%v, knowing %.2000q", err, fmt.Sprint(w.known))
	}
	if size := proto.Size(response); size > 64<<10 {
		w.t.Errorf("a message has %d bytes", size)
	}
	for _, u := range response.GetUpdates() {
		name := u.GetName()
		if w.assemblers[name] == nil {
			w.assemblers[name] = new(client.Assembler)
		}
		if state, err := w.assemblers[name].Apply(u); err != nil {
			w.known[name], w.states[name] = status.Code(err).String(), nil
		} else if state != nil {
			if last := w.states[name]; last != nil && state.Revision <= last.Revision {
				w.t.Errorf("%s went from revision %d to %d", name, last.Revision, state.Revision)
			}
			w.known[name], w.states[name] = stateText(state), state
		}
	}
	return response.GetUpdates()
}

// await reads until a name is known as want, and returns the updates on the way.
func (w *watchReader) await(name, want string) (updates []*musterv1.Update) {
	w.t.Helper()
	for w.known[name] != want {
		updates = append(updates, w.next()...)
	}
	return updates
}

// awaitSize reads until a name has so many endpoints, and returns the updates on the way.
func (w *watchReader) awaitSize(name string, size int) (updates []*musterv1.Update) {
	w.t.Helper()
	for w.states[name] == nil || len(w.states[name].Endpoints) != size {
		updates = append(updates, w.next()...)
	}
	return updates
}

func (w *watchReader) end() error {
	for {
		if _, err := w.stream.Recv(); err != nil {
			return err
		}
	}
}

// stateText is the kind, then the target or each ADDRESS/HOSTNAME/ZONE/PORTS.
func stateText(s *client.State) string {
	var words []string
	for _, e := range s.Endpoints {
		var ports []string
		for _, p := range e.GetPorts() {
			ports = append(ports, fmt.Sprint(p.GetName(), ":", p.GetNumber()))
		}
		slices.Sort(ports)
		words = append(words, strings.Join([]string{e.GetAddress(), e.GetHostname(), e.GetZone(), strings.Join(ports, ",")}, "/"))
	}
	slices.Sort(words)
	return strings.TrimSpace(strings.TrimPrefix(s.Kind.String(), "KIND_") + " " + s.Target + strings.Join(words, " "))
}
