package inspect

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"musterdns.io/muster/api/v1alpha1"
	"musterdns.io/muster/internal/policy"
)

// PolicyRule is one entry of a policy, or one of its lists of names.
type PolicyRule struct {
	Rule   string   `json:"rule"`
	Names  []string `json:"names"`
	Result string   `json:"result"`
	Policy string   `json:"policy"`
	Field  string   `json:"field"`
	// State is "in force", "audit", "unchecked", or the reason of the rule's first problem.
	State string `json:"state"`

	rank int
}

// The ranks of rules, in the order in which they decide. At each, the namespace's rules come first.
const (
	rankBlock = iota
	rankAllow
	rankName
	rankUpstreams
	rankSetting
)

func texts[T ~string](all []T) []string {
	plain := make([]string, len(all))
	for i, text := range all {
		plain[i] = string(text)
	}
	return plain
}

// rulesOf describes a policy, given its problems.
func rulesOf(p *appliedPolicy, problems []policy.Problem) (rules []PolicyRule) {
	add := func(rank int, rule, field, result string, names ...string) {
		rules = append(rules, PolicyRule{rule, names, result, describePolicy(p.origin("")), field, p.stateOf(field, problems), rank})
	}
	entry := func(list string, i int) string { return fmt.Sprintf("spec.%s[%d]", list, i) }
	addressesOf := func(namespace, service string) string { return "addresses of " + namespace + "/" + service }
	spec := &p.spec

	if len(spec.Blocked) > 0 {
		add(rankBlock, "block", "spec.blocked", "NXDOMAIN", texts(spec.Blocked)...)
	}
	if spec.Allowed != nil {
		result := "NXDOMAIN for other names"
		if len(spec.Allowed) == 0 {
			result = "NXDOMAIN for all outside names"
		}
		add(rankAllow, "allow", "spec.allowed", result, texts(spec.Allowed)...)
		if list := &rules[len(rules)-1]; spec.Mode == v1alpha1.PolicyAudit && list.State == inForce {
			list.State = "audit"
		}
	}
	for i, r := range spec.Records {
		add(rankName, "record", entry("records", i), r.Type+" "+someOf(r.Values), string(r.Name))
	}
	for i, a := range spec.Aliases {
		namespace := cmp.Or(a.ServiceNamespace, p.Namespace)
		result := "CNAME to " + namespace + "/" + a.Service
		if a.AddressesOnly {
			result = addressesOf(namespace, a.Service)
		}
		add(rankName, "alias", entry("aliases", i), result, string(a.Name))
	}
	for i, c := range spec.Ingresses {
		add(rankName, "ingress "+c.ClassName, entry("ingresses", i), addressesOf(c.ServiceNamespace, c.Service), texts(c.Domains)...)
	}
	for i, g := range spec.Gateways {
		add(rankName, "gateway "+g.Namespace+"/"+g.Name, entry("gateways", i), addressesOf(g.ServiceNamespace, g.Service), texts(g.Domains)...)
	}
	for i, s := range spec.StubDomains {
		add(rankName, "stub domain", entry("stubDomains", i), "ask "+strings.Join(texts(s.Servers), ", "), s.Domain)
	}
	if len(spec.Upstreams) > 0 {
		add(rankUpstreams, "upstreams", "spec.upstreams", "ask "+strings.Join(texts(spec.Upstreams), ", "), ".")
	}
	for i, s := range spec.AllowedServers {
		ports := strings.ReplaceAll(strings.Trim(fmt.Sprint(s.Ports), "[]"), " ", ",")
		add(rankSetting, "servers", entry("allowedServers", i), "may forward to "+s.CIDR+":"+cmp.Or(ports, "53"), []string{}...)
	}
	if spec.Client != nil {
		add(rankSetting, "client", "spec.client", describeClientSettings(spec.Client), []string{}...)
	}
	return rules
}

func describeClientSettings(c *v1alpha1.Client) string {
	words := slices.Concat([]string{strings.ToLower(string(cmp.Or(c.Mode, v1alpha1.ClientAppend)))}, c.Nameservers, c.Searches)
	for _, option := range c.Options {
		words = append(words, strings.TrimSuffix(option.Name+":"+option.Value, ":"))
	}
	return strings.Join(words, " ")
}

const inForce = "in force"

// within reports whether one field is a part of another.
func within(inner, outer string) bool {
	return strings.HasPrefix(inner, outer+".") || strings.HasPrefix(inner, outer+"[")
}

// blames reports whether the operator's verdict has a problem with a field. Each begins with
// its own field, and may go on to name one of another policy.
func blames(verdict, field string) bool {
	return slices.ContainsFunc(strings.Split(strings.TrimPrefix(verdict, "Not in force: "), "; "), func(problem string) bool {
		blamed, _, _ := strings.Cut(problem, ": ")
		return blamed == field || within(blamed, field) || within(field, blamed)
	})
}

// stateOf tells a problem of a whole rule from one of a part, such as one of its servers.
func (p *appliedPolicy) stateOf(field string, problems []policy.Problem) string {
	state := inForce
	if p.unsure {
		state = "if selected"
	}
	for _, problem := range problems {
		whole := problem.Field == field || within(field, problem.Field)
		switch {
		case problem.Field == "status" && blames(problem.Message, field):
			return problem.Reason
		case !whole && !within(problem.Field, field):
		case problem.Reason == unchecked:
			state = "unchecked"
		case whole || field != "spec.blocked" && field != "spec.allowed":
			return problem.Reason
		default:
			return "partly " + problem.Reason
		}
	}
	return state
}
