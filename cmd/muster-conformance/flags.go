package main

import (
	"errors"
	"fmt"
	"io"
	"net/netip"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/clientcmd"

	"musterdns.io/muster/conformance"
	"musterdns.io/muster/internal/build"
)

const help = `muster-conformance tests a Kubernetes cluster's DNS server, of any make, from outside.
It creates Services, endpoints and Pods in three fresh namespaces, asks the server about them
over UDP and TCP, and removes the namespaces, also on Ctrl-C.

Usage:
  muster-conformance --server ADDR [--kubeconfig FILE] [--endpoint-cidr CIDRS] [flags]

Flags:
%s
A check's ID starts with its group:
  spec/     every statement of the Kubernetes DNS specification 1.1.0, by section
  e2e/      the DNS cases of Kubernetes' end-to-end tests
  extras/   what CoreDNS gives beyond the specification, and people rely on
  wire/     the rules of DNS: negative answers, EDNS, truncation, TCP
  hijack/   attempts to take over the reverse name of a documentation address
  mcs/      multi-cluster Services (KEP-1645), with --clusterset-domain

Examples:
  # Everything, from a place that reaches the cluster's Services
  muster-conformance --server 10.96.0.10

  # The specification alone, on an API server without nodes, for CI
  muster-conformance --kubeconfig admin.conf --server 127.0.0.1:5353 \
      --endpoint-cidr 198.18.0.0/16,fd00:18::/64 --run ^spec/ --junit dns.xml

Exit status: 0 if every check passed or was skipped; 1 if one failed or the run could not be
made; 2 for a usage error; 130 if interrupted.
`

// version is set by the linker for a release.
var version string

type command struct {
	options     conformance.Options
	junit, json string
	quiet       bool
}

// parse returns pflag.ErrHelp once it has written the help or the version.
func parse(args []string, stdout io.Writer) (cmd command, err error) {
	o := &cmd.options
	flags := pflag.NewFlagSet("muster-conformance", pflag.ContinueOnError)
	flags.SortFlags = false
	flags.SetOutput(io.Discard)
	flags.Usage = func() { fmt.Fprintf(stdout, help, flags.FlagUsagesWrapped(100)) }
	servers := flags.StringSlice("server", nil, "the server's `ADDR`, an IP with an optional port; with several, each must pass")
	kubeconfig := flags.String("kubeconfig", "", "the cluster's kubeconfig `FILE` (default: as kubectl, or the Pod's own account)")
	kubeContext := flags.String("context", "", "the `NAME` of the kubeconfig's context (default: its current one)")
	flags.StringVar(&o.Domain, "domain", conformance.DefaultDomain, "the cluster's `DOMAIN`")
	flags.StringVar(&o.ClustersetDomain, "clusterset-domain", "", "also check multi-cluster Services in this `DOMAIN`, such as clusterset.local; needs the CRD of ServiceImports")
	cidrs := flags.StringSlice("endpoint-cidr", nil, "unused `CIDRS`, one a family and at least a /24 or /120, where the server gives "+
		"hand-made endpoints PTRs; needed for those checks where no Pod can run")
	flags.StringVar(&o.Image, "image", conformance.DefaultImage, "the Pods' `IMAGE`, which needs a sleep command")
	run := flags.String("run", "", "run only the checks whose ID matches the `REGEXP`")
	skip := flags.String("skip", "", "leave out the checks whose ID matches the `REGEXP`")
	flags.DurationVar(&o.Timeout, "timeout", conformance.DefaultTimeout, "the `TIME` that the server may take to show each change; make it outlast any cache")
	flags.IntVar(&o.Services, "services", conformance.DefaultServices, "the `NUMBER` of Services in e2e/22-many-services")
	flags.StringVar(&cmd.junit, "junit", "", "write the report as JUnit XML to `FILE`")
	flags.StringVar(&cmd.json, "json", "", "write the report as JSON to `FILE`")
	flags.BoolVar(&cmd.quiet, "quiet", false, "print no progress")
	showVersion := flags.Bool("version", false, "print the version")
	if err := flags.Parse(args); err != nil {
		return cmd, err
	}

	switch {
	case *showVersion:
		fmt.Fprintln(stdout, "muster-conformance", build.Read(version))
		return cmd, pflag.ErrHelp
	case flags.NArg() > 0:
		return cmd, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case len(*servers) == 0:
		return cmd, errors.New("--server is required")
	case o.Timeout <= 0:
		return cmd, errors.New("--timeout must be above zero")
	case o.Services <= 0:
		return cmd, errors.New("--services must be above zero")
	case cmd.junit != "" && filepath.Clean(cmd.junit) == filepath.Clean(cmd.json):
		return cmd, errors.New("--junit and --json name the same file")
	}
	for _, text := range *servers {
		server, err := parseServer(strings.TrimSpace(text))
		if err != nil {
			return cmd, err
		}
		o.Servers = append(o.Servers, server)
	}
	for _, text := range *cidrs {
		cidr, err := netip.ParsePrefix(strings.TrimSpace(text))
		if err != nil {
			return cmd, fmt.Errorf("--endpoint-cidr: %q is not a range such as 198.18.0.0/16", text)
		}
		o.EndpointCIDRs = append(o.EndpointCIDRs, cidr)
	}
	if o.Run, err = parsePattern("--run", *run); err != nil {
		return cmd, err
	}
	if o.Skip, err = parsePattern("--skip", *skip); err != nil {
		return cmd, err
	}
	if err := o.Validate(); err != nil {
		return cmd, err
	}

	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = *kubeconfig
	o.Cluster, err = clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: *kubeContext}).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return cmd, errors.New("--kubeconfig: no cluster is configured")
	}
	if err != nil {
		return cmd, fmt.Errorf("--kubeconfig: %w", err)
	}
	return cmd, nil
}

// parseServer takes no host name, since looking it up would send DNS elsewhere.
func parseServer(text string) (netip.AddrPort, error) {
	if server, err := netip.ParseAddrPort(text); err == nil {
		return server, nil
	}
	bare := text
	if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		bare = text[1 : len(text)-1]
	}
	addr, err := netip.ParseAddr(bare)
	if err != nil {
		return netip.AddrPort{}, fmt.Errorf("--server: %q is not an address such as 10.96.0.10, 127.0.0.1:5353 or [::1]:5353", text)
	}
	return netip.AddrPortFrom(addr, 53), nil
}

func parsePattern(flag, text string) (*regexp.Regexp, error) {
	if text == "" {
		return nil, nil
	}
	pattern, err := regexp.Compile(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	return pattern, nil
}
