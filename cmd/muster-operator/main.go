// Command muster-operator runs Muster as a ClusterDNS says. See docs/guides/operator.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/go-logr/logr"
	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"musterdns.io/muster/internal/build"
	"musterdns.io/muster/internal/operator"
)

// version is set by the linker for a release.
var version string

func main() {
	// The libraries' loggers may be set only before any goroutine can use them.
	log.SetLogger(newLog(os.Stdout))
	klog.SetLogger(newLog(os.Stdout))
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "muster-operator:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, out io.Writer) error {
	var options operator.Options
	flags := pflag.NewFlagSet("muster-operator", pflag.ContinueOnError)
	flags.SortFlags = false
	flags.StringVar(&options.Image, "image", "localhost/muster:dev", "the server's `IMAGE`, for a ClusterDNS that names none")
	kubeconfig := flags.String("kubeconfig", "", "manage the cluster that this `FILE` names, and not the pod's own")
	flags.BoolVar(&options.LeaderElect, "leader-elect", false, "work only while holding the Lease kube-system/muster-operator of that cluster")
	flags.StringVar(&options.HTTP, "http", "", "serve /health and /metrics at this `ADDR`")
	showVersion, help := flags.Bool("version", false, "print the version"), flags.BoolP("help", "h", false, "print this")
	switch err := flags.Parse(args); {
	case err != nil:
		return fmt.Errorf("%w (see muster-operator --help)", err)
	case *help:
		fmt.Fprint(out, "Usage: muster-operator [FLAGS]\n\nRuns Muster as the cluster's ClusterDNS says, and reports on DNS policies.\n\n", flags.FlagUsages())
		return nil
	case *showVersion:
		fmt.Fprintln(out, "muster-operator", build.Read(version))
		return nil
	case flags.NArg() > 0:
		return fmt.Errorf("%q is not a flag (see muster-operator --help)", flags.Arg(0))
	case options.Image == "" || strings.ContainsAny(options.Image, " \t\r\n$"):
		return fmt.Errorf("--image: %q is not the name of an image", options.Image)
	}
	cluster, err := connect(*kubeconfig)
	if err != nil {
		return err
	}
	options.Log = newLog(out)
	return operator.Run(ctx, cluster, options)
}

func newLog(out io.Writer) logr.Logger { return logr.FromSlogHandler(slog.NewTextHandler(out, nil)) }

// connect never falls back to kubectl's default cluster, whose DNS nobody meant to replace.
func connect(kubeconfig string) (*rest.Config, error) {
	if kubeconfig == "" {
		cluster, err := rest.InClusterConfig()
		if errors.Is(err, rest.ErrNotInCluster) {
			return nil, errors.New("this is not a pod: give --kubeconfig FILE")
		}
		return cluster, err
	}
	// The deferred loader would take the pod's own cluster in place of an empty file.
	file, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: kubeconfig}).Load()
	if err != nil {
		return nil, fmt.Errorf("--kubeconfig: %w", err)
	}
	cluster, err := clientcmd.NewDefaultClientConfig(*file, &clientcmd.ConfigOverrides{}).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("--kubeconfig: %s names no cluster", kubeconfig)
	} else if err != nil {
		return nil, fmt.Errorf("--kubeconfig: %w", err)
	}
	return cluster, nil
}
