package client

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc/credentials"

	"musterdns.io/muster/internal/userfile"
)

const (
	// DefaultPort is the port of a push server whose address names none.
	DefaultPort = 9155
	// ServerVariable is the environment variable that names the push server.
	ServerVariable = "MUSTER_PUSH_SERVER"
)

// Options say how to reach the servers. The zero value works in a pod.
type Options struct {
	// Server is the push server, as HOST[:PORT]. A target's authority comes before it. Without
	// either it is $MUSTER_PUSH_SERVER, or else the first nameserver in /etc/resolv.conf.
	Server string
	// Credentials secure the connection to the push server. With them the resolver
	// does not fall back to DNS, which nothing secures, unless InsecureFallback is set.
	Credentials credentials.TransportCredentials
	// InsecureFallback lets the resolver fall back to DNS in spite of Credentials.
	InsecureFallback bool

	// DNSServer is where the fallback asks, as IP[:PORT], in place of the system's resolver.
	DNSServer string
	// DNSInterval is how often the fallback asks. Zero or less means ten seconds.
	DNSInterval time.Duration

	// ServiceConfig is the JSON that the resolver gives its channel. Empty means round_robin.
	// To have grpc.WithDefaultServiceConfig count instead, dial with grpc.WithDisableServiceConfig.
	ServiceConfig string

	resolvConf string // in place of /etc/resolv.conf
}

func (o *Options) resolvConfPath() string { return cmp.Or(o.resolvConf, "/etc/resolv.conf") }

// server returns the push server's host and port.
func (o *Options) server() (string, error) {
	server := cmp.Or(o.Server, strings.TrimSpace(os.Getenv(ServerVariable)))
	if server == "" {
		conf, err := userfile.ReadResolvConf(o.resolvConfPath())
		if err == nil && len(conf.Nameservers) == 0 {
			err = fmt.Errorf("%s has no nameserver", o.resolvConfPath())
		}
		if err != nil {
			return "", fmt.Errorf("no push server is known, so set %s: %w", ServerVariable, err)
		}
		server = conf.Nameservers[0].Addr().String()
	}
	return withPort(server, DefaultPort), nil
}

func withPort(server string, port int) string {
	if _, _, err := net.SplitHostPort(server); err == nil {
		return server
	}
	return net.JoinHostPort(strings.Trim(server, "[]"), strconv.Itoa(port))
}

// complete puts a Service's bare name in the pod's namespace, which the kubelet searches first.
func (o *Options) complete(name string) string {
	if !strings.Contains(name, ".") {
		conf, err := userfile.ReadResolvConf(o.resolvConfPath())
		if err == nil && len(conf.Search) > 0 && strings.Contains(conf.Search[0], ".svc.") {
			return name + "." + strings.TrimSuffix(conf.Search[0], ".") + "."
		}
	}
	return name
}

// port is a target's port: a number, or else a name.
type port struct {
	number uint16
	name   string
}

func parseEndpoint(endpoint string) (name string, p port, err error) {
	name, text, err := net.SplitHostPort(endpoint)
	if err != nil || name == "" || text == "" {
		return "", p, errors.New("it takes NAME:PORT, such as muster:///db.shop:sql")
	}
	if _, err := netip.ParseAddr(name); err == nil {
		return "", p, errors.New("it takes a name, and not an address")
	}
	if strings.Trim(text, "0123456789") != "" {
		return name, port{name: strings.ToLower(text)}, nil
	}
	number, err := strconv.ParseUint(text, 10, 16)
	if err != nil || number == 0 {
		return "", p, fmt.Errorf("%s is not a port number", text)
	}
	return name, port{number: uint16(number)}, nil
}
