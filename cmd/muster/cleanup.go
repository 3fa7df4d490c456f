package main

import (
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"musterdns.io/muster/internal/node"
)

const cleanupUsage = `Usage: muster cleanup [--stay]

Removes the nftables table, routing rules and routes that --intercept has left on this node.
It needs CAP_NET_ADMIN and the host's network, and changes nothing while an agent answers.

  --stay   then wait for SIGTERM, as a DaemonSet's container must
`

func cleanupVerb(args []string, out io.Writer) error {
	var stops chan os.Signal
	for _, arg := range args {
		switch arg {
		case "--stay", "-stay":
			stops = make(chan os.Signal, 1)
			signal.Notify(stops, syscall.SIGTERM, syscall.SIGINT)
		case "--help", "-help", "-h":
			fmt.Fprint(out, cleanupUsage)
			return nil
		default:
			return fmt.Errorf("unexpected argument %q (see muster cleanup --help)", arg)
		}
	}
	removed, err := node.Cleanup()
	for _, what := range removed {
		fmt.Fprintln(out, "Removed", what)
	}
	if err != nil {
		return err
	}
	fmt.Fprintln(out, "Nothing of Muster's is left on this node.")
	if stops != nil {
		<-stops
	}
	return nil
}
