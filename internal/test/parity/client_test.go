package parity

import (
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/miekg/dns"
)

// timeout is longer than either server waits for its upstreams.
const timeout = 12 * time.Second

// question is NAME CLASS TYPE, and then any of +tcp, +edns=SIZE, +do, +cookie, +subnet, +nsid,
// +cd, +ad, +nord and +pod. The last asks from the address of the Pod shop/client.
type question string

func (q question) field(i int) string { return strings.Fields(string(q))[i] }
func (q question) name() string       { return strings.ToLower(q.field(0)) }
func (q question) class() string      { return q.field(1) }
func (q question) qtype() string      { return q.field(2) }
func (q question) has(o string) bool  { return strings.Contains(string(q), " +"+o) }

// size is the longest datagram that the client takes.
func (q question) size() int {
	_, rest, _ := strings.Cut(string(q)+" ", "+edns=")
	digits, _, _ := strings.Cut(rest, " ")
	size, _ := strconv.Atoi(digits) // 0 without EDNS
	return max(size, dns.MinMsgSize)
}

func (q question) message() *dns.Msg {
	m := new(dns.Msg).SetQuestion(q.field(0), dns.StringToType[q.qtype()])
	m.Question[0].Qclass = dns.StringToClass[q.class()]
	m.RecursionDesired, m.CheckingDisabled, m.AuthenticatedData = !q.has("nord"), q.has("cd"), q.has("ad")
	if !q.has("edns") {
		return m
	}
	opt := m.SetEdns0(uint16(q.size()), q.has("do")).IsEdns0()
	if q.has("cookie") {
		opt.Option = append(opt.Option, &dns.EDNS0_COOKIE{Code: dns.EDNS0COOKIE, Cookie: "0123456789abcdef"})
	}
	if q.has("subnet") {
		opt.Option = append(opt.Option, &dns.EDNS0_SUBNET{Code: dns.EDNS0SUBNET, Family: 1, SourceNetmask: 24, Address: net.IPv4(198, 51, 100, 0)})
	}
	if q.has("nsid") {
		opt.Option = append(opt.Option, &dns.EDNS0_NSID{Code: dns.EDNS0NSID})
	}
	return m
}

// askAll asks the questions about one name in order, and the names side by side.
func askAll(server string, questions []question) []reply {
	byName := map[string][]int{}
	for i, q := range questions {
		byName[q.name()] = append(byName[q.name()], i)
	}
	replies, start := make([]reply, len(questions)), time.Now()
	var all sync.WaitGroup
	for _, indexes := range byName {
		all.Go(func() {
			for _, i := range indexes {
				replies[i] = ask(server, questions[i])
				replies[i].age = int(time.Since(start).Seconds())
			}
		})
	}
	all.Wait()
	return replies
}

// ask asks as a stub resolver does: again over TCP, if the datagram is truncated.
func ask(server string, q question) reply {
	r := exchange(server, q, q.has("tcp"))
	if q.has("tcp") || !r.has("tc") {
		return r
	}
	// A client with no TCP uses what the datagram holds.
	retry := "retried"
	if len(r.answer) == 0 {
		retry = "retried-empty"
	}
	oversize := r.has("oversize")
	r = exchange(server, q, true)
	r.set(retry, true)
	r.set("oversize", oversize)
	return r
}

func exchange(server string, q question, tcp bool) reply {
	from := net.IPv4(127, 0, 0, 1)
	if q.has("pod") {
		from = net.IPv4(127, 0, 0, 9)
	}
	client := dns.Client{Net: "udp", UDPSize: dns.MaxMsgSize, Dialer: &net.Dialer{LocalAddr: &net.UDPAddr{IP: from}}}
	if tcp {
		client.Net, client.Dialer.LocalAddr = "tcp", &net.TCPAddr{IP: from}
	}
	conn, err := client.Dial(server)
	if err != nil {
		return reply{code: "UNREACHABLE"}
	}
	defer conn.Close()
	query, m := q.message(), new(dns.Msg)
	if conn.SetDeadline(time.Now().Add(timeout)) != nil || conn.WriteMsg(query) != nil {
		return reply{code: "UNREACHABLE"}
	}
	msg, err := conn.ReadMsgHeader(nil)
	if err != nil {
		return reply{code: "SILENCE"}
	}
	if m.Unpack(msg) != nil || m.Id != query.Id {
		return reply{code: "MALFORMED"}
	}
	r := newReply(m)
	r.set("oversize", !tcp && len(msg) > q.size())
	r.set("other-question", !slices.Equal(m.Question, query.Question))
	return r
}
