package rewrite

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"net/netip"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/server/resolver"
)

// OptionRule changes one EDNS option of the queries to upstreams. No reply to a client has the option, so there is nothing to revert.
type OptionRule struct {
	Code   uint16
	Action Action
	// From says what the option holds: the Data, the value of the Label, the client's first Bits4 or Bits6, or a fact about the query.
	From         DataSource
	Data         string
	Label        config.MetadataLabel
	Bits4, Bits6 int
}

// Action is what an OptionRule does.
type Action uint8

// The actions.
const (
	Append Action = iota
	Replace
	Set
	Unset
)

// DataSource is where the data of an option comes from.
type DataSource uint8

// The sources.
const (
	FromData DataSource = iota
	FromLabel
	FromSubnet
	FromName
	FromType
	FromClientIP
	FromClientPort
	FromProtocol
	FromServerIP
	FromServerPort
)

// maxOptions bounds the bytes of all options of one query, which its cache entry holds too.
const maxOptions = 2048

var errLongOptions = fmt.Errorf("the EDNS options pass the limit of %d bytes after rewrite", maxOptions)

// apply reports whether the rule has applied to a question, whose name and type earlier rules may have changed.
func (r *OptionRule) apply(q *resolver.Question, name wire.Name, qtype uint16) (bool, error) {
	req := q.Request
	var ok bool
	req.Scratch, ok = r.appendData(req.Scratch[:0], q, name, qtype)
	if !ok {
		return false, nil
	}
	options := req.UpstreamOptions()
	switch present := options.Has(r.Code); {
	case r.Action == Unset:
		options.Remove(r.Code)
	case present && r.Action != Append:
		options.Replace(r.Code, req.Scratch)
	case r.Action == Replace || present && r.From != FromData: // as in CoreDNS, fixed data is appended to an option of the same code
		return false, nil
	default:
		options.Add(r.Code, req.Scratch)
	}
	if len(*options) > maxOptions {
		return false, errLongOptions
	}
	req.Note(func() string { return fmt.Sprintf("rewritten to the EDNS options %x", []byte(*options)) })
	return true, nil
}

// appendData returns false if the query has no value for the option.
func (r *OptionRule) appendData(dst []byte, q *resolver.Question, name wire.Name, qtype uint16) ([]byte, bool) {
	req := q.Request
	switch r.From {
	case FromLabel:
		dst, _ = q.AppendMetadata(dst, r.Label)
		return dst, len(dst) > 0
	case FromSubnet:
		return r.appendSubnet(dst, req.Client), true
	case FromName:
		if string(name) == string(req.Name()) {
			return wire.AppendText(dst, req.Spelled()), true
		}
		return wire.AppendText(dst, name), true
	case FromType:
		return binary.BigEndian.AppendUint16(dst, qtype), true
	case FromClientIP:
		return appendAddr(dst, req.Client), true
	case FromClientPort:
		return binary.BigEndian.AppendUint16(dst, req.Remote.Port()), true
	case FromProtocol:
		return append(dst, req.Protocol()...), true
	case FromServerIP:
		server := cmp.Or(req.Server().Addr, netip.IPv6Unspecified())
		return appendAddr(dst, server), server.Is4() == req.Client.Is4()
	case FromServerPort:
		return binary.BigEndian.AppendUint16(dst, req.Server().Port), true
	}
	return append(dst, r.Data...), true
}

func appendAddr(dst []byte, addr netip.Addr) []byte {
	raw := addr.As16()
	return append(dst, raw[16-addr.BitLen()/8:]...)
}

// appendSubnet appends the data of a client subnet option (RFC 7871 section 6).
func (r *OptionRule) appendSubnet(dst []byte, client netip.Addr) []byte {
	family, bits := byte(1), r.Bits4
	if client.Is6() {
		family, bits = 2, r.Bits6
	}
	dst = append(dst, 0, family, byte(bits), 0)
	end := len(dst) + (bits+7)/8
	return appendAddr(dst, netip.PrefixFrom(client, bits).Masked().Addr())[:end]
}
