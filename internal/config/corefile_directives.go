package config

import (
	"fmt"
	"slices"
	"strings"
)

// directive is one that Muster supports. Its apply gets the right number of arguments.
type directive struct {
	form   form
	repeat repetition
	apply  func(b *serverBlock, args []string) error
}

// repetition is what a second line of a directive does to a block, as in CoreDNS.
type repetition uint8

const (
	once repetition = iota // it is an error
	adds
	firstCounts
	lastCounts
)

var supported = []directive{
	{"acl [ZONE...]", adds, (*serverBlock).acl},
	{"any", adds, (*serverBlock).answerAny},
	{"autopath [ZONE...] SOURCE", lastCounts, (*serverBlock).autopath},
	{"bind ADDRESS...", adds, (*serverBlock).bind},
	{"bufsize [BYTES]", firstCounts, (*serverBlock).bufsize},
	{"cache [TTL] [ZONE...]", once, (*serverBlock).cache},
	{"cancel [DURATION]", lastCounts, (*serverBlock).cancel},
	{"chaos [VERSION] [AUTHOR...]", firstCounts, (*serverBlock).chaos},
	{"debug", adds, (*serverBlock).debug},
	{"errors [stdout]", once, (*serverBlock).logErrors},
	{"file FILE [ZONE...]", adds, (*serverBlock).file},
	{"forward FROM TO...", adds, (*serverBlock).forward},
	{"header", firstCounts, (*serverBlock).header},
	{"health [ADDRESS]", adds, (*serverBlock).health},
	{"hosts [FILE] [ZONE...]", once, (*serverBlock).hosts},
	{"k8s_external [ZONE...]", lastCounts, (*serverBlock).external},
	{"kubernetes [ZONE...]", once, (*serverBlock).kubernetes},
	{"loadbalance [POLICY...]", adds, (*serverBlock).loadbalance},
	{"local", lastCounts, (*serverBlock).local},
	{"log [NAME...] [FORMAT]", adds, (*serverBlock).logQueries},
	{"loop", once, (*serverBlock).loop},
	{"minimal", adds, (*serverBlock).minimal},
	{"multisocket [COUNT]", firstCounts, (*serverBlock).multisocket},
	{"nsid [TEXT...]", once, (*serverBlock).nsid},
	{"pprof [ADDRESS]", once, (*serverBlock).pprof},
	{"prometheus [ADDRESS]", once, (*serverBlock).prometheus},
	{"ready [ADDRESS]", once, (*serverBlock).ready},
	{"reload [INTERVAL] [JITTER]", adds, (*serverBlock).reload},
	{"rewrite [RULE...]", adds, (*serverBlock).rewrite},
	{"root FOLDER", lastCounts, (*serverBlock).setRoot},
	{"template CLASS TYPE [ZONE...]", adds, (*serverBlock).template},
	{"timeouts", adds, (*serverBlock).timeouts},
	{"whoami", adds, (*serverBlock).whoami},
}

func findDirective(name string) (directive, bool) {
	at := slices.IndexFunc(supported, func(d directive) bool { return d.form.name() == name })
	if at < 0 {
		return directive{}, false
	}
	return supported[at], true
}

// Directives returns the names of the directives that a Corefile may use.
func Directives() (names []string) {
	for _, d := range supported {
		names = append(names, d.form.name())
	}
	return names
}

// harmless holds the directives that are accepted though they do nothing, and why they don't.
var harmless = map[string]string{
	"federation": "Kubernetes no longer has federation",
	"metadata":   "nothing in Muster reads metadata",
}

const delegate = "run it in a CoreDNS of its own, and forward those names there"

// foreign holds the directives of CoreDNS, past and present, that Muster lacks, and what to do about each.
var foreign = map[string]string{
	"auto":                "list each zone with a file directive",
	"azure":               delegate,
	"clouddns":            delegate,
	"dns64":               "forward to a resolver that does DNS64",
	"dnssec":              delegate,
	"dnstap":              "use log, or remove it",
	"erratic":             "it is for tests, so remove it",
	"etcd":                delegate,
	"geoip":               delegate,
	"grpc":                "use forward",
	"grpc_server":         "remove it, along with its grpc:// block",
	"https":               "remove it, along with its https:// block",
	"https3":              "remove it, along with its https3:// block",
	"nomad":               delegate,
	"ocp_dnsnameresolver": "remove it if no EgressFirewall rule names a host, and otherwise keep CoreDNS",
	"on":                  "run the command from a lifecycle hook of the pod",
	"proxy":               "write forward in its place, as CoreDNS has required since 1.5",
	"proxyproto":          "turn the PROXY protocol off in the load balancer, and remove it",
	"quic":                "remove it, along with its quic:// block",
	"route53":             delegate,
	"secondary":           "forward the zone to its primary",
	"shed":                "remove it, since every queue is bounded without it",
	"sign":                delegate,
	"tls":                 "remove it, along with its tls:// block; for upstreams over TLS, see forward",
	"trace":               "use log and the metrics, or remove it",
	"transfer":            "remove it if no secondary copies the zone, or have the secondary forward to Muster",
	"tsig":                delegate,
	"view":                "use acl, or blocks on different addresses with bind",
}

func isDirective(name string) bool {
	_, ok := findDirective(name)
	return ok || harmless[name] != "" || foreign[name] != ""
}

// applyForeign deals with a directive that Muster does not support.
func (b *serverBlock) applyForeign(s *statement) error {
	name := s.name()
	if reason, ok := harmless[name]; ok {
		return b.idle(reason)(nil)
	}
	if advice, ok := foreign[name]; ok {
		return s.blame(name, unsupported(advice)(nil))
	}
	advice := "muster -plugins lists those that there are"
	switch {
	case strings.ContainsAny(name, "{}"):
		advice = "a brace needs white space on both sides"
	case s.braced && strings.ContainsAny(name, ".:"):
		advice = "if it starts a server block, close the one before with }"
	case len(s.unset) > 0:
		advice = fmt.Sprintf("the variable %q is not set", s.unset[0])
	}
	return s.at.errorf("%q is not a directive: %s", s.words[0], advice)
}
