package parity

import (
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"

	dnstap "github.com/dnstap/golang-dnstap"
	"github.com/miekg/dns"

	"musterdns.io/muster/internal/test/testdns"
	"musterdns.io/muster/internal/test/testmuster"
	"musterdns.io/muster/internal/test/testtap"
)

// A zone transfer and the events of dnstap are no single reply. So each has one scenario, whose outcome is a list of lines.

// coreDNSLines returns what observe makes of CoreDNS, or else the recording of that.
func coreDNSLines(t *testing.T, name string, observe func() []string) []string {
	path := "testdata/coredns-" + name + ".txt"
	if *coreDNS == "" {
		return strings.Split(strings.TrimSpace(readFile(t, path)), "\n")
	}
	lines := observe()
	if *record {
		testmuster.WriteFile(t, path, strings.Join(lines, "\n")+"\n")
	}
	return lines
}

func kubeconfigIfLive(t *testing.T) string {
	if *coreDNS == "" {
		return ""
	}
	return startCluster(t)
}

func checkLines(t *testing.T, theirs, ours []string) {
	t.Helper()
	for _, line := range theirs {
		if !slices.Contains(ours, line) {
			t.Errorf("only CoreDNS: %s", line)
		}
	}
	for _, line := range ours {
		if !slices.Contains(theirs, line) {
			t.Errorf("only Muster:  %s", line)
		}
	}
	if len(theirs) == 0 || !t.Failed() && !slices.Equal(theirs, ours) {
		t.Errorf("the order or the repeats differ:\nCoreDNS:\n%s\nMuster:\n%s", strings.Join(theirs, "\n"), strings.Join(ours, "\n"))
	}
}

const transferCorefile = `.:$PORT {
kubernetes cluster.local clusterset.local 10.in-addr.arpa {
  $CLUSTER
  multicluster clusterset.local
  namespaces shop back kube-system
  ttl 30
}
k8s_external ext.test {
  headless
  ttl 30
}
file $DATA/zone.db zone.test
transfer {
  to 127.0.0.9
}
}`

// recordLine leaves out a serial, which is a time, and an SRV's weight (transfer-records).
func recordLine(rr dns.RR) string {
	switch rr := rr.(type) {
	case *dns.SOA:
		rr.Serial = 0
	case *dns.SRV:
		rr.Weight = 0
	}
	return strings.ToLower(strings.Join(strings.Fields(rr.String()), " "))
}

// transfers returns the records of some zones, and as lines those and how other requests end.
func transfers(t *testing.T, addr string, zones ...string) (records []dns.RR, lines []string) {
	for _, zone := range zones {
		all, err := testdns.Transfer(addr, "127.0.0.9", new(dns.Msg).SetAxfr(zone))
		if err != nil {
			t.Fatalf("%s: %v", zone, err)
		}
		records = append(records, all...)
		lines = append(lines, fmt.Sprintf("AXFR %s begins with %s, and ends with %s", zone, recordLine(all[0]), recordLine(all[len(all)-1])))
	}
	for _, rr := range records {
		lines = append(lines, recordLine(rr))
	}
	for _, serial := range []uint32{0, 1, 2} {
		all, err := testdns.Transfer(addr, "127.0.0.9", new(dns.Msg).SetIxfr("zone.test.", serial, "ns.", "admin."))
		lines = append(lines, fmt.Sprintf("IXFR from %d has %d records, %v", serial, len(all), err))
	}
	for _, q := range []question{"zone.test. IN AXFR +tcp", "zone.test. IN AXFR +pod", "zone.test. IN IXFR +pod", "zone.test. IN IXFR +pod +tcp", "www.zone.test. IN AXFR +pod +tcp"} {
		lines = append(lines, fmt.Sprintf("%s gives %s", q, ask(addr, q).code))
	}
	return records, lines
}

// Muster must transfer all that CoreDNS does. Whatever else it transfers, CoreDNS must give to a query (transfer-records).
func TestParityOfTransfers(t *testing.T) {
	kubeconfig, zones := kubeconfigIfLive(t), []string{"cluster.local.", "clusterset.local.", "ext.test.", "zone.test."}
	muster := newInstance(t, transferCorefile, kubeconfig)
	muster.startMuster(t)
	records, ours := transfers(t, muster.addr.String(), zones...)
	reverse, err := testdns.Transfer(muster.addr.String(), "127.0.0.9", new(dns.Msg).SetAxfr("10.in-addr.arpa."))
	if err != nil {
		t.Fatal(err)
	}
	for _, rr := range reverse {
		records, ours = append(records, rr), append(ours, recordLine(rr))
	}

	theirs := coreDNSLines(t, "transfers", func() []string {
		s := newInstance(t, transferCorefile, kubeconfig)
		s.startCoreDNS(t, *coreDNS)
		_, lines := transfers(t, s.addr.String(), zones...)
		for _, rr := range records {
			if h := rr.Header(); !slices.Contains(lines, recordLine(rr)) {
				reply, _, err := (&dns.Client{Net: "tcp", Timeout: timeout}).Exchange(new(dns.Msg).SetQuestion(h.Name, h.Rrtype), s.addr.String())
				if err != nil {
					t.Fatal(err)
				}
				for _, answer := range reply.Answer {
					lines = append(lines, recordLine(answer))
				}
			}
		}
		return slices.Compact(slices.Sorted(slices.Values(lines)))
	})
	checkLines(t, slices.DeleteFunc(theirs, isListedInTransfers), slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(ours))), isListedInTransfers))
}

var withoutCluster = regexp.MustCompile(`(^| )(db-0|10-245-2-2)\.(db|far)\.shop\.svc\.clusterset\.`)

// isListedInTransfers reports whether a line is of a record that a listed difference is about.
func isListedInTransfers(line string) bool {
	// On loopback CoreDNS has no address of its own (name-server).
	nameServer := strings.HasPrefix(line, "ns.dns.") || strings.Contains(line, " in ns ns.dns.")
	// CoreDNS puts these beside a CNAME, or gives them a target that its queries do not (transfer-records).
	ofHostName := strings.Contains(line, " in srv ") && (strings.Contains(line, "named.shop.") || strings.HasPrefix(line, "elb.shop.ext.") || strings.HasSuffix(line, " 80 test."))
	// CoreDNS leaves the cluster out of an imported endpoint's name, unlike in its answers (transfer-records).
	imported := withoutCluster.MatchString(line)
	// These differ in queries too (clusterset-version, cluster-labels).
	inQueries := strings.HasPrefix(line, "dns-version.clusterset.") || strings.HasPrefix(line, "db-0.a.b.far.")
	return nameServer || ofHostName || imported || inQueries
}

const dnstapCorefile = `.:$PORT {
metadata
dnstap tcp://%[1]s full {
  identity east
  version v1
  extra "{/kubernetes/client-namespace} {/kubernetes/service} {/forward/upstream} {remote} {proto} {rcode} {>do}"
}
dnstap tcp://%[2]s {
  identity west
  version v2
}
kubernetes cluster.local {
  $CLUSTER
  pods verified
}
forward db.corp.test tls://$UP(plain,2) {
  tls $CA
  tls_servername upstream.test
}
forward nas.lan https://$UP(plain,1) {
  tls $CA
}
forward . $UP(plain,1)
cache 300 www.example.test
}`

var dnstapQuestions = []question{
	"web.shop.svc.cluster.local. IN A +pod", "NoPe.shop.svc.cluster.local. IN AAAA +tcp +edns=1232 +do", "www.example.test. IN A +pod", "www.example.test. IN A",
	"v4.example.test. IN A +tcp +edns=1232", "nope.example.test. IN TXT", "db.corp.test. IN A", "nas.lan. IN A", "api.back.svc.cluster.local. IN A",
}

// eventLine has all of an event, apart from its ports and times, of which it says whether they are there.
func eventLine(e *dnstap.Dnstap) string {
	m := e.GetMessage()
	endpoint := func(addr []byte, port uint32) string { return fmt.Sprint(net.IP(addr), port != 0) }
	extra := strings.Fields(string(e.GetExtra()))
	for i, word := range extra {
		if upstream, err := netip.ParseAddrPort(word); err == nil {
			extra[i] = upstream.Addr().String()
		}
	}
	message := "none"
	if msg := testtap.Message(e); msg != nil {
		r := newReply(msg)
		// Muster asks upstreams for AD, and gives cached answers the TTL that is left.
		r.set("ad", false)
		message = fmt.Sprint(msg.Question[0].Name, " ", dns.Type(msg.Question[0].Qtype), " ", r.code, r.flags, len(msg.Answer), len(msg.Ns))
	}
	return fmt.Sprintf("%s %s %s %s %s %s from %s to %s, times %t %t, messages %t %t: %s; %s", e.GetIdentity(), e.GetVersion(), e.GetType(), m.GetType(), m.GetSocketFamily(), m.GetSocketProtocol(),
		endpoint(m.GetQueryAddress(), m.GetQueryPort()), endpoint(m.GetResponseAddress(), m.GetResponsePort()), m.GetQueryTimeSec() != 0, m.GetResponseTimeSec() != 0,
		m.QueryMessage != nil, m.ResponseMessage != nil, message, extra)
}

func TestParityOfDnstap(t *testing.T) {
	kubeconfig := kubeconfigIfLive(t)
	observe := func(start func(*instance)) (lines []string) {
		var collectors [2]*testtap.Collector
		var addrs [2]net.Addr
		for i := range collectors {
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				t.Fatal(err)
			}
			collectors[i], addrs[i] = testtap.New(t), listener.Addr()
			collectors[i].Accept(listener)
		}
		s := newInstance(t, fmt.Sprintf(dnstapCorefile, addrs[0], addrs[1]), kubeconfig)
		start(s)
		// CoreDNS makes the event of a reply after it has sent that, so each question waits for its own.
		for _, q := range dnstapQuestions {
			ask(s.addr.String(), q)
			for _, c := range collectors {
				for _, e := range c.Await("CLIENT_RESPONSE") {
					lines = append(lines, eventLine(e))
				}
			}
		}
		return lines
	}
	theirs := coreDNSLines(t, "dnstap", func() []string { return observe(func(s *instance) { s.startCoreDNS(t, *coreDNS) }) })
	// On a busy machine a second try would add events.
	checkLines(t, theirs, observe(func(s *instance) { s.startMuster(t, "--failover=false") }))
}
