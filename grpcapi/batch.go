package grpcapi

import (
	"strings"

	"google.golang.org/protobuf/proto"

	"musterdns.io/muster/grpcapi/musterv1"
	"musterdns.io/muster/zone"
)

const (
	// fullBatch is the size at which a message is sent. One endpoint, or one name, may come on top.
	fullBatch = 32 << 10
	// framing is the most that a field's tag and length take.
	framing = 4
)

var kinds = [...]musterv1.Kind{
	zone.KindMissing: musterv1.Kind_KIND_MISSING, zone.KindClusterIP: musterv1.Kind_KIND_CLUSTER_IP,
	zone.KindHeadless: musterv1.Kind_KIND_HEADLESS, zone.KindAlias: musterv1.Kind_KIND_ALIAS,
}

// batch packs updates into messages, and splits a large one. It holds one message at most.
type batch struct {
	send    func(*musterv1.WatchResponse) error
	updates []*musterv1.Update
	size    int
	err     error // after which nothing is sent
}

// add begins an update.
func (b *batch) add(u *musterv1.Update) {
	if b.size >= fullBatch {
		b.flush()
	}
	b.updates, b.size = append(b.updates, u), b.size+framing+proto.Size(u)
}

// put adds an endpoint to the latest update.
func (b *batch) put(e *zone.Endpoint) {
	m := &musterv1.Endpoint{Address: e.Addr.String(), Hostname: e.Hostname, Zone: validText(e.Zone), Ports: make([]*musterv1.Port, len(e.Ports))}
	for i, p := range e.Ports {
		m.Ports[i] = &musterv1.Port{Name: validText(p.Name), Protocol: validText(p.Protocol), Number: uint32(p.Number)}
	}
	u := b.roomFor(m)
	u.Endpoints = append(u.Endpoints, m)
}

// remove adds to the latest update that an endpoint is gone.
func (b *batch) remove(id zone.EndpointID) {
	m := &musterv1.Endpoint{Address: id.Addr.String(), Hostname: id.Hostname}
	u := b.roomFor(m)
	u.Removed = append(u.Removed, m)
}

// roomFor returns the latest update, or if the message is full its sequel in the next.
func (b *batch) roomFor(e *musterv1.Endpoint) *musterv1.Update {
	u := b.updates[len(b.updates)-1]
	if b.size >= fullBatch {
		u.More = true
		u = &musterv1.Update{Name: u.Name, Revision: u.Revision, Kind: u.Kind, TtlSeconds: u.TtlSeconds}
		b.add(u)
	}
	b.size += framing + proto.Size(e)
	return u
}

func (b *batch) flush() {
	if len(b.updates) > 0 && b.err == nil {
		b.err = b.send(&musterv1.WatchResponse{Updates: b.updates})
	}
	b.updates, b.size = nil, 0
}

// validText keeps one odd object from failing a whole message, since protobuf's strings must be UTF-8.
func validText(text string) string { return strings.ToValidUTF8(text, "\ufffd") }
