package watch

import (
	"bytes"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"musterdns.io/muster/watch/convert"
	"musterdns.io/muster/watch/ingress"
)

// usedFields returns, for each kind that is numerous, the fields that this package
// reads. No other is decoded. The numbers are those of Kubernetes' generated.proto files.
func usedFields(source Source) map[string]*keep {
	when := func(wanted bool, k *keep) *keep {
		if wanted {
			return k
		}
		return nil
	}
	metadata := only(fields{
		1:  whole, // name
		3:  whole, // namespace
		6:  whole, // resourceVersion
		9:  whole, // deletionTimestamp
		11: entries(append(source.PodLabelKeys(), discoveryv1.LabelServiceName, discoveryv1.LabelManagedBy, convert.ImportLabel, convert.ClusterLabel, convert.SharedLabel)...),
		12: entries(metav1.InitialEventsAnnotationKey, corev1.EndpointsLastChangeTriggerTime, convert.TolerateUnreadyAnnotation, ingress.ClassAnnotation),
	})
	port := only(fields{1: whole, 2: whole, 3: whole}) // name, protocol and number
	serviceSpec := only(fields{
		1:  port,
		2:  whole,                             // selector
		3:  whole,                             // clusterIP
		4:  whole,                             // type
		5:  when(source.ExternalAddrs, whole), // externalIPs
		10: whole,                             // externalName
		18: whole,                             // clusterIPs
	})
	endpoint := only(fields{
		1: whole,                                             // addresses
		2: only(fields{1: whole}),                            // conditions.ready
		3: whole,                                             // hostname
		4: when(source.PodHostnames, only(fields{3: whole})), // targetRef.name
		7: when(source.Topology, whole),                      // zone
	})
	podSpec := only(fields{10: when(source.Nodes, whole), 11: whole}) // nodeName and hostNetwork
	podStatus := only(fields{1: whole, 6: whole, 12: whole})          // phase, podIP and podIPs
	// The age of an Ingress decides which are left out of the budget.
	datedMetadata := only(slices.Clone(metadata.fields))
	datedMetadata.fields[8] = whole                                  // creationTimestamp
	ingressSpec := only(fields{3: only(fields{1: whole}), 4: whole}) // rules.host and ingressClassName

	kinds := map[string]*keep{}
	for kind, object := range map[string]fields{
		"Service":       {1: metadata, 2: serviceSpec, 3: when(source.ExternalAddrs, whole)}, // 3 is status
		"EndpointSlice": {1: metadata, 2: endpoint, 3: port, 4: whole},                       // 4 is addressType
		"Endpoints":     {1: metadata, 2: whole},
		"Ingress":       {1: datedMetadata, 2: ingressSpec},
		"Pod":           {1: metadata, 2: podSpec, 3: podStatus},
	} {
		kinds[kind], kinds[kind+"List"] = only(object), only(fields{1: whole, 2: only(object)})
	}
	return kinds
}

// pruningCodecs decodes protobuf objects without their unused fields, which are most of their bytes.
type pruningCodecs struct {
	runtime.NegotiatedSerializer
	types []runtime.SerializerInfo
}

func newPruningCodecs(stock runtime.NegotiatedSerializer, source Source) pruningCodecs {
	c := pruningCodecs{NegotiatedSerializer: stock}
	for _, info := range stock.SupportedMediaTypes() {
		if info.MediaType == runtime.ContentTypeProtobuf {
			stream := *info.StreamSerializer
			stream.Serializer = eventSerializer{stream.Serializer}
			info.Serializer, info.StreamSerializer = objectSerializer{info.Serializer, usedFields(source)}, &stream
		}
		c.types = append(c.types, info)
	}
	return c
}

func (c pruningCodecs) SupportedMediaTypes() []runtime.SerializerInfo { return c.types }

type objectSerializer struct {
	runtime.Serializer
	kinds map[string]*keep
}

// magic stands before a runtime.Unknown, which holds the object's type and the object.
var magic = []byte("k8s\x00")

var pruneBuffers = sync.Pool{New: func() any { return new([]byte) }}

func (s objectSerializer) Decode(data []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	envelope, _ := bytes.CutPrefix(data, magic)
	// What is malformed has no kind here, and the stock decoder says what is wrong with it.
	typeMeta, _, _ := pair(envelope)
	_, kind, _ := pair(typeMeta)
	if kept := s.kinds[string(kind)]; kept != nil && len(envelope) < len(data) {
		buf := pruneBuffers.Get().(*[]byte)
		defer pruneBuffers.Put(buf) // the stock decoder copies what it keeps
		var err error
		if *buf, err = (fields{1: whole, 2: kept, 3: whole, 4: whole}).prune(append((*buf)[:0], magic...), envelope); err != nil {
			return nil, nil, err
		}
		data = *buf
	}
	return s.Serializer.Decode(data, defaults, into)
}

// eventSerializer gives a watch event the bytes of its object, where the stock one
// copies them. The watch decodes the object before it reads on.
type eventSerializer struct{ runtime.Serializer }

func (s eventSerializer) Decode(data []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	event, ok := into.(*metav1.WatchEvent)
	if !ok {
		return s.Serializer.Decode(data, defaults, into)
	}
	eventType, extension, err := pair(data)
	if err == nil {
		event.Type = string(eventType)
		event.Object.Raw, _, err = pair(extension)
	}
	return event, defaults, err
}
