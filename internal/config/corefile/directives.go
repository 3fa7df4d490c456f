package corefile

import (
	"fmt"
	"slices"
	"strings"

	"musterdns.io/muster/internal/config/corefile/syntax"
	"musterdns.io/muster/server/directive"
)

// supported are all the directives that a Corefile may use.
var supported = slices.Concat(directive.Syntaxes(), processDirectives)

func findDirective(name string) *syntax.Directive {
	if at := slices.IndexFunc(supported, func(d *syntax.Directive) bool { return d.Form.Name() == name }); at >= 0 {
		return supported[at]
	}
	return nil
}

// Directives returns the names of the directives that a Corefile may use, sorted.
func Directives() (names []string) {
	for _, d := range supported {
		names = append(names, d.Form.Name())
	}
	slices.Sort(names)
	return names
}

// harmless holds the directives that are accepted though they do nothing, and why they don't.
var harmless = map[string]string{
	"federation": "Kubernetes no longer has federation",
}

// foreign holds the directives of CoreDNS, past and present, that Muster lacks, and what to do about each.
var foreign = map[string]string{
	"auto":                "list each zone with a file directive",
	"azure":               syntax.Delegate,
	"clouddns":            syntax.Delegate,
	"dnssec":              syntax.Delegate,
	"erratic":             "it is for tests, so remove it",
	"etcd":                syntax.Delegate,
	"geoip":               "run it with edns-subnet in a CoreDNS of its own, and forward those names there after rewrite edns0 subnet",
	"grpc":                "use forward",
	"grpc_server":         "remove it, along with its grpc:// block",
	"https":               "remove it, along with its https:// block",
	"https3":              "remove it, along with its https3:// block",
	"nomad":               syntax.Delegate,
	"ocp_dnsnameresolver": "remove it if no EgressFirewall rule names a host, and otherwise keep CoreDNS",
	"on":                  "run the command from a lifecycle hook of the pod",
	"proxy":               "write forward in its place, as CoreDNS has required since 1.5",
	"proxyproto":          "turn the PROXY protocol off in the load balancer, and remove it",
	"quic":                "remove it, along with its quic:// block",
	"route53":             syntax.Delegate,
	"secondary":           "forward the zone to its primary",
	"shed":                "remove it, since every queue is bounded without it",
	"sign":                syntax.Delegate,
	"tls":                 "remove it, along with its tls:// block; for upstreams over TLS, see forward",
	"trace":               "use log and the metrics, or remove it",
	"tsig":                syntax.Delegate,
}

func isDirective(name string) bool {
	return findDirective(name) != nil || harmless[name] != "" || foreign[name] != ""
}

// applyForeign deals with a directive that Muster does not support.
func applyForeign(b *syntax.ServerBlock, s *syntax.Statement) error {
	name := s.Name()
	if reason, ok := harmless[name]; ok {
		return b.NoEffect(reason)(nil)
	}
	if advice, ok := foreign[name]; ok {
		return s.Blame(name, syntax.Unsupported(advice)(nil))
	}
	advice := "muster -plugins lists those that there are"
	switch {
	case strings.ContainsAny(name, "{}"):
		advice = "a brace needs white space on both sides"
	case s.Braced && strings.ContainsAny(name, ".:"):
		advice = "if it starts a server block, close the one before with }"
	case len(s.Unset) > 0:
		advice = fmt.Sprintf("the variable %q is not set", s.Unset[0])
	}
	return s.At.Errorf("%q is not a directive: %s", s.Words[0], advice)
}
