// Package stub stands in for an API server, for clusters that are too large to put in a real one, and for events
// whose moment must be known. Every figure that rests on it must say so.
//
// It lists and watches whole resources over TLS and HTTP/2: built-in kinds as protobuf, and custom ones as JSON. It
// has no writes or authorization, and no selector but [ImportLabel]. It keeps objects as they were encoded. A Server
// may be used from any goroutine.
package stub

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
)

// ImportLabel marks an imported EndpointSlice. Only a request with this selector gets those.
const ImportLabel = "multicluster.kubernetes.io/service-name"

// Object is an API object, whose kind and version must be set.
type Object interface {
	runtime.Object
	metav1.Object
}

// Server is a running stub.
type Server struct {
	// Config reaches it.
	Config *rest.Config

	http *httptest.Server
	// mu guards version, and all that is in the resources.
	mu        sync.Mutex
	version   int
	resources []*resource
}

// resource holds the objects of one kind.
type resource struct {
	kind   schema.GroupVersionKind
	plural string
	custom bool
	// imported holds the objects that have ImportLabel, if any may.
	imported *resource

	objects [][]byte
	places  map[string]int // By namespace and name.
	// A watch can resume from oldest or later, with the events in history.
	oldest   int
	history  []event
	watchers map[*watcher]bool
}

type event struct {
	version int
	frame   []byte
}

// Start serves on loopback until Stop.
func Start() *Server {
	s := &Server{version: 1}
	mux := http.NewServeMux()
	for _, r := range []*resource{
		{kind: schema.FromAPIVersionAndKind("v1", "Namespace"), plural: "namespaces"},
		{kind: schema.FromAPIVersionAndKind("v1", "Service"), plural: "services"},
		{kind: schema.FromAPIVersionAndKind("v1", "Pod"), plural: "pods"},
		{kind: schema.FromAPIVersionAndKind("discovery.k8s.io/v1", "EndpointSlice"), plural: "endpointslices", imported: new(resource)},
		{kind: schema.FromAPIVersionAndKind("networking.k8s.io/v1", "ServiceCIDR"), plural: "servicecidrs"},
		{kind: schema.FromAPIVersionAndKind("networking.k8s.io/v1", "Ingress"), plural: "ingresses"},
		{kind: schema.FromAPIVersionAndKind("networking.k8s.io/v1", "IngressClass"), plural: "ingressclasses"},
		{kind: schema.FromAPIVersionAndKind("musterdns.io/v1alpha1", "DNSPolicy"), plural: "dnspolicies", custom: true},
		{kind: schema.FromAPIVersionAndKind("musterdns.io/v1alpha1", "ClusterDNSPolicy"), plural: "clusterdnspolicies", custom: true},
		{kind: schema.FromAPIVersionAndKind("multicluster.x-k8s.io/v1beta1", "ServiceImport"), plural: "serviceimports", custom: true},
	} {
		r.places, r.watchers = map[string]int{}, map[*watcher]bool{}
		if r.imported != nil {
			*r.imported = resource{kind: r.kind, places: map[string]int{}, watchers: map[*watcher]bool{}}
		}
		s.resources = append(s.resources, r)
		root := "/apis/"
		if r.kind.Group == "" {
			root = "/api/"
		}
		mux.HandleFunc("GET "+root+r.kind.GroupVersion().String()+"/"+r.plural, func(w http.ResponseWriter, req *http.Request) { s.serve(w, req, r) })
	}
	s.http = httptest.NewUnstartedServer(mux)
	s.http.EnableHTTP2 = true
	s.http.Config.ErrorLog = log.New(io.Discard, "", 0) // Clients are killed in mid-sentence.
	s.http.StartTLS()
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.http.Certificate().Raw})
	s.Config = &rest.Config{Host: s.http.URL, TLSClientConfig: rest.TLSClientConfig{CAData: authority}}
	return s
}

// Stop cuts every connection, and stops listening.
func (s *Server) Stop() {
	s.http.Config.Close()
	s.http.Close()
}

// Load adds or replaces an object, and makes no event. It is for the time before a client comes.
func (s *Server) Load(o Object) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	r, data, err := s.encode(o)
	if err == nil {
		r.store(o.GetNamespace()+"/"+o.GetName(), data)
		r.oldest = s.version
	}
	return err
}

// Prepare encodes a new or changed object ahead of time. Calling the result stores it, and returns once the event has
// been written to every watch. Results must be called in the order in which they were prepared.
func (s *Server) Prepare(o Object) (send func(), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r, data, err := s.encode(o)
	if err != nil {
		return nil, err
	}
	key, kind := o.GetNamespace()+"/"+o.GetName(), watch.Added
	if _, exists := r.places[key]; exists {
		kind = watch.Modified
	}
	e := event{s.version, r.appendEvent(nil, kind, data)}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		r.store(key, data)
		r.history = append(r.history, e)
		for w := range r.watchers {
			w.send(e.frame)
		}
	}, nil
}

// encode gives the object the next version.
func (s *Server) encode(o Object) (*resource, []byte, error) {
	kind := o.GetObjectKind().GroupVersionKind()
	for _, r := range s.resources {
		if r.kind == kind {
			if r.imported != nil && o.GetLabels()[ImportLabel] != "" {
				r = r.imported
			}
			s.version++
			o.SetResourceVersion(strconv.Itoa(s.version))
			data, err := r.encode(o)
			return r, data, err
		}
	}
	return nil, nil, fmt.Errorf("the stub does not serve %v", kind)
}

func (r *resource) store(key string, data []byte) {
	if place, exists := r.places[key]; exists {
		r.objects[place] = data
		return
	}
	r.places[key] = len(r.objects)
	r.objects = append(r.objects, data)
}

// current is the version of the resource's last event. One that is only prepared does not count.
func (r *resource) current() int {
	if len(r.history) > 0 {
		return max(r.oldest, r.history[len(r.history)-1].version)
	}
	return max(r.oldest, 1)
}
