package perf

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"

	"github.com/miekg/dns"
	"k8s.io/client-go/rest"

	"musterdns.io/muster/perf/load"
	"musterdns.io/muster/perf/report"
	"musterdns.io/muster/perf/synth"
)

// EchoCommand is the first argument with which Run starts this same program as the UDP echo. The
// program must then pass its second argument to [Echo].
const EchoCommand = "echo"

// Echo sends back every datagram that reaches a loopback address, until the context ends.
func Echo(ctx context.Context, address string) error {
	parsed, err := netip.ParseAddrPort(address)
	if err != nil {
		return fmt.Errorf("the echo's address %q: %w", address, err)
	}
	return load.Echo(ctx, parsed)
}

// answers is the readiness of a server that has no probe: it answers the first few queries rightly.
func answers(w load.Workload, count int) func(context.Context, instance) error {
	return func(ctx context.Context, s instance) error { return load.Verify(ctx, s.dns, w, count) }
}

func echo(w load.Workload) (program, error) {
	self, err := os.Executable()
	return program{
		name: report.Echo, path: self,
		configure: func(s instance) ([]string, error) { return []string{EchoCommand, s.dns.String()}, nil },
		ready:     answers(w, 1),
	}, err
}

func knot(model *synth.Cluster) program {
	const settings = `server:
  rundir: %[1]q
  listen: %[2]v@%[3]d
  udp-workers: 1
  tcp-workers: 1
  background-workers: 1
database:
  storage: %[1]q
log:
  - target: stderr
    any: info
template:
  - id: default
    storage: %[1]q
    journal-content: none
    zonefile-sync: -1
zone:
`
	return program{
		name: report.Knot, path: "knotd", versionFlag: "--version",
		configure: func(s instance) ([]string, error) {
			config := fmt.Appendf(nil, settings, s.dir, s.dns.Addr(), s.dns.Port())
			for origin, records := range model.ZoneFiles() {
				if err := os.WriteFile(filepath.Join(s.dir, origin+"zone"), records, 0o600); err != nil {
					return nil, err
				}
				config = fmt.Appendf(config, "  - domain: %s\n", origin)
			}
			path := filepath.Join(s.dir, "knot.conf")
			return []string{"--config", path}, os.WriteFile(path, config, 0o600)
		},
		ready: func(ctx context.Context, s instance) error {
			// A zone that is not loaded yet gives SERVFAIL.
			w, err := load.NewWorkload([]load.Query{{Name: synth.Domain, Type: dns.TypeTXT}, {Name: synth.ReverseZone, Type: dns.TypeTXT}})
			if err != nil {
				return err
			}
			return load.Verify(ctx, s.dns, w, 2)
		},
	}
}

func dnsmasq(upstream netip.AddrPort, w load.Workload) program {
	return program{
		name: "dnsmasq", path: "dnsmasq", versionFlag: "--version",
		configure: func(s instance) ([]string, error) { return append(dnsmasqArgs(s, upstream), "--cache-size=10000"), nil },
		ready:     answers(w, 1),
	}
}

func dnsmasqArgs(s instance, upstream netip.AddrPort) []string {
	return []string{
		// --no-daemon also keeps the user; a change of user would cancel its death with us.
		"--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts", "--log-facility=-",
		"--bind-interfaces", fmt.Sprint("--listen-address=", s.dns.Addr()), fmt.Sprint("--port=", s.dns.Port()),
		fmt.Sprintf("--server=%v#%d", upstream.Addr(), upstream.Port()),
	}
}

// kubeDNS is the two servers of its pod, with their stock arguments. The third container only probes them.
func kubeDNS(api *rest.Config, upstream netip.AddrPort, w load.Workload) program {
	return program{
		name: report.KubeDNS, path: "dnsmasq",
		configure: func(s instance) ([]string, error) {
			// The default of 150 lookups at once is fewer than the generator has in flight.
			args := append(dnsmasqArgs(s, upstream), "--cache-size=1000", "--no-negcache", "--dns-loop-detect", "--dns-forward-max=1500")
			for _, zone := range []string{"cluster.local", "in-addr.arpa", "ip6.arpa"} {
				args = append(args, fmt.Sprintf("--server=/%s/%v#%d", zone, s.backendDNS.Addr(), s.backendDNS.Port()))
			}
			// Only out of debug mode does dnsmasq serve several TCP connections at once.
			return append(args[1:], "--keep-in-foreground", "--pid-file=", "--user=root", "--group="), nil
		},
		ready: answers(w, 100),
		backend: &program{
			name: "kube-dns", path: "kube-dns", versionFlag: "--version",
			configure: func(s instance) ([]string, error) {
				kubeconfig, err := writeKubeconfig(s, api)
				return []string{
					"--kubecfg-file=" + kubeconfig, "--domain=" + synth.Domain, "--nameservers=" + upstream.String(), "--initial-sync-timeout=5m",
					fmt.Sprint("--dns-bind-address=", s.dns.Addr()), fmt.Sprint("--dns-port=", s.dns.Port()), fmt.Sprint("--healthz-port=", s.probe.Port()),
				}, err
			},
			ready: probed("/readiness"),
		},
	}
}

func unbound(upstream netip.AddrPort, w load.Workload) program {
	const settings = `server:
  directory: %q
  interface: %v@%d
  num-threads: 1
  module-config: "iterator"
  do-ip6: no
  do-not-query-localhost: no
  outgoing-interface: 127.0.0.1
  so-reuseport: no
  username: ""
  chroot: ""
  pidfile: ""
  use-syslog: no
forward-zone:
  name: "."
  forward-addr: %v@%d
`
	return program{
		name: "Unbound", path: "unbound", versionFlag: "-V",
		configure: func(s instance) ([]string, error) {
			path := filepath.Join(s.dir, "unbound.conf")
			config := fmt.Appendf(nil, settings, s.dir, s.dns.Addr(), s.dns.Port(), upstream.Addr(), upstream.Port())
			return []string{"-d", "-c", path}, os.WriteFile(path, config, 0o600)
		},
		ready: answers(w, 1),
	}
}
