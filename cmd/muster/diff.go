package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"

	"musterdns.io/muster/internal/config/flags"
	"musterdns.io/muster/internal/diff"
	"musterdns.io/muster/internal/diff/replay"
)

const diffUsage = `Usage: muster diff --against ADDR [--kubeconfig FILE] [-conf FILE] [--queries FILE] [FLAGS]

Asks a running server for the names that the cluster and the Corefile imply, and for those in a log of real
queries. It reports where Muster would answer otherwise, and why. Give it the flags or the Corefile that
Muster would run with. It only reads the cluster. It exits 1 if a difference is not a deliberate one.
`

// diffVerb compares a running server with what Muster would answer.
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
	log := newLogger(os.Stderr, slog.LevelWarn)
	captureLibraryLogs(log)
	options := diff.Options{
		Flags: f.Flags, Against: diff.Server{Addr: f.Against.String(), TCP: f.TCP}, From: f.From, Relay: f.Relay,
		Rate: f.Rate, OutsideRate: f.OutsideRate, Log: log, Progress: os.Stderr,
	}
	if f.Queries != "" {
		if options.Traffic, err = replay.ReadFile(f.Queries); err != nil {
			return fmt.Errorf("--queries: %w", err)
		}
	}
	report, err := diff.Run(context.Background(), options)
	if err != nil {
		return err
	}
	return printReport(out, report, f.JSON)
}
