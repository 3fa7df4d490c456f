package stub

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
)

// message is one of Kubernetes' protobuf types.
type message interface{ Marshal() ([]byte, error) }

// Every object and list has its metadata in field 1, and a list its items in field 2.
const (
	metadataField = 1
	itemsField    = 2
)

func (r *resource) contentType() string {
	if r.custom {
		return runtime.ContentTypeJSON
	}
	return runtime.ContentTypeProtobuf
}

func (r *resource) encode(o Object) ([]byte, error) {
	if r.custom {
		return json.Marshal(o)
	}
	m, ok := o.(message)
	if !ok {
		return nil, fmt.Errorf("a %T has no protobuf form", o)
	}
	return m.Marshal()
}

func marshal(m message) []byte {
	data, _ := m.Marshal() // It fails only for a time that is out of range, and these have none.
	return data
}

func appendField(b []byte, number protowire.Number, data []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(b, number, protowire.BytesType), data)
}

// envelope is how an object travels: a magic number, and then its kind and its bytes.
func envelope(kind schema.GroupVersionKind, data []byte) []byte {
	unknown := &runtime.Unknown{TypeMeta: runtime.TypeMeta{APIVersion: kind.GroupVersion().String(), Kind: kind.Kind}, Raw: data}
	return append([]byte("k8s\x00"), marshal(unknown)...)
}

func (r *resource) encodeList(objects [][]byte, version int, next string) []byte {
	kind := r.kind.GroupVersion().WithKind(r.kind.Kind + "List")
	if r.custom {
		return fmt.Appendf(nil, `{"apiVersion":%q,"kind":%q,"metadata":{"resourceVersion":"%d","continue":%q},"items":[%s]}`,
			kind.GroupVersion(), kind.Kind, version, next, bytes.Join(objects, []byte(",")))
	}
	list := appendField(nil, metadataField, marshal(&metav1.ListMeta{ResourceVersion: strconv.Itoa(version), Continue: next}))
	for _, data := range objects {
		list = appendField(list, itemsField, data)
	}
	return envelope(kind, list)
}

func (r *resource) appendEvent(b []byte, what watch.EventType, data []byte) []byte {
	if r.custom {
		return fmt.Appendf(b, "{\"type\":%q,\"object\":%s}\n", what, data)
	}
	return appendFrame(b, what, envelope(r.kind, data))
}

func appendFrame(b []byte, what watch.EventType, object []byte) []byte {
	frame := marshal(&metav1.WatchEvent{Type: string(what), Object: runtime.RawExtension{Raw: object}})
	return append(binary.BigEndian.AppendUint32(b, uint32(len(frame))), frame...)
}

// endOfList is the bookmark that ends a streamed list.
func (r *resource) endOfList(version int) []byte {
	if r.custom {
		return r.appendEvent(nil, watch.Bookmark, fmt.Appendf(nil, `{"apiVersion":%q,"kind":%q,"metadata":{"resourceVersion":"%d","annotations":{%q:"true"}}}`,
			r.kind.GroupVersion(), r.kind.Kind, version, metav1.InitialEventsAnnotationKey))
	}
	meta := &metav1.ObjectMeta{ResourceVersion: strconv.Itoa(version), Annotations: map[string]string{metav1.InitialEventsAnnotationKey: "true"}}
	return r.appendEvent(nil, watch.Bookmark, appendField(nil, metadataField, marshal(meta)))
}

// expired is the event that tells a client to list again.
func (r *resource) expired() []byte {
	if r.custom {
		return r.appendEvent(nil, watch.Error, []byte(`{"apiVersion":"v1","kind":"Status","status":"Failure","reason":"Expired","code":410}`))
	}
	status := &metav1.Status{Status: metav1.StatusFailure, Reason: metav1.StatusReasonExpired, Code: http.StatusGone, Message: "too old resource version"}
	return appendFrame(nil, watch.Error, envelope(schema.FromAPIVersionAndKind("v1", "Status"), marshal(status)))
}
