// Package flags reads the command line and the environment, and loads the configuration that they stand for.
//
// That comes from one of three places: the flags themselves, a Corefile, or kube-dns's flags and ConfigMap. The flags that
// combine with any of these are then laid over it, and last of all it is derived what each cluster must watch.
package flags

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"musterdns.io/muster/internal/adminapi"
	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/config/machine"
	"musterdns.io/muster/internal/config/parse"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/ptr"
	"musterdns.io/muster/zone"
)

// Flags is a parsed command line.
type Flags struct {
	// Help and Version ask for those in place of a server.
	Help, Version bool

	// Plugins asks for the list of directives. PidFile and Quiet are as in CoreDNS.
	Plugins, Quiet bool
	PidFile        string

	config.Process

	machine   machine.Machine
	lookupEnv func(string) (string, bool)

	set      *flagSet
	corefile corefileFlags
	kubeDNS  kubeDNSFlags
	tenancy  tenancyFlags

	kubeconfig, manifests string
	listen                []config.Listen
	domain                wire.Name
	clustersetDomain      wire.Name
	ttl                   uint32
	pods                  zone.PodNames
	allowFrom             ptr.Ranges

	upstreams  []config.Upstream
	stubs      []config.StubDomain
	policy     config.Policy
	failover   bool
	cacheBytes int64
	serveStale time.Duration
	filterAAAA bool

	guard                    ptr.Guard
	serviceRanges, podRanges ptr.Ranges
	reserved                 []string

	http, admin string
	lameduck    time.Duration
	debug       bool
}

var (
	guardModes = map[string]ptr.Mode{"off": ptr.Off, "standard": ptr.Standard, "verified": ptr.Verified}
	policies   = map[string]config.Policy{"random": config.Random, "round-robin": config.RoundRobin, "round_robin": config.RoundRobin, "ordered": config.Ordered, "sequential": config.Ordered}
)

// Parse reads a command line, and the environment for the flags that it lacks.
func Parse(args []string, lookupEnv func(string) (string, bool)) (*Flags, error) {
	return parseWith(newFlagSet(), new(machine.Host), args, lookupEnv)
}

func parseWith(set *flagSet, m machine.Machine, args []string, lookupEnv func(string) (string, bool)) (*Flags, error) {
	f := &Flags{set: set, machine: m, lookupEnv: lookupEnv}
	f.define()
	if err := f.set.read(args, lookupEnv); err != nil {
		return nil, fmt.Errorf("%w (see muster --help)", err)
	}
	return f, nil
}

func (f *Flags) define() {
	fs := f.set
	fs.hidden(func() { withoutEnv(toggle(fs, &f.Help, "h", "", "")) })

	fs.group("Where the cluster is (in a pod, give neither):")
	scalar(fs, &f.kubeconfig, "kubeconfig", "FILE", "", "watch the API server that this file names", parse.Verbatim)
	scalar(fs, &f.manifests, "manifests", "PATH", "", "serve a file or folder of Kubernetes YAML or JSON, and follow its edits; - is standard input", parse.Verbatim)

	fs.group("Cluster names:")
	list(fs, &f.listen, "listen", "ADDRS", "answer here, over UDP and TCP", parse.Listen).DefValue = ":53"
	scalar(fs, &f.domain, "domain", "NAME", "cluster.local", "the cluster domain", parse.ClusterDomain)
	scalar(fs, &f.clustersetDomain, "clusterset-domain", "NAME", "", "serve multi-cluster Services (ServiceImports) in this domain, usually clusterset.local", parse.ClusterDomain)
	scalar(fs, &f.ttl, "ttl", "SECONDS", "30", "how long clients may cache an answer, also a negative one, 0 to 3600", parse.TTL)
	scalar(fs, &f.pods, "pods", "MODE", "disabled",
		"names like 10-1-2-3.NAMESPACE.pod: disabled, insecure (any address), or verified (a Pod's own; watches all Pods)", parse.PodMode)
	list(fs, &f.allowFrom, "allow-from", "CIDRS", "answer only these clients, and refuse others", parse.Range).DefValue = "all"

	fs.group("Other names (refused unless an upstream is given):")
	list(fs, &f.upstreams, "upstream", "ADDRS", "forward to IP[:PORT], tls://IP[:PORT][%NAME], the same with https://, or the servers in a resolv.conf file", f.parseFlagUpstream)
	fs.add("stub-domain", "DOMAIN=ADDRS", "", "forward this domain to its own servers; repeatable, and the longest match wins", f.addStubs)
	scalar(fs, &f.policy, "upstream-policy", "NAME", "random", "which upstream is asked first: random, round-robin or ordered", parse.Choice(policies))
	toggle(fs, &f.failover, "failover", "true", "try a second upstream early when the first is slow, and after SERVFAIL or REFUSED")
	scalar(fs, &f.cacheBytes, "cache-size", "BYTES", "16Mi", "memory for forwarded answers", parse.Bytes)
	scalar(fs, &f.serveStale, "serve-stale", "DURATION", "1h", "how long an expired answer may stand in for a failing upstream, at most 1h; 0 turns it off", parseStale)
	toggle(fs, &f.filterAAAA, "filter-aaaa", "", "withhold IPv6 addresses, for a cluster that cannot reach them")

	fs.group("Reverse names, and name capture:")
	scalar(fs, &f.guard.Mode, "ptr-guard", "MODE", "standard",
		"which endpoints may name an address: off (all), standard (those that Kubernetes' controller keeps), "+
			"or verified (those with a Pod in their namespace; watches all Pods, and is implied by --pods verified)", parse.Choice(guardModes))
	list(fs, &f.guard.Allow, "ptr-allow", "CIDRS", "addresses that hand-made endpoints may name too", parse.Range)
	list(fs, &f.serviceRanges, "service-cidr", "CIDRS", "service ranges, beyond those that the ServiceCIDR API shows", parse.Range)
	list(fs, &f.podRanges, "pod-cidr", "CIDRS", "pod ranges, whose unknown reverse names are denied and not forwarded", parse.Range)
	list(fs, &f.reserved, "reserved-namespaces", "LIST", "never publish these namespaces; one named com, for example, captures example.com", parse.Namespace)

	f.defineTenancy()
	f.defineGRPC()
	f.defineMirror()
	f.defineAgent()
	f.defineCorefile()
	f.defineKubeDNS()

	fs.group("Operation:")
	scalar(fs, &f.http, "http", "ADDR", ":9153", "serve /health, /ready and /metrics here, or off", parseOptionalHostPort)
	scalar(fs, &f.admin, "admin", "ADDR", adminapi.DefaultAddr, "serve kubectl muster, muster explain and /debug/pprof here, at the path of a Unix socket, or off", parseAdmin)
	scalar(fs, &f.lameduck, "lameduck", "DURATION", "", "go on answering for at least this long after SIGTERM", parse.Duration)
	toggle(fs, &f.debug, "debug", "", "log more")
	withoutEnv(toggle(fs, &f.Version, "version", "", "print the version"))
	withoutEnv(toggle(fs, &f.Help, "help", "", "print this"))
}

// Usage writes the list of flags.
func (f *Flags) Usage(w io.Writer) { f.set.help(w) }

// StrayVariables returns the names in an environment that look like those of flags, and set nothing.
func (f *Flags) StrayVariables(environ []string) []string { return f.set.strays(environ) }

func (f *Flags) parseFlagUpstream(text string) (config.Upstream, error) {
	return parse.Upstream(f.machine, text, false)
}

func parseOptionalHostPort(text string) (string, error) {
	// An empty variable counts as unset, so a word must say it too.
	if text == "" || strings.EqualFold(text, "off") {
		return "", nil
	}
	return parse.HostPort(text)
}

func parseAdmin(text string) (string, error) {
	if adminapi.IsSocket(text) {
		return text, nil
	}
	return parseOptionalHostPort(text)
}

func parseStale(text string) (time.Duration, error) {
	d, err := parse.Duration(text)
	if d > config.MaxStale {
		err = fmt.Errorf("%s is more than the limit of one hour", text)
	}
	return d, err
}

// addStubs takes DOMAIN=ADDRS, and more of them in the same list, since a variable cannot be repeated.
func (f *Flags) addStubs(text string) error {
	first := len(f.stubs)
	for _, item := range parse.SplitList(strings.ReplaceAll(text, ";", ",")) {
		if domainText, rest, ok := strings.Cut(item, "="); ok {
			domain, err := parse.Domain(domainText)
			if err != nil {
				return err
			}
			f.stubs, item = append(f.stubs, config.StubDomain{Domain: domain}), rest
		}
		if len(f.stubs) == first {
			break
		}
		if item != "" {
			upstream, err := f.parseFlagUpstream(item)
			if err != nil {
				return err
			}
			stub := &f.stubs[len(f.stubs)-1]
			stub.Upstreams = append(stub.Upstreams, upstream)
		}
	}
	for _, stub := range f.stubs[first:] {
		if len(stub.Upstreams) == 0 {
			return fmt.Errorf("%s has no address", stub.Domain)
		}
	}
	if len(f.stubs) == first {
		return errors.New("it takes DOMAIN=ADDRS, such as corp.example=192.0.2.53")
	}
	return nil
}
