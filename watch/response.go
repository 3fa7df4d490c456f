package watch

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// maxObject is client-go's limit on a watch event.
const maxObject = 16 << 20

var (
	errTooLarge = errors.New("the API server sent an object of more than 16 MiB")
	errEncoding = errors.New("the API server sent neither protobuf nor JSON")
)

// magic stands before a runtime.Unknown, which holds the type of an object or a list, and then that.
var magic = []byte("k8s\x00")

// encoded is one object of a response. Its bytes last until the next is read.
type encoded struct {
	data   []byte
	isJSON bool
}

// response reads a list or a watch one object at a time, so its memory does not depend on how many there are.
type response struct {
	fieldReader
	kind string // of the objects
	in   *bufio.Reader
	buf  []byte
	read uint64 // how many bytes of protobuf

	// json is set for custom resources, and for a server that does not speak protobuf. It reads through limited.
	json    *json.Decoder
	limited io.LimitedReader
}

func newResponse(body io.Reader, kind string) *response {
	return &response{kind: kind, in: bufio.NewReaderSize(body, 16<<10)}
}

// detect tells the encodings apart by the first byte, since client-go's stream does not give the header.
func (r *response) detect() error {
	if r.json != nil || r.read > 0 {
		return nil
	}
	first, err := r.in.Peek(1)
	if bytes.ContainsAny(first, "{ \t\r\n") {
		r.limited.R = r.in
		r.json = json.NewDecoder(&r.limited)
	}
	return err
}

func checkKind[T string | []byte](got T, want string) error {
	if string(got) != want {
		return fmt.Errorf("the API server sent a %.64q in place of a %s", string(got), want)
	}
	return nil
}

// event returns a watch's next event. One of the type ERROR is returned as that error, and the end as [io.EOF].
func (r *response) event() (watch.EventType, encoded, error) {
	if err := r.detect(); err != nil {
		return "", encoded{}, err
	}
	next := r.protobufEvent
	if r.json != nil {
		next = r.jsonEvent
	}
	eventType, kind, data, err := next()
	if err != nil {
		return "", encoded{}, err
	}
	for _, known := range [...]watch.EventType{watch.Added, watch.Modified, watch.Deleted, watch.Bookmark} {
		if string(eventType) == string(known) {
			return known, encoded{data, r.json != nil}, checkKind(kind, r.kind)
		}
	}
	if string(eventType) != string(watch.Error) {
		return "", encoded{}, fmt.Errorf("the API server sent an event of the type %.64q", eventType)
	}
	var status metav1.Status
	if r.json != nil {
		err = json.Unmarshal(data, &status)
	} else {
		err = status.Unmarshal(data)
	}
	return "", encoded{}, cmp.Or(err, apierrors.FromObject(&status))
}

func (r *response) protobufEvent() (eventType, kind, object []byte, err error) {
	size, err := r.value(4)
	if err != nil || size[0] >= ' ' { // no size but text, such as a proxy's page
		return nil, nil, nil, cmp.Or(err, errEncoding)
	}
	frame, err := r.value(uint64(binary.BigEndian.Uint32(size)))
	if errors.Is(err, io.EOF) {
		return nil, nil, nil, io.ErrUnexpectedEOF
	} else if err != nil {
		return nil, nil, nil, err
	}
	eventType, extension := r.pair(frame)
	raw, _ := r.pair(extension)
	typeMeta, object := r.pair(bytes.TrimPrefix(raw, magic))
	_, kind = r.pair(typeMeta)
	return eventType, kind, object, r.err
}

func (r *response) jsonEvent() (eventType, kind, object []byte, err error) {
	event := struct {
		Type   string          `json:"type"`
		Object json.RawMessage `json:"object"`
	}{Object: r.buf[:0]}
	var typeMeta metav1.TypeMeta
	if err = r.decodeJSON(&event); err == nil {
		r.buf = event.Object
		err = json.Unmarshal(event.Object, &typeMeta)
	}
	return []byte(event.Type), []byte(typeMeta.Kind), event.Object, err
}

// list visits the items of a list. They count only if it returns no error.
func (r *response) list(visit func(encoded) error) (listMeta metav1.ListMeta, err error) {
	switch err = r.detect(); {
	case err != nil:
	case r.json != nil:
		err = r.jsonList(&listMeta, visit)
	default:
		err = r.protobufList(&listMeta, visit)
	}
	if errors.Is(err, io.EOF) {
		return listMeta, errListCut
	} else if err == nil {
		_, err = io.Copy(io.Discard, r.in) // so that the connection can be used again
	}
	return listMeta, err
}

func (r *response) protobufList(listMeta *metav1.ListMeta, visit func(encoded) error) error {
	if start, err := r.value(uint64(len(magic))); err != nil || !bytes.Equal(start, magic) {
		return cmp.Or(err, errEncoding)
	}
	number, typeMeta, err := r.field()
	if err != nil || number != 1 {
		return cmp.Or(err, errMalformed)
	}
	_, kind := r.pair(typeMeta)
	if err := checkKind(kind, r.kind+"List"); err != nil {
		return err
	}
	number, size, err := r.header()
	if err != nil || number != 2 {
		return cmp.Or(err, errMalformed)
	}
	for r.read = 0; r.read < size; {
		number, value, err := r.field()
		switch {
		case err != nil:
		case number == 1:
			err = listMeta.Unmarshal(value)
		case number == 2:
			err = visit(encoded{data: value})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *response) jsonList(listMeta *metav1.ListMeta, visit func(encoded) error) error {
	var kind string
	var raw json.RawMessage
	_, err := r.token()
	for err == nil && r.json.More() {
		var key json.Token
		switch key, err = r.token(); {
		case err != nil:
		case key == "kind":
			err = r.decodeJSON(&kind)
		case key == "metadata":
			err = r.decodeJSON(listMeta)
		case key == "items":
			err = r.jsonItems(visit)
		default:
			err = r.decodeJSON(&raw)
		}
	}
	if err == nil {
		_, err = r.token()
	}
	return cmp.Or(err, checkKind(kind, r.kind+"List"))
}

func (r *response) jsonItems(visit func(encoded) error) error {
	if start, err := r.token(); err != nil || start == nil {
		return err
	} else if start != json.Delim('[') {
		return errors.New("the API server sent a list whose items are no array")
	}
	var item json.RawMessage
	for r.json.More() {
		if err := r.decodeJSON(&item); err != nil {
			return err
		}
		if err := visit(encoded{item, true}); err != nil {
			return err
		}
	}
	_, err := r.token()
	return err
}

func (r *response) token() (json.Token, error) {
	r.limited.N = maxObject
	return r.json.Token()
}

func (r *response) decodeJSON(into any) error {
	r.limited.N = maxObject
	err := r.json.Decode(into)
	if r.limited.N == 0 {
		return errTooLarge
	}
	return err
}

// ReadByte is for [binary.ReadUvarint].
func (r *response) ReadByte() (byte, error) {
	r.read++
	return r.in.ReadByte()
}

// header reads a field's number and size. All fields of a list and of its envelope have one.
func (r *response) header() (protowire.Number, uint64, error) {
	tag, err := binary.ReadUvarint(r)
	if err != nil {
		return 0, 0, err
	}
	number, kind := protowire.DecodeTag(tag)
	if kind != protowire.BytesType {
		return 0, 0, errMalformed
	}
	size, err := binary.ReadUvarint(r)
	return number, size, err
}

// value reads so many bytes. They last until the next call.
func (r *response) value(size uint64) ([]byte, error) {
	if size > maxObject {
		return nil, errTooLarge
	}
	r.read, r.buf = r.read+size, slices.Grow(r.buf[:0], int(size))[:size]
	_, err := io.ReadFull(r.in, r.buf)
	return r.buf, err
}

func (r *response) field() (protowire.Number, []byte, error) {
	number, size, err := r.header()
	if err != nil {
		return 0, nil, err
	}
	value, err := r.value(size)
	return number, value, err
}
