package resolver

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/adminapi"
	"musterdns.io/muster/internal/config/parse"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/server/traffic"
	"musterdns.io/muster/zone"
)

// Explain answers a query as [Resolver.Query] does, but traces it, and neither counts nor logs it.
func (r *Resolver) Explain(ctx context.Context, nameText, typeText, from string) (*adminapi.Explanation, error) {
	h := r.Pipeline().main
	if h == nil {
		return nil, errors.New("the server is shutting down")
	}
	qtype, err := parse.QueryType(typeText)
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
	client, err := h.findClient(from)
	standsIn := errors.Is(err, errNoPods)
	if err != nil && !standsIn {
		return nil, err
	}
	query, err := new(dns.Msg).SetQuestion(name.String(), qtype).Pack()
	if err != nil {
		return nil, err
	}

	var req Request
	var e adminapi.Explanation
	msg := h.trace(ctx, &req, query, client, &e.Steps)
	if req.Err != nil {
		e.Steps = append(e.Steps, "failed: "+req.Err.Error())
	}
	e.Client = h.describeClient(&req.Identity)
	if standsIn {
		e.Client = fmt.Sprintf("%v, so %s asks in its place; only --allow-from, views, ACLs and templates tell the two apart", errNoPods, client)
	}
	return &e, h.describeReply(&e, &req, msg)
}

// trace answers a query, with all of its waits, and notes the steps of the last run. The reply is nil if there would be none.
func (h *Handler) trace(ctx context.Context, req *Request, query []byte, client netip.Addr, steps *[]string) []byte {
	req.read(query, netip.AddrPortFrom(client, 0), true, time.Now())
	req.Identity.Notes = steps
	msg := h.respondApart(req)
	for req.pending != nil {
		h.resolver.await(ctx, req)
		*steps = nil // each run starts from the top
		if req.Identity.Waited {
			*steps = []string{"the client was no known Pod, so the query waited for the watch, for at most " + h.resolver.options.PodTimeout.String()}
		}
		msg = h.respondApart(req)
	}
	return msg
}

func (h *Handler) describeReply(e *adminapi.Explanation, req *Request, msg []byte) error {
	var m dns.Msg
	if msg != nil {
		if err := m.Unpack(msg); err != nil {
			return err
		}
	}
	var q traffic.Query
	h.summarize(&q, req, m.Rcode, "", msg)
	e.Query = h.resolver.report.Traffic.Describe(h.cluster, &q)
	lines := func(records []dns.RR) (text []string) {
		for _, rr := range records {
			text = append(text, strings.ReplaceAll(rr.String(), "\t", " "))
		}
		return text
	}
	e.Rcode, e.Answer, e.Authority, e.Additional = e.Query.Rcode, lines(m.Answer), lines(m.Ns), lines(m.Extra)
	if h.cluster == nil || req.Identity.Hidden && h.cluster.Tenancy == zone.TenancyEnforce {
		return nil
	}
	name := wire.Name(req.Name())
	for _, rr := range m.Answer {
		if cname, ok := rr.(*dns.CNAME); ok {
			name, _ = wire.ParseName(cname.Target) // it came from a message
		}
	}
	if r, ok := h.cluster.ReadinessOf(name); ok {
		e.Service = &adminapi.Service{Namespace: r.Namespace, Name: r.Name, Headless: r.Headless, Ready: r.Ready, NotReady: r.NotReady}
	} else if m.Rcode == dns.RcodeNameError {
		for _, near := range h.cluster.Suggest(&req.Identity, name) {
			e.Suggestions = append(e.Suggestions, near.String())
		}
	}
	return nil
}

var errNoPods = errors.New("this server knows no Pods")

// findClient returns the address of NAMESPACE/POD, or the one that is given. With errNoPods it returns one that will do.
func (h *Handler) findClient(from string) (netip.Addr, error) {
	if addr, err := netip.ParseAddr(from); err == nil {
		return addr, nil
	}
	namespace, pod, _ := strings.Cut(strings.ToLower(from), "/")
	switch {
	case namespace == "" || pod == "":
		return netip.Addr{}, fmt.Errorf("%.100q is neither NAMESPACE/POD nor an address", from)
	case h.cluster == nil || h.cluster.Tenancy == zone.TenancyOff && !h.podZone().HasPods():
		return netip.AddrFrom4([4]byte{127, 0, 0, 1}), errNoPods
	}
	addr, ok := h.podZone().PodAddr(namespace, pod)
	if !ok {
		return addr, fmt.Errorf("this server knows no Pod %.320q that has an address and has not finished", from)
	}
	return addr, nil
}

func (h *Handler) describeClient(c *zone.Client) string {
	if h.cluster == nil {
		return c.Addr.String()
	}
	text := c.Addr.String() + " has no identity: " + h.podZone().WhyUnknown(c.Addr)
	if namespace, pod := h.podZone().PodAt(c.Addr); namespace != "" {
		text = fmt.Sprintf("%s is the Pod %s/%s", c.Addr, namespace, pod)
		if pod == "" {
			text = fmt.Sprintf("%s is a Pod of the namespace %s, on another node", c.Addr, namespace)
		}
	}
	a := h.cluster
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
