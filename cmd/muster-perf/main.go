// Command muster-perf measures Muster beside its peers. docs/performance.md gives the method.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"musterdns.io/muster/perf"
)

const usage = `Usage: muster-perf [flags] [scenario...]

Measures Muster beside its peers against a real API server, all on loopback, and exits with
status 1 if a bar is missed. It needs Linux and two idle cores. The first run at each size spends
some minutes filling the API server.

Scenarios: %s (all by default)

Flags:
%s`

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:])
	stop()
	if err != nil && !errors.Is(err, pflag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "muster-perf:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	if len(args) == 2 && args[0] == perf.EchoCommand {
		return perf.Echo(ctx, args[1])
	}
	opts := perf.Options{Progress: os.Stderr}
	if cache, err := os.UserCacheDir(); err == nil {
		opts.DataDir = filepath.Join(cache, "muster", "perf")
	}
	flags := pflag.NewFlagSet("muster-perf", pflag.ContinueOnError)
	flags.SortFlags = false
	flags.Usage = func() { fmt.Printf(usage, strings.Join(perf.Scenarios(), ", "), flags.FlagUsages()) }
	flags.StringVar(&opts.Muster, "muster", "", "the server's `path` (default: beside this program, or on PATH)")
	flags.IntVar(&opts.Services, "services", 16_000, "Services in the cluster")
	flags.IntVar(&opts.Endpoints, "endpoints", 150_000, "endpoints in the cluster")
	flags.BoolVar(&opts.PagedLists, "paged-lists", false, "make the API server refuse streaming lists, as older ones do")
	flags.IntVar(&opts.Rounds, "rounds", 9, "rounds of load for each server")
	flags.DurationVar(&opts.RoundTime, "round-time", 1500*time.Millisecond, "length of a round")
	flags.DurationVar(&opts.FloodTime, "flood-time", 45*time.Second, "length of the flood")
	flags.StringVar(&opts.DataDir, "data", opts.DataDir, "`folder` that keeps filled clusters between runs")
	flags.StringVar(&opts.ProfileDir, "profiles", "", "save Muster's CPU and heap profiles in this `folder`")
	jsonPath := flags.String("json", "", "also write the report to this `file`, as JSON")
	if err := flags.Parse(args); err != nil {
		return err
	}
	opts.Scenarios = flags.Args()

	report, err := perf.Run(ctx, opts)
	if len(report.Results) > 0 {
		err = errors.Join(err, report.WriteMarkdown(os.Stdout), writeJSON(*jsonPath, report))
	}
	if missed := report.Missed(); len(missed) > 0 {
		err = errors.Join(err, fmt.Errorf("bars were missed:\n  %s", strings.Join(missed, "\n  ")))
	}
	return err
}

func writeJSON(path string, report perf.Report) error {
	if path == "" {
		return nil
	}
	data, err := json.MarshalIndent(report, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(data, '\n'), 0o644)
}
