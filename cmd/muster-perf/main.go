// Command muster-perf measures Muster beside its peers. docs/internals/measurement.md gives the method.
package main

import (
	"context"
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
	"musterdns.io/muster/perf/report"
)

const usage = `Usage: muster-perf [flags] [scenario...]

Measures Muster beside its peers against a real API server, all on loopback, and exits with
status 1 if a bar is missed, a scenario fails or a peer is missing. It needs Linux and two idle
cores. The first run at each size spends some minutes filling the API server.

Scenarios: %s (all by default)
The first runs at every size, and the others at the largest.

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

// command is what the arguments ask for.
type command struct {
	perf.Options
	fill            bool
	from            []string
	json, out, page string
}

func parse(args []string) (c command, err error) {
	c.Progress = os.Stderr
	if cache, err := os.UserCacheDir(); err == nil {
		c.DataDir = filepath.Join(cache, "muster", "perf")
	}
	var sizes []string
	for _, size := range perf.Sizes() {
		sizes = append(sizes, size.Name)
	}
	flags := pflag.NewFlagSet("muster-perf", pflag.ContinueOnError)
	flags.SortFlags = false
	flags.Usage = func() { fmt.Printf(usage, strings.Join(perf.Scenarios(), ", "), flags.FlagUsages()) }
	flags.StringSliceVar(&sizes, "sizes", sizes, "the clusters: `names`, or SERVICES/ENDPOINTS")
	flags.StringSliceVar(&c.Peers, "peers", perf.Peers(), "the cluster scenario's peers, by their `names`; may be empty. Other scenarios use only coredns")
	flags.StringVar(&c.Muster, "muster", "", "the server's `path` (default: beside this program, or on PATH)")
	flags.StringVar(&c.Baseline, "baseline", "", "the `path` of another Muster, such as the last release, to compare with in cluster, miss, new-sockets, getaddrinfo and diagnostics")
	paths := map[string]*string{}
	for _, name := range perf.Programs() {
		paths[name] = flags.String(name, "", "that peer's `path` (default: on PATH)")
	}
	flags.IntVar(&c.Rounds, "rounds", 7, "rounds of load for each server, at the largest size")
	flags.DurationVar(&c.RoundTime, "round-time", time.Second, "length of a round")
	flags.DurationVar(&c.FloodTime, "flood-time", 45*time.Second, "length of the flood")
	flags.DurationVar(&c.LoadTime, "load-time", 30*time.Second, "length of the load in force-tcp, tls, slow-upstream and connections")
	flags.StringVar(&c.DataDir, "data", c.DataDir, "`folder` that keeps filled clusters between runs")
	flags.BoolVar(&c.fill, "fill", false, "only fill the API server for each size")
	flags.StringVar(&c.ProfileDir, "profiles", "", "save Muster's CPU and heap profiles in this `folder`")
	flags.StringVar(&c.json, "json", "", "also write the report to this `file`, as JSON")
	flags.StringVar(&c.out, "out", "", "also write JSON, Markdown and charts in this `folder`")
	flags.StringVar(&c.page, "publish", "", "put the results and the sizing table in this Markdown `page`, and the charts and JSON beside it")
	flags.StringSliceVar(&c.from, "from", nil, "measure nothing, and report from these JSON `files`; a later file's results replace an earlier one's")
	if err := flags.Parse(args); err != nil {
		return c, err
	}
	c.Scenarios, c.Programs = flags.Args(), map[string]string{}
	for name, path := range paths {
		c.Programs[name] = *path
	}
	for _, text := range sizes {
		size, err := perf.ParseSize(text)
		if err != nil {
			return c, err
		}
		c.Sizes = append(c.Sizes, size)
	}
	if c.page != "" {
		return c, report.CheckPage(c.page)
	}
	return c, nil
}

func run(ctx context.Context, args []string) error {
	if len(args) == 2 && args[0] == perf.EchoCommand {
		return perf.Echo(ctx, args[1])
	}
	if len(args) == 1 && args[0] == perf.NamespaceCommand {
		return perf.RunInNamespace(ctx, os.Stdin, os.Stdout)
	}
	c, err := parse(args)
	if err != nil {
		return err
	} else if c.fill {
		return perf.Fill(ctx, c.Options)
	}
	results, err := c.report(ctx)
	if len(results.Results) == 0 {
		return err
	}
	// A run that was cut short is saved, but not published.
	if c.page != "" && err == nil {
		err = results.Publish(c.page)
	}
	err = errors.Join(err, results.WriteMarkdown(os.Stdout))
	if c.json != "" {
		err = errors.Join(err, results.WriteJSON(c.json))
	}
	if c.out != "" {
		err = errors.Join(err, results.Save(c.out))
	}
	if faults := results.Faults(); len(faults) > 0 {
		err = errors.Join(err, fmt.Errorf("the run did not pass:\n  %s", strings.Join(faults, "\n  ")))
	}
	return err
}

func (c command) report(ctx context.Context) (results report.Report, err error) {
	if len(c.from) == 0 {
		return perf.Run(ctx, c.Options)
	}
	for _, path := range c.from {
		later, err := report.Read(path)
		if err == nil {
			err = results.Amend(later)
		}
		if err != nil {
			return report.Report{}, err
		}
	}
	return results, nil
}
