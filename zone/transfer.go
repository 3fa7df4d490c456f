package zone

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/sleep"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/ptr"
)

// Transfer is one of an Authority's zones on its way to a secondary. It walks the Services, and asks for each of their names as
// the client would. So the guard and tenancy hold as for any query, nothing is copied, and the writer goes on meanwhile.
//
// It is not safe for concurrent use.
type Transfer struct {
	// SOA has the serial from when the Transfer was made.
	SOA wire.Record

	authority *Authority
	external  *External // nil for a cluster domain, or its reverse zones
	client    Client
	apex      wire.Name
	imported  bool // it is a clusterset domain
	serial    uint32
	dropped   *droppedList

	query wire.Query
	reply wire.Reply
	buf   []byte
	emit  func(wire.Record) error
	err   error
}

// NewTransfer returns nil unless the name is the apex of a zone: one of the External's if there is one, and else one of the Authority's own.
func (a *Authority) NewTransfer(x *External, client Client, apex wire.Name) *Transfer {
	client.Notes = nil
	t := &Transfer{authority: a, external: x, client: client, apex: apex, buf: make([]byte, 0, wire.MinUDP), dropped: a.Zone.dropped.Load()}
	t.query.Client, t.imported = client.Addr, x == nil && a.isClusterset([]byte(apex))
	t.emit = func(r wire.Record) error {
		t.SOA = r
		return nil
	}
	if !t.ask(string(apex), dns.TypeSOA) && t.err == nil {
		return nil
	}
	t.serial = t.SOA.Serial()
	return t
}

var (
	errUnanswerable = errors.New("a name of the zone cannot be answered: the cluster has not synced, or lacks a part")
	errRestored     = errors.New("the server answers from a snapshot")
	errDropped      = errors.New("a namespace is too large for the server's memory")
	// ErrUnidentified means that the zone depends on which Pod the client is, which the watch may be about to tell.
	ErrUnidentified = errors.New("the client is in a pod range, and is no known Pod")
)

// Check says why the client would not get the whole zone, if so. A secondary would deny the names that it lacks.
func (t *Transfer) Check() error {
	a := t.authority
	q := question{Authority: a, client: &t.client, dropped: t.dropped, imported: t.imported}
	switch {
	case t.err != nil:
		return t.err
	case !a.Zone.Synced(), t.imported && !a.Zone.importsRead.Load():
		return errUnanswerable
	case a.Zone.Restored():
		return errRestored
	case a.Tenancy == TenancyEnforce && a.ViewOf(&t.client).Unidentified:
		return ErrUnidentified
	case q.lacksAddr():
		return errDropped
	}
	return nil
}

// Walk emits the records between the two SOAs, until emit fails. A Service that changes meanwhile is seen in either state.
//
// The serial is the second of the last change, so Walk first lets that second pass. Any change that it may miss then has a higher serial.
func (t *Transfer) Walk(ctx context.Context, emit func(wire.Record) error) error {
	if !sleep.For(ctx, min(time.Until(time.Unix(int64(t.serial)+1, 0)), time.Second)) {
		return context.Cause(ctx)
	}
	t.emit, t.buf = emit, make([]byte, 0, wire.MaxMessage)
	apex := string(t.apex)
	t.ask(apex, dns.TypeNS)
	visit := t.visitService
	switch _, isReverse := ptr.Parse([]byte(apex)); {
	case isReverse && t.external != nil:
		visit = t.exposedAddrsVisitor()
	case isReverse:
		visit = t.visitAddrs
	case t.external != nil:
		t.askAddrs(serverLabel + string(wire.AppendLabel(nil, t.external.Apex)) + apex)
		visit = t.visitExposed
	default:
		t.askAddrs(wire.NameServerLabels + apex)
		t.ask("\x0bdns-version"+apex, dns.TypeTXT)
	}
	var pace pacer
	for _, e := range t.authority.Zone.services.All() {
		if t.err != nil {
			break
		}
		if pace.walk(e); e.served() && isImport(e.key()) == t.imported {
			visit(e)
		}
	}
	return t.Check()
}

func (t *Transfer) visitService(e *entry) {
	labels := e.key()
	if !t.imported {
		labels += svcLabel
	}
	t.askService(e, labels+string(t.apex), e.service().ports(), true)
}

func (t *Transfer) visitExposed(e *entry) {
	if x := e.exposure(); x != (exposure{}) || t.external.Headless && e.kind == headless {
		t.askService(e, e.key()+string(t.apex), x.ports, x == exposure{})
	}
}

// askService asks for a Service's own name, those of its ports, and those of its endpoints if they have any.
func (t *Transfer) askService(e *entry, name string, offered ports, withEndpoints bool) {
	if !t.ask(name, dns.TypeCNAME) { // which stands alone
		t.askAddrs(name)
		t.ask(name, dns.TypeSRV)
	}
	asked := map[string]bool{"": true}
	askOnce := func(labels string, qtype uint16) {
		if !asked[labels] && !strings.HasPrefix(labels, anyLabel) {
			asked[labels] = true
			t.ask(labels+name, qtype)
		}
	}
	for labels := range offered.all() {
		askOnce(labels, dns.TypeSRV)
	}
	if !withEndpoints {
		return
	}
	for _, p := range e.parts() {
		for labels := range p.ports().all() {
			askOnce(labels, dns.TypeSRV)
		}
	}
	var buf labelBuf
	endpoints := e.byLabel()
	for i, r := range endpoints {
		if i == 0 || !e.sameLabel(endpoints[i-1], r) {
			m := e.endpoint(r)
			own := string(wire.AppendLabel(nil, m.label(&buf))) + m.cluster() + name
			t.askAddrs(own)
			if t.external != nil { // CoreDNS transfers these only there
				t.ask(own, dns.TypeSRV)
			}
		}
	}
	for _, s := range e.slices() {
		for h := range s.hosts().all() {
			if label := h.label(new([wire.MaxName]byte)); len(label) > 0 && len(label) <= wire.MaxLabel {
				askOnce(string(wire.AppendLabel(nil, label)), dns.TypeCNAME)
			}
		}
	}
}

// visitAddrs asks for the PTRs of a Service's addresses. Of the Services that share an address, the one with the least key does.
func (t *Transfer) visitAddrs(e *entry) {
	var room [32]claim
	previous := ""
	visit := func(addr string) {
		if addr == "" || addr == previous {
			return
		}
		previous = addr
		claims := t.authority.claimsTo(room[:0], bytesOf(addr))
		own, earlier := func(c claim) bool { return c.key() == e.key() }, func(c claim) bool { return c.key() < e.key() }
		if slices.ContainsFunc(claims, own) && !slices.ContainsFunc(claims, earlier) {
			t.askPTR(addr)
		}
	}
	visit(e.addrs().ofSize(4))
	visit(e.addrs().ofSize(16))
	for _, r := range e.byAddr() {
		visit(e.endpoint(r).addr())
	}
}

func (t *Transfer) exposedAddrsVisitor() func(*entry) {
	asked := map[string]bool{}
	return func(e *entry) {
		for addr := range e.exposure().each() {
			if !asked[addr] {
				asked[addr] = true
				t.askPTR(addr)
			}
		}
	}
}

func (t *Transfer) askPTR(packed string) {
	if name := reverseName(packed); t.apex.Covers([]byte(name)) {
		t.ask(string(name), dns.TypePTR)
	}
}

func reverseName(packed string) wire.Name {
	text, _ := dns.ReverseAddr(unpackAddr(packed).String()) // it is one
	return wire.MustName(text)
}

func (t *Transfer) askAddrs(name string) {
	t.ask(name, dns.TypeA)
	t.ask(name, dns.TypeAAAA)
}

// ask emits the answers of a type that a query over TCP would get, and reports whether there were any.
func (t *Transfer) ask(name string, qtype uint16) (found bool) {
	if t.err != nil || len(name) > wire.MaxName {
		return false
	}
	a, q, reply := t.authority, &t.query, &t.reply
	q.SetName(bytesOf(name))
	q.Type, q.Class = qtype, dns.ClassINET
	reply.Reset(t.buf, q, wire.MaxMessage)
	var outcome Outcome
	if t.external != nil {
		outcome, _ = a.AnswerExternal(t.external, &t.client, reply, q.Name(), wire.Asked, qtype)
	} else {
		outcome, _ = a.AnswerClient(&t.client, reply, q.Name(), wire.Asked, qtype)
	}
	if outcome == NotSynced || reply.Rcode == dns.RcodeServerFailure {
		t.err = errUnanswerable
	}
	if t.err != nil || reply.Count(wire.Answer) == 0 {
		return false
	}
	var sections wire.Sections
	sections, t.err = reply.Sections()
	for _, r := range sections[wire.Answer] {
		if r.Type == qtype && t.err == nil {
			found, t.err = true, t.emit(r)
		}
	}
	return found
}

// AdvanceSerial is for when the same objects give other records, as after a reload.
func (z *Zone) AdvanceSerial() {
	z.mu.Lock()
	defer z.mu.Unlock()
	z.advanceRevision()
}
