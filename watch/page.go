package watch

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"reflect"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
)

const (
	pageTimeout = time.Minute
	// maxListItem is client-go's limit on a watch event.
	maxListItem = 16 << 20
)

// protoObject is one of Kubernetes' built-in types.
type protoObject interface {
	runtime.Object
	Unmarshal([]byte) error
}

// page visits the objects of one page of a list. Each may have more than a megabyte, and a page has
// hundreds, so those of a built-in type are decoded one by one as they arrive.
func (r *resource[O, V]) page(ctx context.Context, request *rest.Request, visit func(runtime.Object) error) (metav1.ListInterface, error) {
	if !reflect.TypeFor[O]().Implements(reflect.TypeFor[protoObject]()) {
		page, pageMeta, err := r.get(ctx, request, pageTimeout)
		if err != nil {
			return nil, err
		}
		return pageMeta, meta.EachListItem(page, visit)
	}
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	defer func(start time.Time) {
		requestTime.Observe(ctx, "GET", *request.URL(), time.Since(start)) // client-go times no stream
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			r.closeConnections()
		}
	}(time.Now())
	body, err := request.Stream(ctx)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	in := &pageReader{in: bufio.NewReader(body)}
	if start, _ := in.in.Peek(len(magic)); !bytes.Equal(start, magic) {
		return in.whole(visit)
	}
	return in.each(usedFields(r.source), func(item []byte) error {
		object := reflect.New(reflect.TypeFor[O]().Elem()).Interface().(protoObject)
		if err := object.Unmarshal(item); err != nil {
			return err
		}
		return visit(object)
	})
}

// pageReader reads the fields of a protobuf message from a stream.
type pageReader struct {
	in   *bufio.Reader
	read uint64 // how many bytes
	buf  []byte
}

func (p *pageReader) ReadByte() (byte, error) {
	p.read++
	return p.in.ReadByte()
}

// header reads a field's number and size. All fields of a list and of its envelope have one.
func (p *pageReader) header() (protowire.Number, uint64, error) {
	tag, err := binary.ReadUvarint(p)
	if err != nil {
		return 0, 0, err
	}
	number, kind := protowire.DecodeTag(tag)
	if kind != protowire.BytesType {
		return 0, 0, errMalformed
	}
	size, err := binary.ReadUvarint(p)
	return number, size, err
}

// value reads what follows a header. It lasts until the next call.
func (p *pageReader) value(size uint64) ([]byte, error) {
	if size > maxListItem {
		return nil, errors.New("the API server sent an object of more than 16 MiB")
	}
	p.read, p.buf = p.read+size, slices.Grow(p.buf[:0], int(size))[:size]
	_, err := io.ReadFull(p.in, p.buf)
	return p.buf, err
}

// each visits the items of a list in a runtime.Unknown, without their unused fields.
func (p *pageReader) each(kinds map[string]*keep, visit func(item []byte) error) (metav1.ListInterface, error) {
	_, _ = p.in.Discard(len(magic)) // it has been seen
	var kept *keep
	for {
		number, size, err := p.header()
		if err != nil {
			return nil, err
		}
		if number == 2 {
			return p.items(size, kept, visit)
		}
		value, err := p.value(size)
		if err != nil {
			return nil, err
		}
		if _, kind, _ := pair(value); number == 1 { // without a kind, nothing is pruned
			kept = kinds[strings.TrimSuffix(string(kind), "List")]
		}
	}
}

func (p *pageReader) items(size uint64, kept *keep, visit func(item []byte) error) (metav1.ListInterface, error) {
	listMeta := new(metav1.ListMeta)
	var pruned []byte
	for p.read = 0; p.read < size; {
		number, size, err := p.header()
		if err != nil {
			return nil, err
		}
		value, err := p.value(size)
		switch {
		case err != nil:
		case number == 1:
			err = listMeta.Unmarshal(value)
		case number == 2 && kept == nil:
			err = visit(value)
		case number == 2:
			if pruned, err = kept.fields.prune(pruned[:0], value); err == nil {
				err = visit(pruned)
			}
		}
		if err != nil {
			return nil, err
		}
	}
	_, err := io.Copy(io.Discard, p.in) // so that the connection can be used again
	return listMeta, err
}

// whole decodes a page from a server that does not speak protobuf.
func (p *pageReader) whole(visit func(runtime.Object) error) (metav1.ListInterface, error) {
	data, err := io.ReadAll(p.in)
	if err != nil {
		return nil, err
	}
	page, err := runtime.Decode(serializer.NewCodecFactory(newScheme()).UniversalDeserializer(), data)
	if err != nil {
		return nil, err
	}
	pageMeta, err := meta.ListAccessor(page)
	if err != nil {
		return nil, err
	}
	return pageMeta, meta.EachListItem(page, visit)
}
