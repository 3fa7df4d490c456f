package watch

import (
	"encoding/binary"
	"errors"
	"iter"

	"google.golang.org/protobuf/encoding/protowire"
)

var errMalformed = errors.New("the API server sent malformed protobuf")

// varint is added to the number of a field that is one. So a field of another type than expected is passed over like an unknown one.
const varint = 1 << 32

// fieldReader reads protobuf messages, and remembers whether any was malformed.
type fieldReader struct{ err error }

// fields yields the number and the bytes of each field that has a length or is a varint.
func (r *fieldReader) fields(msg []byte) iter.Seq2[uint64, []byte] {
	return func(yield func(uint64, []byte) bool) {
		for len(msg) > 0 {
			var number uint64
			var value []byte
			if number, value, msg = r.cutField(msg); !yield(number, value) {
				return
			}
		}
	}
}

// cutField takes the first field off a message. Its number is zero if it is of no use.
func (r *fieldReader) cutField(msg []byte) (number uint64, value, rest []byte) {
	// Nearly all fields have a tag of one byte, and then a length or a value of one byte.
	if len(msg) >= 2 && msg[0]|msg[1] < 0x80 {
		switch end := 2 + int(msg[1]); protowire.Type(msg[0] & 7) {
		case protowire.VarintType:
			return uint64(msg[0]>>3) + varint, msg[1:2], msg[2:]
		case protowire.BytesType:
			if end <= len(msg) {
				return uint64(msg[0] >> 3), msg[2:end], msg[end:]
			}
		}
	}
	n, kind, size := protowire.ConsumeField(msg)
	if size < 0 {
		r.err = errMalformed
		return 0, nil, nil
	}
	_, tagSize := binary.Uvarint(msg)
	switch value, rest = msg[tagSize:size], msg[size:]; kind {
	case protowire.VarintType:
		return uint64(n) + varint, value, rest
	case protowire.BytesType:
		value, _ = protowire.ConsumeBytes(value)
		return uint64(n), value, rest
	}
	return 0, nil, rest
}

// pair returns fields 1 and 2 of a message.
func (r *fieldReader) pair(msg []byte) (first, second []byte) {
	for number, value := range r.fields(msg) {
		switch number {
		case 1:
			first = value
		case 2:
			second = value
		}
	}
	return first, second
}

func toInt32(value []byte) int32 {
	n, _ := binary.Uvarint(value)
	return int32(n)
}

func toBool(value []byte) bool {
	n, _ := binary.Uvarint(value)
	return n != 0
}
