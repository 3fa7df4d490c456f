package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"time"

	"github.com/miekg/dns"
	"github.com/prometheus/client_golang/prometheus"

	"musterdns.io/muster/internal/config/flags"
	"musterdns.io/muster/internal/diff"
	"musterdns.io/muster/server"
)

const diffUsage = `Usage: muster diff --against ADDR [--kubeconfig FILE] [-conf FILE] [FLAGS]

Asks a running server for every name that the cluster implies, and reports where Muster would answer
otherwise, and why. Give it the flags or the Corefile that Muster would run with. It only reads the
cluster, and asks no upstream. It exits 1 if a difference is not one of the deliberate ones.
`

// diffSyncLimit is how long diff waits for the cluster to be read.
const diffSyncLimit = time.Minute

// diffVerb compares a running server with a private one.
func diffVerb(args []string, out io.Writer) error {
	f, err := flags.ParseDiff(args, os.LookupEnv)
	if err != nil {
		return err
	}
	if f.Help {
		fmt.Fprint(out, diffUsage)
		f.Usage(out)
		return nil
	}
	c, err := f.Load()
	if err != nil {
		return err
	}
	log := newLogger(os.Stderr, slog.LevelWarn)
	captureLibraryLogs(log)
	zones, err := server.ReadZones(c, diffSyncLimit, log)
	if err != nil {
		return err
	}
	ours := server.New(server.Options{Log: slog.New(slog.DiscardHandler), Registry: prometheus.NewRegistry()})
	defer ours.Close()
	if err := ours.Apply(c, zones); err != nil {
		return err
	}

	report, err := diff.Run(context.Background(), diff.Options{
		Authority: ours.Pipeline().Authorities[0], Ours: ours.Addrs()[0], Theirs: f.Against, Rate: f.Rate,
		Progress: func(done, total int) {
			if done%(5*f.Rate) == 0 {
				fmt.Fprintf(os.Stderr, "asked %d of %d\n", done, total)
			}
		},
	})
	if err != nil {
		return err
	}
	return printDifferences(out, report, f.Against.String())
}

// printDifferences lists them under their reasons, the unexpected last, where they are seen.
func printDifferences(out io.Writer, report *diff.Report, against string) error {
	var reasons []diff.Reason
	groups, unexpected := map[diff.Reason][]diff.Difference{}, 0
	for _, d := range report.Differences {
		if !slices.Contains(reasons, d.Reason) {
			reasons = append(reasons, d.Reason)
		}
		groups[d.Reason] = append(groups[d.Reason], d)
		if !d.Reason.Deliberate {
			unexpected++
		}
	}
	width := max(len(against), len("Muster")) + 1
	for _, reason := range reasons {
		fmt.Fprintf(out, "%s (%d)\n", reason.Text, len(groups[reason]))
		for _, d := range groups[reason] {
			name := d.Question.Name.String()
			if d.Question.Addr.IsValid() {
				name = d.Question.Addr.String()
			}
			fmt.Fprintf(out, "  %s %s\n    %-*s %s\n    %-*s %s\n", name, dns.Type(d.Question.Type), width, against+":", d.Theirs, width, "Muster:", d.Ours)
		}
		fmt.Fprintln(out)
	}
	fmt.Fprintf(out, "%d questions: %d the same, %d different on purpose, %d unexpected.\n",
		report.Asked, report.Asked-len(report.Differences), len(report.Differences)-unexpected, unexpected)
	if unexpected > 0 {
		return errors.New("some differences are unexpected")
	}
	return nil
}
