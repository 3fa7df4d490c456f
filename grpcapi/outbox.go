package grpcapi

import (
	"context"
	"runtime"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// outbox counts the messages of one call that wait for the client to read. gRPC bounds those only
// for each stream, and keeps them after their calls have ended. It hands a buffer back to its pool
// once it is written, so an outbox is that pool.
type outbox struct {
	conn   *connection
	unsent int // under conn.mu
}

func newOutbox(ctx context.Context) *outbox {
	o := &outbox{conn: connectionOf(ctx)}
	// gRPC drops a message that crosses its call's cancellation, and never hands the buffer back.
	// Those would add up, until a busy connection was refused every call.
	runtime.SetFinalizer(o, func(o *outbox) { o.conn.release(o, o.unsent) })
	return o
}

// leastBuffer is the smallest buffer that gRPC hands back.
const leastBuffer = 1<<10 + 1

// sharedMessage is encoded already, in a buffer of at least leastBuffer that nobody may write to or reuse.
type sharedMessage struct{ data *[]byte }

// encode returns a message as [encodedCodec] takes it, and whether an earlier one is still unsent.
// An error is the status that ends the call.
func (o *outbox) encode(message any) (_ mem.Buffer, behind bool, err error) {
	if shared, ok := message.(sharedMessage); ok {
		if behind, err = o.conn.hold(o, cap(*shared.data)); err != nil {
			return nil, false, err
		}
		return mem.NewBuffer(shared.data, o), behind, nil
	}
	m := message.(proto.Message)
	size := max(proto.Size(m), leastBuffer)
	if behind, err = o.conn.hold(o, size); err != nil {
		return nil, false, err
	}
	buf := o.Get(size)
	data, err := proto.MarshalOptions{UseCachedSize: true}.MarshalAppend((*buf)[:0], m)
	if err != nil {
		o.Put(buf)
		return nil, false, status.Errorf(codes.Internal, "encoding a message: %v", err)
	}
	*buf = data
	return mem.NewBuffer(buf, o), behind, nil
}

func (*outbox) Get(size int) *[]byte { return new(make([]byte, size)) }

func (o *outbox) Put(buf *[]byte) { o.conn.release(o, cap(*buf)) }

// encodedCodec is protobuf's codec, for messages that an outbox has encoded already.
type encodedCodec struct{ encoding.CodecV2 }

func (encodedCodec) Marshal(v any) (mem.BufferSlice, error) {
	return mem.BufferSlice{v.(mem.Buffer)}, nil
}
