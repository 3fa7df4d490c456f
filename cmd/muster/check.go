package main

import (
	"fmt"
	"io"
	"os"
	"strings"

	"musterdns.io/muster/internal/config/corefile"
	"musterdns.io/muster/internal/config/flags"
)

const checkUsage = `Usage: muster check -conf FILE [FLAGS]

Loads a Corefile, with no cluster and no sockets. It exits 1 on an error.
Otherwise it lists the warnings, and what Muster will do differently from CoreDNS.
It takes the server's flags, some of which change that list.
`

// checkVerb is the verb that validates a Corefile.
func checkVerb(args []string, out io.Writer) error {
	f, err := flags.Parse(args, os.LookupEnv)
	if err != nil {
		return err
	}
	if f.Help {
		fmt.Fprint(out, checkUsage)
		return nil
	}
	report, err := f.Check()
	if err != nil {
		return err
	}
	if len(report.Warnings) == 0 {
		fmt.Fprintln(out, "The Corefile loads, with no warnings.")
	} else {
		fmt.Fprintln(out, "The Corefile loads, with warnings.")
	}
	printList(out, "Warnings:", report.Warnings)
	printList(out, "Not checked, because on this machine:", report.NotChecked)

	fmt.Fprintln(out, "\nDifferences from CoreDNS:")
	topic := ""
	for _, d := range report.Differences {
		if d.Topic != topic {
			topic = d.Topic
			fmt.Fprintln(out, " ", oneLine(topic))
		}
		fmt.Fprintln(out, "    -", oneLine(d.Text))
	}
	return nil
}

func printList(out io.Writer, heading string, lines []string) {
	if len(lines) > 0 {
		fmt.Fprintln(out, "\n"+heading)
	}
	for _, line := range lines {
		fmt.Fprintln(out, " ", oneLine(line))
	}
}

// listDirectives answers CoreDNS's -plugins.
func listDirectives(out io.Writer) { fmt.Fprintln(out, strings.Join(corefile.Directives(), "\n")) }
