// Muster is a DNS server for Kubernetes. This program has the flags, the verbs,
// the signals and the exit codes. The server itself is package server.
package main

import (
	"fmt"
	"io"
	"maps"
	"os"
	"runtime/debug"
	"slices"
	"strings"

	"musterdns.io/muster/internal/build"
	"musterdns.io/muster/internal/config/flags"
	"musterdns.io/muster/internal/logqueue"
	"musterdns.io/muster/internal/terminal"
)

const usage = `Muster is a DNS server for Kubernetes.

Usage:
  muster                                             serve the cluster that this pod runs in
  muster --kubeconfig FILE --listen 127.0.0.1:1053   serve a cluster from outside
  muster --manifests PATH --listen 127.0.0.1:1053    serve YAML files, with no cluster
  muster -conf Corefile                              do what CoreDNS would with that file
  muster check -conf Corefile                        check it, and list what differs from CoreDNS
  muster diff --against ADDR --kubeconfig FILE       compare a running server's answers with Muster's
  muster watch --server ADDR NAME TYPE               print a name's records, and each change as it comes
  muster explain NAME TYPE --from NAMESPACE/POD      ask a running server how it answers a pod, step by step
  muster certs DIR                                   write the certificates that replicas and agents need
  muster --mirror ADDR --mirror-certs DIR ...        answer on a node, from a replica's stream
  muster cleanup                                     remove what --intercept has left on this node
  muster relay SOCKET                                connect kubectl muster to an agent's admin socket

Lists take commas. Each flag is an environment variable too, as --ptr-guard is MUSTER_PTR_GUARD,
except kube-dns's, -dns.port, -p, and those that only print.
`

func main() {
	debug.SetTraceback("single") // the image's file capability turns Go's default off
	if err := run(os.Args[1:], os.Stdout); err != nil {
		stderr := logqueue.New(os.Stderr)
		fmt.Fprintln(stderr, "muster:", terminal.OneLine(err.Error()))
		stderr.Flush()
		os.Exit(1)
	}
}

// verbs are what the program does in place of serving.
var verbs = map[string]func(args []string, out io.Writer) error{
	"check": checkVerb, "diff": diffVerb, "watch": watchVerb, "explain": explainVerb, "certs": certsVerb, "cleanup": cleanupVerb, "relay": relayVerb,
}

func run(args []string, out io.Writer) error {
	if len(args) == 0 || strings.HasPrefix(args[0], "-") {
		return runServer(args, out)
	}
	if verb := verbs[args[0]]; verb != nil {
		return verb(args[1:], out)
	}
	return fmt.Errorf("%.100q is not a flag, or one of %s (see muster --help)", args[0], strings.Join(slices.Sorted(maps.Keys(verbs)), ", "))
}

func runServer(args []string, out io.Writer) error {
	f, err := flags.Parse(args, os.LookupEnv)
	switch {
	case err != nil:
		return err
	case f.Help:
		fmt.Fprint(out, usage)
		f.Usage(out)
		return nil
	case f.Version:
		fmt.Fprintln(out, "muster", build.Read(version))
		return nil
	case f.Plugins:
		listDirectives(out)
		return nil
	}
	f.RunAs(os.Args[0])
	return serve(f, out)
}
