package watch

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/yaml"

	"musterdns.io/muster/watch/convert"
	"musterdns.io/muster/watch/ingress"
	"musterdns.io/muster/zone"
)

// Between them, these objects change their outcome for each field that is read.
const fullMetadata = `
metadata:
  name: a
  namespace: b
  resourceVersion: "7"
  uid: unused
  labels: {app: unused, musterdns.io/shared: "true", kubernetes.io/service-name: c, endpointslice.kubernetes.io/managed-by: endpointslice-controller.k8s.io}
  annotations:
    note: unused
    k8s.io/initial-events-end: "true"
    service.alpha.kubernetes.io/tolerate-unready-endpoints: "true"
    endpoints.kubernetes.io/last-change-trigger-time: "2026-01-01T00:00:00Z"
  managedFields: [{manager: unused}]
`

var fullObjects = []struct{ kind, body string }{
	{"Service", `spec: {clusterIP: 10.96.0.1, selector: {a: b}, ports: [{name: dns, protocol: UDP, port: 53, targetPort: unused}], externalIPs: [192.0.2.1]}`},
	{"Service", "spec: {clusterIPs: [10.96.0.1, 'fd00::1']}\nstatus: {loadBalancer: {ingress: [{ip: 192.0.2.2}, {hostname: lb.example}]}}"},
	{"Service", "  deletionTimestamp: '2026-01-01T00:00:00Z'\nspec: {clusterIP: None, selector: {a: b}}"},
	{"Service", `spec: {type: ExternalName, externalName: example.com}`},
	{"EndpointSlice", `addressType: FQDN`},
	{"EndpointSlice", `
addressType: IPv4
ports: [{name: dns, protocol: UDP, port: 53, appProtocol: unused}, {name: all}]
endpoints:
- {addresses: [10.1.0.1, 10.1.0.2], hostname: h, zone: z, nodeName: unused}
- {addresses: [10.1.0.3], conditions: {ready: true, serving: false}, targetRef: {name: p, uid: unused}}
- {addresses: [10.1.0.4], conditions: {ready: false}}`},
	{"Endpoints", `subsets: [{addresses: [{ip: 10.1.0.1, targetRef: {name: p}}], notReadyAddresses: [{ip: 10.1.0.2, hostname: h}], ports: [{port: 80}]}]`},
	{"Pod", "spec: {nodeName: node, hostNetwork: true, containers: [{name: unused}]}\nstatus: {podIP: 10.1.0.1, message: unused}"},
	{"Pod", `status: {phase: Running, podIPs: [{ip: 10.1.0.1}, {ip: "fd00::1"}]}`},
	{"Pod", `status: {phase: Failed, podIP: 10.1.0.1}`},
	{"Ingress", "  creationTimestamp: '2026-01-01T00:00:00Z'\nspec: {ingressClassName: c, rules: [{host: a.test, http: {paths: [{path: unused}]}}], tls: [{secretName: unused}]}"},
	{"Ingress", "spec: {rules: [{host: a.test}]}"},
}

var everySetting = []Source{{}, {ExternalAddrs: true}, {PodHostnames: true}, {Topology: true}, {Nodes: true}}

func protobufOf(codecs runtime.NegotiatedSerializer) runtime.SerializerInfo {
	info, _ := runtime.SerializerInfoForMediaType(codecs.SupportedMediaTypes(), runtime.ContentTypeProtobuf)
	return info
}

var stockCodecs = serializer.NewCodecFactory(newScheme()).WithoutConversion()

// encodedObjects returns each of fullObjects as the API server sends it: alone, and in a list.
func encodedObjects(t testing.TB) (all [][]byte) {
	for _, o := range fullObjects {
		version := corev1.SchemeGroupVersion
		switch o.kind {
		case "EndpointSlice":
			version = discoveryv1.SchemeGroupVersion
		case "Ingress":
			version = networkingv1.SchemeGroupVersion
		}
		object, objectErr := newScheme().New(version.WithKind(o.kind))
		list, listErr := newScheme().New(version.WithKind(o.kind + "List"))
		if err := errors.Join(objectErr, listErr, yaml.UnmarshalStrict([]byte(fullMetadata+o.body), object), meta.SetList(list, []runtime.Object{object, object})); err != nil {
			t.Fatal(err)
		}
		if i, ok := object.(*networkingv1.Ingress); ok && i.Spec.IngressClassName == nil {
			i.Annotations[ingress.ClassAnnotation] = "old"
		}
		list.(metav1.ListInterface).SetContinue("more")
		for _, each := range []runtime.Object{object, list} {
			data, err := runtime.Encode(stockCodecs.EncoderForVersion(protobufOf(stockCodecs).Serializer, version), each)
			if err != nil {
				t.Fatal(err)
			}
			all = append(all, data)
		}
	}
	return all
}

// outcome is all that a feed makes of an object or a list.
func outcome(source Source, decoded runtime.Object) (facts []any) {
	if list, ok := decoded.(metav1.ListInterface); ok && meta.IsListType(decoded) {
		_ = meta.EachListItem(decoded, func(o runtime.Object) error { facts = append(facts, outcome(source, o)); return nil })
		return append(facts, list.GetContinue(), list.GetResourceVersion())
	}
	c := convert.Converter{Source: source}
	note := func(value any, held bool, err error) { facts = append(facts, value, held, fmt.Sprint(err)) }
	switch o := decoded.(type) {
	case *corev1.Service:
		note(c.Service(o))
	case *discoveryv1.EndpointSlice:
		note(c.Slice(o))
	case *convert.V1Endpoints:
		note(c.Endpoints(o))
	case *corev1.Pod:
		note(c.Pod(o))
	case *networkingv1.Ingress:
		note(ingress.FromIngress(o))
	default:
		return []any{decoded}
	}
	o := decoded.(metav1.Object)
	return append(facts, o.GetNamespace(), o.GetName(), o.GetResourceVersion(), triggerOf(o), o.GetAnnotations()[metav1.InitialEventsAnnotationKey])
}

// agree checks that pruning changes no outcome, and returns the errors of the two decoders.
func agree(t *testing.T, source Source, data []byte) (pruned runtime.Object, err error) {
	full, fullErr := runtime.Decode(protobufOf(stockCodecs).Serializer, data)
	pruned, err = runtime.Decode(protobufOf(newPruningCodecs(stockCodecs, source)).Serializer, data)
	if err = errors.Join(fullErr, err); err == nil && !reflect.DeepEqual(outcome(source, full), outcome(source, pruned)) {
		t.Errorf("with %+v, pruning changed the outcome of\n%v\nwhich became\n%v", source, full, pruned)
	}
	return pruned, err
}

func TestPruningKeepsWhatIsReadAndNoMore(t *testing.T) {
	for _, data := range encodedObjects(t) {
		for _, source := range everySetting {
			if pruned, err := agree(t, source, data); err != nil {
				t.Error(err)
			} else if text, _ := yaml.Marshal(pruned); bytes.Contains(text, []byte("unused")) {
				t.Errorf("an unused field was decoded:\n%s", text)
			}
		}
		if _, err := runtime.Decode(protobufOf(newPruningCodecs(stockCodecs, Source{})).Serializer, data[:len(data)/2]); err == nil {
			t.Error("half an object was decoded")
		}
	}
}

func FuzzPruning(f *testing.F) {
	for i, data := range encodedObjects(f) {
		f.Add(uint8(i), data)
	}
	f.Fuzz(func(t *testing.T, setting uint8, data []byte) {
		_, _ = agree(t, everySetting[int(setting)%len(everySetting)], data) // either may refuse it
		var event metav1.WatchEvent
		_, _, _ = eventSerializer{}.Decode(data, nil, &event)
	})
}

// An API server before 1.32 may send changes ahead of the bookmark that ends a streamed list.
func TestChangesWithinAStreamedListAreKept(t *testing.T) {
	p := newProxy(t, streaming(t))
	p.fail(func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path != servicesPath || !r.URL.Query().Has("watch") {
			return false
		}
		w.Header().Set("Content-Type", runtime.ContentTypeJSON)
		send := func(event watch.EventType, name, addr, annotations string) {
			fmt.Fprintf(w, `{"type": %q, "object": {"apiVersion": "v1", "kind": "Service", "spec": {"clusterIP": %q},
				"metadata": {"namespace": "early", "name": %q, "resourceVersion": "1", "annotations": {%s}}}}`, event, addr, name, annotations)
		}
		if r.URL.Query().Has("sendInitialEvents") {
			for _, name := range []string{"changed", "gone", "back"} {
				send(watch.Added, name, "10.96.7.1", "")
			}
			send(watch.Modified, "changed", "10.96.7.2", "")
			send(watch.Deleted, "gone", "10.96.7.1", "")
			send(watch.Deleted, "back", "10.96.7.1", "")
			send(watch.Added, "back", "10.96.7.3", "")
			send(watch.Bookmark, "", "", `"k8s.io/initial-events-end": "true"`)
		}
		w.(http.Flusher).Flush()
		<-r.Context().Done()
		return true
	})
	f := start(t, Source{Server: p.URL})
	f.Until("synced", f.zone.Synced)
	f.Check(`
		changed.early.svc.cluster.local A => NOERROR | A 10.96.7.2
		gone.early.svc.cluster.local A => NXDOMAIN
		back.early.svc.cluster.local A => NOERROR | A 10.96.7.3`)
}

func TestARelistHoldsNoSecondCopy(t *testing.T) {
	f := &Feed{zone: zone.New()}
	r := newResource(nil, f.converter.Service, serviceStore(f.zone))
	var all listing[*zone.Service]
	for _, addr := range []string{"10.96.0.1", "10.96.0.1", "10.96.0.2"} {
		s := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "b"}, Spec: corev1.ServiceSpec{ClusterIP: addr}}
		if err := r.gather(&all, s, watch.Added); err != nil {
			t.Fatal(err)
		}
		f.zone.SetService(all.values[0])
	}
	if all.values[1] != all.values[0] || all.values[2] == all.values[0] {
		t.Errorf("want the zone's copy of an unchanged Service, and only of that: %v", all.values)
	}
}

func BenchmarkDecode(b *testing.B) {
	slice := &discoveryv1.EndpointSlice{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "cart-x7k2p"}}
	for i := range 100 {
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{
			Addresses:  []string{fmt.Sprint("10.1.0.", i)},
			Conditions: discoveryv1.EndpointConditions{Ready: new(true), Serving: new(true), Terminating: new(false)},
			TargetRef:  &corev1.ObjectReference{Kind: "Pod", Namespace: "shop", Name: "cart-5d9c7b6f48-x7k2p", UID: "0f8fad5b-d9cb-469f-a165-70867728950e"},
			NodeName:   new("node-1.region-1.compute.internal"), Zone: new("region-1a"),
		})
	}
	data, err := runtime.Encode(stockCodecs.EncoderForVersion(protobufOf(stockCodecs).Serializer, discoveryv1.SchemeGroupVersion), slice)
	if err != nil {
		b.Fatal(err)
	}
	for name, codecs := range map[string]runtime.NegotiatedSerializer{"whole": stockCodecs, "pruned": newPruningCodecs(stockCodecs, Source{})} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for decoder := protobufOf(codecs).Serializer; b.Loop(); {
				if _, err := runtime.Decode(decoder, data); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
