//go:build e2e

package scale

import (
	"bytes"
	"encoding/binary"
	"io"
	"slices"
	"sync"
	"testing"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// cost is what a watcher has received. Each write of an object is one event, with the whole object.
type cost struct{ writes, bytes int }

// watch counts the events of one resource in kube-system, in protobuf as kube-proxy gets them.
type watch struct {
	mu   sync.Mutex
	cost cost
	last time.Time
}

// watch calls handle, unless it is nil, for each event.
func (c *cluster) watch(group, resource string, handle func(*metav1.WatchEvent) error) *watch {
	c.t.Helper()
	ctx := c.t.Context()
	stream, err := c.client.Get().AbsPath(group, "namespaces/kube-system", resource).Param("watch", "true").Param("resourceVersion", "0").
		SetHeader("Accept", runtime.ContentTypeProtobuf).Stream(ctx)
	must(c.t, err)
	w := &watch{}
	var reading sync.WaitGroup
	reading.Go(func() {
		defer stream.Close()
		if err := w.read(stream, handle); ctx.Err() == nil {
			c.t.Errorf("the watch of %s has ended: %v", resource, err)
		}
	})
	c.t.Cleanup(reading.Wait)
	return w
}

func (w *watch) read(stream io.Reader, handle func(*metav1.WatchEvent) error) error {
	for {
		var length uint32
		if err := binary.Read(stream, binary.BigEndian, &length); err != nil {
			return err
		}
		frame := make([]byte, length)
		if _, err := io.ReadFull(stream, frame); err != nil {
			return err
		}
		w.mu.Lock()
		w.cost.writes++
		w.cost.bytes += 4 + len(frame)
		w.last = time.Now()
		w.mu.Unlock()
		if handle == nil {
			continue
		}
		var event metav1.WatchEvent
		if err := event.Unmarshal(frame); err != nil {
			return err
		}
		if err := handle(&event); err != nil {
			return err
		}
	}
}

// take returns the cost since the last call.
func (w *watch) take() cost {
	w.mu.Lock()
	defer w.mu.Unlock()
	taken := w.cost
	w.cost = cost{}
	return taken
}

// awaitQuiet is for Endpoints, which hold at most 1,000 addresses and so need not show a given pod.
func (w *watch) awaitQuiet() {
	const quiet = 500 * time.Millisecond
	for busy := true; busy; {
		time.Sleep(quiet)
		w.mu.Lock()
		busy = time.Since(w.last) < quiet
		w.mu.Unlock()
	}
}

// sliceWatch also keeps the EndpointSlices.
type sliceWatch struct {
	*watch
	byName sync.Map // to *discoveryv1.EndpointSlice
}

func (c *cluster) watchSlices() *sliceWatch {
	c.t.Helper()
	w := &sliceWatch{}
	w.watch = c.watch("/apis/discovery.k8s.io/v1", "endpointslices", func(event *metav1.WatchEvent) error {
		var envelope runtime.Unknown
		if err := envelope.Unmarshal(bytes.TrimPrefix(event.Object.Raw, []byte("k8s\x00"))); err != nil {
			return err
		}
		slice := &discoveryv1.EndpointSlice{}
		if err := slice.Unmarshal(envelope.Raw); err != nil {
			return err
		}
		if event.Type == "DELETED" {
			w.byName.Delete(slice.Name)
		} else {
			w.byName.Store(slice.Name, slice)
		}
		return nil
	})
	return w
}

func (w *sliceWatch) size() (count, size int) {
	for _, slice := range w.byName.Range {
		count++
		size += slice.(*discoveryv1.EndpointSlice).Size()
	}
	return count, size
}

// endpoints returns them by the names of their Pods.
func (w *sliceWatch) endpoints() map[string]*discoveryv1.Endpoint {
	all := map[string]*discoveryv1.Endpoint{}
	for _, slice := range w.byName.Range {
		for _, endpoint := range slice.(*discoveryv1.EndpointSlice).Endpoints {
			all[endpoint.TargetRef.Name] = &endpoint
		}
	}
	return all
}

// await returns once the endpoint of each node's pod, or nil if it has none, meets a condition.
func (w *sliceWatch) await(t *testing.T, nodes []int, revision string, met func(*discoveryv1.Endpoint) bool) {
	t.Helper()
	for deadline := time.Now().Add(3 * time.Minute); ; time.Sleep(100 * time.Millisecond) {
		all := w.endpoints()
		late := slices.IndexFunc(nodes, func(node int) bool { return !met(all[pod{node, revision}.name()]) })
		if late < 0 {
			return
		}
		if name := (pod{nodes[late], revision}).name(); time.Now().After(deadline) {
			t.Fatalf("the endpoint of %s is still %v", name, all[name])
		}
	}
}
