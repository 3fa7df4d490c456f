package server

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/forward"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/zone"
)

// Explanation is what /explain returns, as JSON.
type Explanation struct {
	// Client says who the server takes the client for.
	Client string   `json:"client"`
	Steps  []string `json:"steps"`
	// Rcode is DROPPED if there would be no reply.
	Rcode string `json:"rcode"`
	// The records are in the text form of a zone file.
	Answer     []string `json:"answer,omitempty"`
	Authority  []string `json:"authority,omitempty"`
	Additional []string `json:"additional,omitempty"`
}

// serveExplain takes the parameters name, type and from. It tells all about every tenant, and so is only on the admin port.
func (s *Server) serveExplain(w http.ResponseWriter, r *http.Request) {
	e, err := s.explain(r.Context(), r.FormValue("name"), cmp.Or(r.FormValue("type"), "A"), r.FormValue("from"))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(e) // the client sees the failure itself
}

// explain answers a query as [Server.Query] does, but takes notes, and neither counts nor logs it.
func (s *Server) explain(ctx context.Context, nameText, typeText, from string) (*Explanation, error) {
	t := s.routing.Load().main
	if t == nil {
		return nil, errors.New("the server is shutting down")
	}
	qtype, err := config.ParseQueryType(typeText)
	if err != nil {
		return nil, err
	}
	if reverse, err := dns.ReverseAddr(nameText); err == nil && qtype == dns.TypePTR {
		nameText = reverse
	}
	name, err := wire.ParseName(nameText)
	if err != nil {
		return nil, err
	}
	client, err := t.findClient(from)
	standsIn := errors.Is(err, errNoPods)
	if err != nil && !standsIn {
		return nil, err
	}
	query, err := new(dns.Msg).SetQuestion(name.String(), qtype).Pack()
	if err != nil {
		return nil, err
	}

	var req request
	var e Explanation
	req.read(query, netip.AddrPortFrom(client, 0), true, time.Now())
	req.who.Notes = &e.Steps
	msg := t.respondApart(&req)
	for req.pending != nil {
		s.await(ctx, &req)
		if e.Steps = nil; req.who.Waited { // each run starts from the top
			req.note("the client was no known Pod, so the query waited for the watch, for at most %s", s.podPatience)
		}
		msg = t.respondApart(&req)
	}
	if req.err != nil {
		req.note("failed: %v", req.err)
	}
	if e.Client = t.describeClient(&req.who); standsIn {
		e.Client = fmt.Sprintf("%v, so %s asks in its place; only --allow-from, ACLs and templates tell the two apart", errNoPods, client)
	}
	return &e, e.setReply(msg)
}

func (e *Explanation) setReply(msg []byte) error {
	if e.Rcode = "DROPPED"; msg == nil {
		return nil
	}
	var m dns.Msg
	if err := m.Unpack(msg); err != nil {
		return err
	}
	lines := func(records []dns.RR) (text []string) {
		for _, rr := range records {
			text = append(text, strings.ReplaceAll(rr.String(), "\t", " "))
		}
		return text
	}
	e.Rcode, e.Answer, e.Authority, e.Additional = rcodeName(m.Rcode), lines(m.Answer), lines(m.Ns), lines(m.Extra)
	return nil
}

var errNoPods = errors.New("this server knows no Pods")

// findClient returns the address of NAMESPACE/POD, or the one that is given. With errNoPods it returns one that will do.
func (t *table) findClient(from string) (netip.Addr, error) {
	if addr, err := netip.ParseAddr(from); err == nil {
		return addr, nil
	}
	namespace, pod, _ := strings.Cut(strings.ToLower(from), "/")
	switch {
	case namespace == "" || pod == "":
		return netip.Addr{}, fmt.Errorf("%.100q is neither NAMESPACE/POD nor an address", from)
	case t.cluster == nil || t.cluster.Tenancy == zone.TenancyOff && !t.cluster.Zone.HasPods():
		return netip.AddrFrom4([4]byte{127, 0, 0, 1}), errNoPods
	}
	addr, ok := t.cluster.Zone.PodAddr(namespace, pod)
	if !ok {
		return addr, fmt.Errorf("this server knows no Pod %.320q that has an address and has not finished", from)
	}
	return addr, nil
}

func (t *table) describeClient(c *zone.Client) string {
	if t.cluster == nil {
		return c.Addr.String()
	}
	text := c.Addr.String() + " has no identity: " + t.cluster.Zone.WhyUnknown(c.Addr)
	if namespace, pod := t.cluster.Zone.PodAt(c.Addr); namespace != "" {
		text = fmt.Sprintf("%s is the Pod %s/%s", c.Addr, namespace, pod)
		if pod == "" {
			text = fmt.Sprintf("%s is a Pod of the namespace %s, on another node", c.Addr, namespace)
		}
	}
	a := t.cluster
	switch view := a.ViewOf(c); {
	case a.Tenancy == zone.TenancyOff:
		return text + "; tenancy is off"
	case a.Trusted.Contains(c.Addr):
		text += "; it is in --trusted-cidr, and sees every name"
	case !view.Limited:
		text += "; its namespace belongs to no tenant, so it sees every name"
	case view.Tenant != "":
		text += "; its tenant is " + view.Tenant
	default:
		text += "; it sees only what all may see"
	}
	return text + " (--tenancy " + a.Tenancy.String() + ")"
}

// explaining reports whether notes are taken. Ask it before a note, whose arguments would be allocated.
func (req *request) explaining() bool { return req.who.Notes != nil }

func (req *request) note(format string, args ...any) {
	*req.who.Notes = append(*req.who.Notes, fmt.Sprintf(format, args...))
}

// noteHop notes where a name enters a block, which may be nil.
func (h *hop) noteHop(b *block) {
	switch name := wire.Name(h.name); {
	case h.stage != fromTheTop:
	case b == nil || b == b.table.bare:
		h.note("%s %s: no server block takes it", name, dns.Type(h.Type))
	default:
		h.note("%s %s: taken by the server block %s", name, dns.Type(h.Type), b.Zone)
	}
}

func (h *hop) noteCluster(outcome zone.Outcome, answersBefore int) {
	switch rcode := h.reply.Rcode; {
	case outcome == zone.Aliased: // follow says so
	case rcode == dns.RcodeServerFailure && !h.who.Unidentified:
		h.note("the cluster has not synced")
	case rcode == dns.RcodeNameError:
		h.note("the cluster has no such name for this client")
	case rcode == dns.RcodeSuccess && h.reply.Count(wire.Answer) == answersBefore:
		h.note("the name exists, and has no record of this type")
	}
}

func (h *hop) noteUpstream(result *forward.Result) {
	switch {
	case result.Cached:
		h.note("the cache holds %s", rcodeName(result.Rcode))
	case result.Upstream != "":
		h.note("the upstream %s said %s", result.Upstream, rcodeName(result.Rcode))
	}
}
