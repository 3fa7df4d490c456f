package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/pflag"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"

	"musterdns.io/muster/grpcapi/client"
	"musterdns.io/muster/internal/terminal"
	"musterdns.io/muster/internal/userfile"
)

const watchUsage = `Usage: muster watch --server ADDR [FLAGS] NAME [TYPE]

Prints a name's records, then each change as it comes, from a server that runs with --grpc.
NAME is SERVICE.NAMESPACE, or the whole name of a Service, an endpoint or a port.
TYPE is A (the default), AAAA, SRV or CNAME. A lost stream is taken up again.

`

// watchFlags is the command line of muster watch.
type watchFlags struct {
	server, name, qtype       string
	json, tls, help           bool
	ca, cert, key, serverName string
}

func parseWatch(args []string) (*watchFlags, *pflag.FlagSet, error) {
	f, set := &watchFlags{qtype: "A"}, pflag.NewFlagSet("watch", pflag.ContinueOnError)
	set.SetOutput(io.Discard)
	set.SortFlags = false
	set.StringVar(&f.server, "server", strings.TrimSpace(os.Getenv(client.ServerVariable)), fmt.Sprintf("the server's `HOST[:PORT]`; the port is %d if left out", client.DefaultPort))
	set.BoolVar(&f.json, "json", false, "print a line of JSON for each change")
	set.BoolVar(&f.tls, "tls", false, "use TLS; each flag below implies it")
	set.StringVar(&f.ca, "ca", "", "trust the CAs in this `FILE`, and not the system's")
	set.StringVar(&f.cert, "cert", "", "present the client certificate in this `FILE`")
	set.StringVar(&f.key, "key", "", "the `FILE` with its key")
	set.StringVar(&f.serverName, "server-name", "", "expect this `NAME` in the server's certificate")
	set.BoolVarP(&f.help, "help", "h", false, "print this")
	if err := set.Parse(args); err != nil || f.help {
		return f, set, err
	}
	f.name = set.Arg(0)
	if set.NArg() == 2 {
		f.qtype = strings.ToUpper(set.Arg(1))
	}
	for _, name := range []string{"ca", "cert", "key", "server-name"} {
		if set.Changed(name) && set.Lookup(name).Value.String() == "" {
			return f, set, fmt.Errorf("--%s is empty", name)
		}
		f.tls = f.tls || set.Changed(name)
	}
	switch {
	case f.server == "":
		return f, set, errors.New("watch needs --server ADDR")
	case strings.Contains(f.server, "/"):
		return f, set, fmt.Errorf("--server: %.100q is not HOST[:PORT]", f.server)
	case set.NArg() < 1 || set.NArg() > 2:
		return f, set, errors.New("watch takes a name and a type")
	case !slices.Contains([]string{"A", "AAAA", "SRV", "CNAME"}, f.qtype):
		return f, set, fmt.Errorf("the type %.20q cannot be watched: give A, AAAA, SRV or CNAME", set.Arg(1))
	case (f.cert == "") != (f.key == ""):
		return f, set, errors.New("--cert and --key go together")
	}
	return f, set, nil
}

func (f *watchFlags) credentials() (credentials.TransportCredentials, error) {
	config := &tls.Config{ServerName: f.serverName, MinVersion: tls.VersionTLS12}
	if f.ca != "" {
		text, err := userfile.ReadPEMOnce(f.ca)
		if err != nil {
			return nil, fmt.Errorf("--ca: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("--ca: %s holds no certificate", f.ca)
		}
	}
	if f.cert != "" {
		cert, certErr := userfile.ReadPEMOnce(f.cert)
		key, keyErr := userfile.ReadPEMOnce(f.key)
		pair, err := tls.X509KeyPair(cert, key)
		if err := cmp.Or(certErr, keyErr, err); err != nil {
			return nil, fmt.Errorf("--cert with --key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return credentials.NewTLS(config), nil
}

// watchVerb prints a name's records as they change, until it is interrupted.
func watchVerb(args []string, out io.Writer) error {
	flags, set, err := parseWatch(args)
	if err != nil {
		return fmt.Errorf("%w (see muster watch --help)", err)
	}
	if flags.help {
		fmt.Fprint(out, watchUsage, set.FlagUsages())
		return nil
	}
	options := client.Options{Server: flags.server}
	if flags.tls {
		if options.Credentials, err = flags.credentials(); err != nil {
			return err
		}
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	printer := recordPrinter{out: out, qtype: flags.qtype, json: flags.json}
	for state, err := range client.Watch(ctx, flags.name, options) {
		switch s := status.Convert(err); {
		case err == nil:
			if err := printer.print(state); err != nil {
				return err
			}
		case printer.last == nil || s.Code() == codes.InvalidArgument || s.Code() == codes.PermissionDenied:
			return fmt.Errorf("watching at %s: %s", flags.server, s.Message())
		default:
			fmt.Fprintln(os.Stderr, "muster: reconnecting:", terminal.OneLine(s.Message()))
		}
	}
	return nil
}
