package dnstap

import (
	"encoding/binary"
	"net/netip"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

// Events are encoded on the path of a query, which must not allocate. dnstap's generated types would allocate for each
// event, so this file appends the fields by hand, from the numbers in dnstap.proto. The tests read them with that library.

// kind is a Message.Type.
type kind uint8

const (
	clientQuery       kind = 5
	clientResponse    kind = 6
	forwarderQuery    kind = 7
	forwarderResponse kind = 8
)

// The fields of Dnstap.
const (
	fieldIdentity protowire.Number = 1
	fieldVersion  protowire.Number = 2
	fieldExtra    protowire.Number = 3
	fieldMessage  protowire.Number = 14
	fieldType     protowire.Number = 15
)

// The fields of Message. A port's number is two above its address's, and nanoseconds are one above their seconds.
const (
	fieldKind            protowire.Number = 1
	fieldFamily          protowire.Number = 2
	fieldProtocol        protowire.Number = 3
	fieldQueryAddress    protowire.Number = 4
	fieldResponseAddress protowire.Number = 5
	fieldQueryTime       protowire.Number = 8
	fieldQueryMessage    protowire.Number = 10
	fieldResponseTime    protowire.Number = 12
	fieldResponseMessage protowire.Number = 14
)

// event is one message that was received or sent.
type event struct {
	kind kind
	tcp  bool
	// As in CoreDNS, a client's event has no responder.
	initiator, responder netip.AddrPort
	// answered is zero for a query.
	asked, answered time.Time
	msg             []byte
}

// appendHead appends the fields that all of a directive's events share.
func appendHead(b []byte, identity, version string) []byte {
	const message = 1
	return appendNumber(appendBytes(appendBytes(b, fieldIdentity, []byte(identity)), fieldVersion, []byte(version)), fieldType, message)
}

// appendFrame appends an event as a data frame of Frame Streams. An empty extra is left out.
func (e *event) appendFrame(b, head, extra []byte, full bool) []byte {
	var room [96]byte
	fields := e.appendFields(room[:0])
	size, msgField := len(fields), fieldQueryMessage
	if !e.answered.IsZero() {
		msgField = fieldResponseMessage
	}
	if full {
		size += protowire.SizeTag(msgField) + protowire.SizeBytes(len(e.msg))
	}

	start := len(b)
	b = append(append(b, 0, 0, 0, 0), head...)
	if len(extra) > 0 {
		b = appendBytes(b, fieldExtra, extra)
	}
	b = append(protowire.AppendVarint(protowire.AppendTag(b, fieldMessage, protowire.BytesType), uint64(size)), fields...)
	if full {
		b = appendBytes(b, msgField, e.msg)
	}
	binary.BigEndian.PutUint32(b[start:], uint32(len(b)-start-4))
	return b
}

// appendFields appends all of a Message but the DNS message.
func (e *event) appendFields(b []byte) []byte {
	const inet, inet6, udp, tcp = 1, 2, 1, 2
	family, protocol := uint64(inet6), uint64(udp)
	if e.initiator.Addr().Unmap().Is4() {
		family = inet
	}
	if e.tcp {
		protocol = tcp
	}
	b = appendNumber(appendNumber(appendNumber(b, fieldKind, uint64(e.kind)), fieldFamily, family), fieldProtocol, protocol)
	b = appendEndpoint(appendEndpoint(b, fieldQueryAddress, e.initiator), fieldResponseAddress, e.responder)
	return appendTime(appendTime(b, fieldQueryTime, e.asked), fieldResponseTime, e.answered)
}

func appendEndpoint(b []byte, field protowire.Number, at netip.AddrPort) []byte {
	if !at.IsValid() {
		return b
	}
	addr := at.Addr().As16()
	return appendNumber(appendBytes(b, field, addr[16-at.Addr().Unmap().BitLen()/8:]), field+2, uint64(at.Port()))
}

func appendTime(b []byte, field protowire.Number, t time.Time) []byte {
	if t.IsZero() {
		return b
	}
	b = protowire.AppendTag(appendNumber(b, field, uint64(t.Unix())), field+1, protowire.Fixed32Type)
	return protowire.AppendFixed32(b, uint32(t.Nanosecond()))
}

func appendNumber(b []byte, field protowire.Number, n uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(b, field, protowire.VarintType), n)
}

func appendBytes(b []byte, field protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(b, field, protowire.BytesType), value)
}
