package grpcapi_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/miekg/dns"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"musterdns.io/muster/grpcapi"
	"musterdns.io/muster/internal/grpcapi/corednspb"
	"musterdns.io/muster/internal/test/testdns"
	"musterdns.io/muster/internal/test/testmuster"
)

func queryOver(ctx context.Context, conn *grpc.ClientConn, name string) (*dns.Msg, error) {
	packet, err := corednspb.NewDnsServiceClient(conn).Query(ctx, &corednspb.DnsPacket{Msg: testdns.Pack(new(dns.Msg).SetQuestion(name, dns.TypeA))})
	if err != nil {
		return nil, err
	}
	reply := new(dns.Msg)
	return reply, reply.Unpack(packet.GetMsg())
}

func (r *rig) wantReply(conn *grpc.ClientConn, name string, rcode, answers int) {
	r.t.Helper()
	reply, err := queryOver(r.t.Context(), conn, name)
	if r.must(err); reply.Rcode != rcode || len(reply.Answer) != answers || reply.Truncated {
		r.t.Errorf("%s: want code %d with %d answers, got %.500s", name, rcode, answers, reply)
	}
}

func TestQuery(t *testing.T) {
	upstream := testdns.Start(t, testdns.Zone("www.example.com. 60 A 192.0.2.1"))
	r := newRig(t, nil, "--upstream", upstream.Addr.String())
	t.Cleanup(upstream.Close)
	conn := r.dial()
	r.wantReply(conn, "db.shop.svc.cluster.local.", dns.RcodeServerFailure, 0)
	r.scale("db", 0, 1000)
	r.zone.MarkSynced()
	r.wantReply(conn, "db.shop.svc.cluster.local.", dns.RcodeSuccess, 1000)
	r.wantReply(conn, "no.shop.svc.cluster.local.", dns.RcodeNameError, 0)
	r.wantReply(conn, "www.example.com.", dns.RcodeSuccess, 1)
	r.awaitMetric("coredns_dns_requests_total", "tcp", 4)

	for _, msg := range [][]byte{nil, {1, 2, 3}, testdns.Pack(&dns.Msg{MsgHdr: dns.MsgHdr{Response: true}})} {
		_, err := corednspb.NewDnsServiceClient(conn).Query(t.Context(), &corednspb.DnsPacket{Msg: msg})
		r.wantStatus(err, codes.InvalidArgument, "not a DNS query")
	}

	// A caller that gives up on an upstream is let go.
	ctx, cancel := context.WithTimeout(t.Context(), testmuster.Timeout)
	defer cancel()
	upstream.Handle(func(*testdns.Query) *dns.Msg { cancel(); return nil })
	_, err := queryOver(ctx, conn, "silent.example.com.")
	r.wantStatus(err, codes.Canceled, "")
}

func TestAccessRulesHoldOverGRPC(t *testing.T) {
	r := newRig(t, nil, "--allow-from", "10.0.0.0/8")
	r.scale("db", 0, 1)
	r.zone.MarkSynced()
	conn := r.dial()
	r.wantReply(conn, "db.shop.svc.cluster.local.", dns.RcodeRefused, 0)
	r.wantStatus(r.watch(conn, "db.shop").end(), codes.PermissionDenied, "127.0.0.1")

	r.corefile("kubernetes cluster.local\nacl shop.svc.cluster.local {\nblock\n}\nacl bank.svc.cluster.local {\ndrop\n}")
	r.wantReply(conn, "db.shop.svc.cluster.local.", dns.RcodeRefused, 0)
	_, err := queryOver(t.Context(), conn, "db.bank.svc.cluster.local.")
	r.wantStatus(err, codes.PermissionDenied, "ACL")
	w := r.watch(conn, "db.shop", "db.bank", "db.other")
	w.await("db.other", "MISSING")
	if w.known["db.shop"] != "PermissionDenied" || w.known["db.bank"] != "PermissionDenied" {
		t.Errorf("got %v", w.known)
	}
}

// Query has no checks of its own, so an odd message fares as it does over TCP.
func TestQueryJudgesMessagesAsTCPDoes(t *testing.T) {
	r := newRig(t, nil)
	r.scale("db", 0, 1)
	r.zone.MarkSynced()
	client := corednspb.NewDnsServiceClient(r.dial())
	edited := func(edit func(*dns.Msg)) []byte {
		m := new(dns.Msg).SetQuestion("db.shop.svc.cluster.local.", dns.TypeA)
		edit(m)
		return testdns.Pack(m)
	}
	sound := edited(func(*dns.Msg) {})
	for name, c := range map[string]struct {
		msg   []byte
		rcode int
	}{
		"sound":         {sound, dns.RcodeSuccess},
		"no question":   {edited(func(m *dns.Msg) { m.Question = nil }), dns.RcodeFormatError},
		"two questions": {edited(func(m *dns.Msg) { m.Question = append(m.Question, m.Question...) }), dns.RcodeFormatError},
		"an update":     {edited(func(m *dns.Msg) { m.Opcode = dns.OpcodeUpdate }), dns.RcodeNotImplemented},
		"EDNS 1":        {edited(func(m *dns.Msg) { m.SetEdns0(1232, false).IsEdns0().SetVersion(1) }), dns.RcodeBadVers},
		"cut short":     {sound[:20], dns.RcodeFormatError},
		"huge counts":   {slices.Concat(sound[:4], bytes.Repeat([]byte{255}, 8), sound[12:]), dns.RcodeFormatError},
	} {
		packet, err := client.Query(t.Context(), &corednspb.DnsPacket{Msg: c.msg})
		r.must(err)
		var reply dns.Msg
		if err := reply.Unpack(packet.GetMsg()); err != nil || reply.Rcode != c.rcode {
			t.Errorf("%s: got code %d, %v; want %d", name, reply.Rcode, err, c.rcode)
		}
	}
}

func TestLeavingCutsOffHandshakesAndNotQueries(t *testing.T) {
	asked, open := make(chan struct{}, 1), make(chan struct{})
	answer := testdns.Gate(open, testdns.Address("192.0.2.1", 60))
	upstream := testdns.Start(t, func(q *testdns.Query) *dns.Msg {
		if q.IsProbe() {
			return q.Reply(dns.RcodeSuccess)
		}
		select {
		case asked <- struct{}{}:
		default:
		}
		return answer(q)
	})
	r := newRig(t, func(o *grpcapi.Options) { o.Limits.Handshake = time.Hour }, "--upstream", upstream.Addr.String())
	t.Cleanup(upstream.Close)
	r.zone.MarkSynced()
	silent, err := net.Dial("tcp", r.grpc.Addr().String())
	r.must(err)
	defer silent.Close()
	r.must(silent.SetDeadline(time.Now().Add(testmuster.Timeout)))
	_, err = silent.Read(make([]byte, 1)) // the server's settings
	r.must(err)

	conn, replied := r.dial(), make(chan error, 1)
	go func() {
		_, err := queryOver(t.Context(), conn, "www.example.com.")
		replied <- err
	}()
	<-asked
	r.grpc.Leave()
	_, err = io.Copy(io.Discard, silent)
	close(open)
	r.must(errors.Join(err, <-replied))
}
