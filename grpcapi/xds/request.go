package xds

import (
	"errors"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
)

// request is what we use of an envoy.service.discovery.v3.DiscoveryRequest. Its version is of no
// use: a new stream is sent everything, since versions differ between replicas.
type request struct {
	typeURL, nonce string
	names          []string
	// rejected marks a NACK, and complaint is the client's reason.
	rejected  bool
	complaint string
}

var errNotUTF8 = errors.New("a string is not UTF-8")

func parseRequest(data []byte) (r request, err error) {
	err = eachField(data, func(number protowire.Number, value []byte) (err error) {
		switch number {
		case 3: // resource_names
			var name string
			name, err = text(value)
			r.names = append(r.names, name)
		case 4: // type_url
			r.typeURL, err = text(value)
		case 5: // response_nonce
			r.nonce, err = text(value)
		case 6: // error_detail
			r.rejected = true
			err = eachField(value, func(number protowire.Number, value []byte) (err error) {
				if number == 2 { // message
					r.complaint, err = text(value)
				}
				return err
			})
		}
		return err
	})
	return r, err
}

// eachField visits a message's strings and messages, and steps over its other fields.
func eachField(data []byte, visit func(protowire.Number, []byte) error) error {
	for len(data) > 0 {
		number, wireType, n := protowire.ConsumeTag(data)
		if n < 0 {
			return protowire.ParseError(n)
		}
		data = data[n:]
		if n = protowire.ConsumeFieldValue(number, wireType, data); n < 0 {
			return protowire.ParseError(n)
		}
		if wireType == protowire.BytesType {
			value, _ := protowire.ConsumeBytes(data)
			if err := visit(number, value); err != nil {
				return err
			}
		}
		data = data[n:]
	}
	return nil
}

// text checks a string, because a client would refuse a whole response that echoed a bad one.
func text(value []byte) (string, error) {
	if !utf8.Valid(value) {
		return "", errNotUTF8
	}
	return string(value), nil
}
