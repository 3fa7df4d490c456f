package main

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/pflag"

	"musterdns.io/muster/internal/certs"
)

const certsUsage = `Usage: muster certs DIR [FLAGS]

Writes the mirror's certificates: a CA in DIR, a pair for the replicas in DIR/server,
and a pair for the agents in DIR/client. If DIR has a CA already, it renews the pairs.

`

// certsVerb is the verb that issues the mirror's certificates.
func certsVerb(args []string, out io.Writer) error {
	set := pflag.NewFlagSet("certs", pflag.ContinueOnError)
	set.SetOutput(io.Discard)
	days := set.Int("days", int(certs.PairLifetime.Hours()/24), "how long the pairs last")
	rotate := set.Bool("rotate-ca", false, "replace the CA; old and new pairs accept each other")
	retire := set.Bool("retire-ca", false, "stop trusting the CA before, once every side has a new pair")
	switch err := set.Parse(args); {
	case errors.Is(err, pflag.ErrHelp):
		fmt.Fprint(out, certsUsage, set.FlagUsages())
		return nil
	case err != nil:
		return fmt.Errorf("%w (see muster certs --help)", err)
	case set.NArg() != 1 || set.Arg(0) == "":
		return errors.New("certs takes one folder (see muster certs --help)")
	case *days < 1 || *days > 3650:
		return errors.New("--days takes 1 to 3650")
	}

	dir, now, did := set.Arg(0), time.Now(), "Kept the CA"
	ca, err := certs.ReadDir(dir)
	switch {
	case err != nil:
	case ca == nil && (*rotate || *retire):
		err = fmt.Errorf("%s has no CA to rotate or retire", dir)
	case ca == nil:
		did = "Made a CA"
		ca, err = certs.NewAuthority(now)
	case *rotate:
		did = "Replaced the CA"
		ca, err = ca.Rotate(now)
	}
	if err != nil {
		return err
	}
	if *retire {
		ca, did = ca.Retire(), did+", dropped the one before"
	}
	lifetime := min(time.Duration(*days)*24*time.Hour, ca.NotAfter().Sub(now))
	if err := ca.WriteDir(dir, now, lifetime); err != nil {
		return err
	}
	fmt.Fprintf(out, "%s, and wrote two pairs that last until %s.\nGive %[3]s/server to the replicas and %[3]s/client to the agents, and keep %[3]s/ca.key from both.\n",
		did, now.Add(lifetime).Format(time.DateOnly), dir)
	return nil
}
