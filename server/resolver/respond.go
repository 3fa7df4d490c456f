package resolver

import (
	"bytes"
	"runtime/debug"
	"sync"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/server/telemetry"
	"musterdns.io/muster/server/traffic"
)

// workspace is what one run of a request needs. It is not on the stack, since what a Stage is given escapes.
type workspace struct {
	question Question
	reply    wire.Reply
	traffic  *traffic.Batch // nil outside the sockets' loops
	memory   runMemory
	alone    [1]telemetry.Query // what to count of a request that is in no batch
}

// respond writes the reply to a request over buf, which has room for the largest message, and says what to
// count. There is no msg if the request gets none, or must wait, which req.pending then says.
func (h *Handler) respond(req *Request, w *workspace, buf []byte, shard int, counted *telemetry.Query) (msg []byte) {
	msg = h.runSafely(req, w, buf)
	var series *telemetry.Series
	if msg != nil && !req.traced() && !req.IsStatusProbe() {
		series = req.block.series
	}
	series.Describe(counted, shard, &req.Query, req.TCP, req.Length, req.Source.plugin, w.reply.Rcode, len(msg))
	return msg
}

// respondAlone is respond for a request that is in no batch, and counts it.
func (h *Handler) respondAlone(req *Request, w *workspace, buf []byte) []byte {
	counted := w.alone[:]
	msg := h.respond(req, w, buf, telemetry.SharedShard, &counted[0])
	telemetry.Count(counted)
	telemetry.Took(counted, time.Since(req.Start))
	return msg
}

// isProbe reports whether a request is one of Muster's own probes, which no log shows.
func (h *Handler) isProbe(req *Request) bool {
	return req.IsStatusProbe() || h.cluster != nil && req.IsReplicaProbe(h.cluster.Domains[0])
}

func (h *Handler) runSafely(req *Request, w *workspace, buf []byte) (msg []byte) {
	defer func() {
		if cause := recover(); cause != nil {
			h.resolver.report.Panicked(cause, debug.Stack())
			w.reply.Reset(buf, &req.Query, req.Limit())
			w.reply.Fail(dns.RcodeServerFailure)
			if req.pending == nil {
				msg = w.reply.Finish()
			}
		}
	}()
	switch h.run(req, w, buf) {
	case Waiting:
		return nil
	case Answered:
		msg = w.reply.Finish()
	}
	if !req.traced() && !h.isProbe(req) {
		h.observe(req, &w.reply, msg)
		h.record(req, w, msg)
	}
	return msg
}

// run is one try at a request, from the top.
func (h *Handler) run(req *Request, w *workspace, buf []byte) Result {
	req.beginRun(h)
	w.reply.Reset(buf, &req.Query, req.Limit())
	switch {
	case !h.admits(req.Client):
		req.Origin.Cause = "the client is not in --allow-from"
		req.Note(func() string { return req.Origin.Cause })
		w.reply.Fail(dns.RcodeRefused)
		return Answered
	case req.IsStatusProbe():
		w.reply.Fail(h.resolver.options.ProbeRcode(req.ID))
		return Answered
	case req.rcode != dns.RcodeSuccess:
		w.reply.Fail(req.rcode)
		return Answered
	}
	if h.policies != nil {
		req.policies = h.policies.inForce.Load()
	}
	q := &w.question
	q.memory = &w.memory
	q.memory.reset()
	q.start(req, &w.reply, &req.Query)
	req.block = h.firstBlock(q)
	q.block, q.next = req.block, 0
	return q.Next()
}

// observe does all that must happen once for a request, after its last run. One that is dropped has no msg.
func (h *Handler) observe(req *Request, reply *wire.Reply, msg []byte) {
	for _, c := range req.counters[:req.counted] {
		c.Inc()
	}
	for _, observe := range req.block.observers {
		observe(req, reply, msg)
	}
	if c := &req.Identity; c.Outside || c.Hidden || c.Unidentified {
		h.resolver.report.Tenancy.Add(h.cluster, c, req.Name(), req.Type)
	}
	if len(req.audited) > 0 {
		h.resolver.audit.add(req, reply)
	}
}

// spare is a workspace with a buffer of its own, for a subquery or for a run outside the sockets' loops.
type spare struct {
	workspace
	query wire.Query
	buf   [wire.MaxMessage]byte
}

var spares = sync.Pool{New: func() any { return new(spare) }}

// respondApart is respond outside the loops. The reply is a copy of its own size.
func (h *Handler) respondApart(req *Request) []byte {
	s := spares.Get().(*spare)
	defer spares.Put(s)
	return bytes.Clone(h.respondAlone(req, &s.workspace, s.buf[:]))
}
