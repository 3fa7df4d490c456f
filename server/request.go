package server

import (
	"context"
	"net/netip"
	"time"

	"musterdns.io/muster/internal/forward"
	"musterdns.io/muster/internal/policy"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/zone"
)

// request is one query on its way to a reply. A copy of it can leave the receive loop.
type request struct {
	wire.Query
	client netip.AddrPort
	tcp    bool
	size   int       // of the message
	rcode  int       // what parsing made of it
	start  time.Time // when it was received
	now    time.Time

	// fetched holds what upstreams have said for this request so far. Not all
	// of it may be cached, so the next run could not find it again otherwise.
	fetched []*fetch
	// pending is what the last of them is still waiting for, or a wait for the Pod watch.
	pending awaited
	// who is the client as the zone knows it. Each run identifies it anew.
	who zone.Client

	// The rest is the outcome of the latest run.
	block    *block      // nil if none took the query
	policies *policy.Set // nil if there are none
	by       writer
	err      error // why an upstream gave no answer
	run      ruleRun
}

// awaited is a place in some queue. Its wait must be called once, and gives it up.
type awaited interface {
	wait(ctx context.Context)
}

// fetch is one question to an upstream, and after the wait its result.
type fetch struct {
	group   *forward.Group
	name    string
	qtype   uint16
	pending *forward.Pending
	result  forward.Result
}

func (f *fetch) wait(ctx context.Context) { f.result = f.pending.Wait(ctx) }

// read starts a request from a message, and reports whether it gets a reply.
func (req *request) read(msg []byte, client netip.AddrPort, tcp bool, now time.Time) bool {
	req.client = netip.AddrPortFrom(client.Addr().Unmap().WithZone(""), client.Port())
	req.tcp, req.size, req.start, req.now, req.fetched, req.pending = tcp, len(msg), now, now, nil, nil
	req.Client, req.who.Waited = req.client.Addr(), false
	var reply bool
	req.rcode, reply = req.Parse(msg)
	return reply
}

// beginRun forgets the outcome of the run before.
func (req *request) beginRun() {
	req.block, req.policies, req.by, req.err = nil, nil, byCore, nil
	req.run.asides, req.run.counted = 0, 0
	waited, notes := req.who.Waited, req.who.Notes
	req.who = zone.Client{}
	req.who.Addr, req.who.Waited, req.who.Notes = req.client.Addr(), waited, notes
}

// limit returns the size of the largest reply that the client can take.
func (req *request) limit() int {
	if req.tcp {
		return wire.MaxMessage
	}
	return req.UDPLimit()
}

// lookup asks a group of upstreams. If it returns false, the request has to wait.
func (req *request) lookup(group *forward.Group, name []byte, qtype uint16) (forward.Result, bool) {
	for _, f := range req.fetched {
		if f.group == group && f.qtype == qtype && f.name == string(name) {
			return f.result, true
		}
	}
	var question forward.Question
	question.Name, question.Type, question.Class, question.Spelled = name, qtype, req.Class, req.Spelled()
	question.DO, question.CD, question.AD, question.EDNS, question.Options = req.DO, req.CD, req.AD, req.EDNS, req.Options
	question.TCP = req.tcp && !req.explaining()
	if rules := req.block.rules; rules != nil {
		question.NoRecursion = !rules.Header.Query.RD.Apply(true)
	}
	result, pending := group.Lookup(question, req.client.Addr(), req.now)
	if pending != nil {
		f := &fetch{group: group, name: string(name), qtype: qtype, pending: pending}
		req.fetched, req.pending = append(req.fetched, f), f
	}
	return result, pending == nil
}

// wait blocks until what the latest run asked for has come.
func (req *request) wait(ctx context.Context) {
	if deadline := req.deadline(); !deadline.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline)
		defer cancel()
	}
	req.pending.wait(ctx)
	req.pending, req.now = nil, time.Now()
}

// deadline returns when the cancel directive ends a request's waits, or zero.
func (req *request) deadline() time.Time {
	if b := req.block; b != nil && b.rules != nil && b.rules.Cancel > 0 {
		return req.start.Add(b.rules.Cancel)
	}
	return time.Time{}
}
