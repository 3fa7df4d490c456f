package watch

import (
	"errors"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// keep says what to keep of a protobuf field. The zero value keeps all of it.
type keep struct {
	// fields are those to keep of a message, by their numbers.
	fields fields
	// keys are those to keep of a map.
	keys []string
}

type fields []*keep

var whole = new(keep)

func only(f fields) *keep          { return &keep{fields: f} }
func entries(keys ...string) *keep { return &keep{keys: keys} }

var errMalformed = errors.New("the API server sent malformed protobuf")

// wireField is one field of a message.
type wireField struct {
	number protowire.Number
	// raw is the whole field. It ends with value, which is nil unless the field has a length.
	raw, value []byte
}

func firstField(msg []byte) (wireField, error) {
	number, kind, tagLen := protowire.ConsumeTag(msg)
	if tagLen < 0 {
		return wireField{}, errMalformed
	}
	f, size := wireField{number: number}, 0
	if kind == protowire.BytesType {
		f.value, size = protowire.ConsumeBytes(msg[tagLen:])
	} else {
		size = protowire.ConsumeFieldValue(number, kind, msg[tagLen:])
	}
	if size < 0 {
		return wireField{}, errMalformed
	}
	f.raw = msg[:tagLen+size]
	return f, nil
}

// pair returns fields 1 and 2 of a message in which both have a length.
func pair(msg []byte) (first, second []byte, err error) {
	for len(msg) > 0 {
		f, err := firstField(msg)
		switch {
		case err != nil || f.number <= 2 && f.value == nil:
			return nil, nil, errMalformed
		case f.number == 1:
			first = f.value
		case f.number == 2:
			second = f.value
		}
		msg = msg[len(f.raw):]
	}
	return first, second, nil
}

// prune appends the message without the fields that are not kept.
func (kept fields) prune(dst, msg []byte) ([]byte, error) {
	for len(msg) > 0 {
		f, err := firstField(msg)
		if err == nil && int(f.number) < len(kept) && kept[f.number] != nil {
			dst, err = kept[f.number].prune(dst, f)
		}
		if err != nil {
			return nil, err
		}
		msg = msg[len(f.raw):]
	}
	return dst, nil
}

func (k *keep) prune(dst []byte, f wireField) ([]byte, error) {
	switch {
	case k.fields == nil && k.keys == nil:
		return append(dst, f.raw...), nil
	case f.value == nil:
		return nil, errMalformed
	case k.keys != nil:
		key, _, err := pair(f.value)
		if slices.ContainsFunc(k.keys, func(kept string) bool { return kept == string(key) }) {
			dst = append(dst, f.raw...)
		}
		return dst, err
	}
	dst = protowire.AppendTag(dst, f.number, protowire.BytesType)
	start := len(dst)
	dst, err := k.fields.prune(dst, f.value)
	if err != nil {
		return nil, err
	}
	var length [10]byte
	return slices.Insert(dst, start, protowire.AppendVarint(length[:0], uint64(len(dst)-start))...), nil
}
