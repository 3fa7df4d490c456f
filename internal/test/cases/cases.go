// Package cases holds a small cluster with the right answers for it, and checks
// a server against lines of this form:
//
//	NAME TYPE => RCODE | ANSWER | ...
//
// The answers are sorted, and without owners or TTLs. An address as NAME means
// its reverse name. An SRV is its port and target, and an SOA its primary.
package cases

import (
	_ "embed" // for the cluster and its answers
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"
)

var (
	// Cluster is the objects, as YAML.
	//go:embed cluster.yaml
	Cluster string
	// Records are the answers with pod names on.
	//go:embed records.txt
	Records string
	// Reverse are the answers that the PTR guard decides.
	//go:embed reverse.txt
	Reverse string
)

// Query returns the query for NAME TYPE.
func Query(question string) *dns.Msg {
	name, qtype, _ := strings.Cut(strings.TrimSpace(question), " ")
	if reverse, err := dns.ReverseAddr(name); err == nil {
		name = reverse
	}
	return new(dns.Msg).SetQuestion(dns.Fqdn(name), dns.StringToType[qtype])
}

// Summary returns a reply in the form RCODE | ANSWER | ...
func Summary(reply *dns.Msg) string {
	return strings.Join(append([]string{dns.RcodeToString[reply.Rcode]}, Data(reply.Answer)...), " | ")
}

// Data returns the type and data of each record, sorted.
func Data(records []dns.RR) (lines []string) {
	for _, rr := range records {
		data := strings.TrimPrefix(rr.String(), rr.Header().String())
		switch rr := rr.(type) {
		case *dns.SRV:
			data = fmt.Sprint(rr.Port, " ", rr.Target)
		case *dns.SOA:
			data = rr.Ns
		case *dns.OPT:
			continue
		}
		lines = append(lines, dns.TypeToString[rr.Header().Rrtype]+" "+data)
	}
	slices.Sort(lines)
	return lines
}

// Exchange asks a server over "udp" or "tcp".
func Exchange(network, addr string, query *dns.Msg) (*dns.Msg, error) {
	reply, _, err := (&dns.Client{Net: network, Timeout: 20 * time.Second}).Exchange(query, addr)
	return reply, err
}

// Verify asks a server each line, over UDP and TCP, and returns all that differ.
func Verify(addr, lines string) error {
	var failures []error
	asked := 0
	for line := range strings.Lines(lines) {
		line, _, _ = strings.Cut(line, "#")
		if strings.TrimSpace(line) == "" {
			continue
		}
		asked++
		question, want, _ := strings.Cut(strings.TrimSpace(line), " => ")
		for _, network := range []string{"udp", "tcp"} {
			if err := verify(network, addr, Query(question), want); err != nil {
				failures = append(failures, fmt.Errorf("%s over %s: %w", question, network, err))
				break
			}
		}
	}
	if asked == 0 {
		return errors.New("there is no line to check")
	}
	return errors.Join(failures...)
}

func verify(network, addr string, query *dns.Msg, want string) error {
	reply, err := Exchange(network, addr, query)
	if err != nil {
		return err
	}
	name := query.Question[0].Name
	denial := reply.Rcode == dns.RcodeNameError || reply.Rcode == dns.RcodeSuccess && len(reply.Answer) == 0
	switch got := Summary(reply); {
	case got != want:
		return fmt.Errorf("got %s, want %s", got, want)
	case len(reply.Question) != 1 || reply.Question[0] != query.Question[0]:
		return fmt.Errorf("the reply's question is %v", reply.Question)
	case len(reply.Answer) > 0 && reply.Answer[0].Header().Name != name:
		return fmt.Errorf("the first owner is %s, not the name as it was asked", reply.Answer[0].Header().Name)
	case denial && reply.Authoritative && (len(reply.Ns) != 1 || reply.Ns[0].Header().Rrtype != dns.TypeSOA):
		return fmt.Errorf("the denial has no SOA: %v", reply.Ns)
	}
	return nil
}

// Check fails the test unless the server gives these answers now.
func Check(t testing.TB, addr, lines string) {
	t.Helper()
	if err := Verify(addr, lines); err != nil {
		t.Error(err)
	}
}
