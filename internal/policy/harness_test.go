package policy

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"
	"sigs.k8s.io/yaml"

	"musterdns.io/muster/internal/test/cases"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/ptr"
	"musterdns.io/muster/zone"
)

var options = Options{Domains: []wire.Name{wire.MustName("cluster.local")}, Ranges: ptr.Ranges{netip.MustParsePrefix("10.96.0.0/12")}}

// given takes pairs of NAMESPACE/NAME, where the cluster has no namespace, and a spec in YAML.
func given(t testing.TB, pairs ...string) (policies []zone.Policy) {
	t.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		spec, err := yaml.YAMLToJSON([]byte(strings.ReplaceAll(pair[1], "\t", " ")))
		if err != nil {
			t.Fatal(err)
		}
		namespace, name, _ := strings.Cut(pair[0], "/")
		policies = append(policies, zone.Policy{Namespace: namespace, Name: name, Spec: string(spec)})
	}
	return policies
}

func compile(t testing.TB, pairs ...string) *Set {
	t.Helper()
	return Compile(given(t, pairs...), options, nil)
}

// ask returns the rule for a question, which is NAME TYPE, and the reply that it writes.
func ask(t testing.TB, s *Set, namespace, question string) (*Rule, *dns.Msg) {
	t.Helper()
	var q wire.Query
	var reply wire.Reply
	packed, _ := cases.Query(question).Pack()
	q.Parse(packed)
	rule := s.Decide(namespace, q.Name())
	if rule == nil {
		return nil, nil
	}
	reply.Reset(nil, &q, wire.MaxMessage)
	rule.Answer(&reply, q.Name(), wire.Asked, q.Type)
	m := new(dns.Msg)
	if err := m.Unpack(reply.Finish()); err != nil {
		t.Fatalf("%s: %v", question, err)
	}
	return rule, m
}

// check takes lines of NAMESPACE NAME TYPE => OUTCOME, where an unknown client is "?".
func check(t *testing.T, s *Set, lines string) {
	t.Helper()
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		asked, want, _ := strings.Cut(strings.TrimSpace(line), " => ")
		namespace, question, _ := strings.Cut(asked, " ")
		got := "no rule"
		switch rule, m := ask(t, s, strings.Trim(namespace, "?"), question); {
		case rule == nil:
		case rule.Action == Forward:
			got = rule.String()
		case len(m.Answer) > 0 && m.Answer[0].Header().Name != m.Question[0].Name:
			got = "the owner " + m.Answer[0].Header().Name
		case len(m.Answer) == 0 && m.Rcode != dns.RcodeServerFailure && (len(m.Ns) != 1 || !dns.IsSubDomain(m.Ns[0].Header().Name, m.Question[0].Name)):
			got = "a denial without its SOA"
		default:
			got = cases.Summary(m)
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", asked, got, want)
		}
	}
}

// checkProblems takes the start of each, as OBJECT FIELD REASON MESSAGE.
func checkProblems(t *testing.T, s *Set, want ...string) {
	t.Helper()
	var got []string
	for _, p := range s.Problems() {
		got = append(got, strings.Join([]string{p.Object(), p.Field, p.Reason, p.Message}, " "))
	}
	if !slices.EqualFunc(got, want, strings.HasPrefix) {
		t.Errorf("the problems are\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}
