package flags

import (
	"errors"
	"fmt"

	"musterdns.io/muster/internal/config/corefile"
	"musterdns.io/muster/internal/config/machine"
)

// Check is the command line of muster check: the server's flags, and one more.
type Check struct {
	*Flags
	JSON bool
}

// ParseCheck reads the command line of muster check.
func ParseCheck(args []string, lookupEnv func(string) (string, bool)) (*Check, error) {
	c, set := new(Check), newFlagSet()
	set.group(verbFlags)
	withoutEnv(toggle(set, &c.JSON, "json", "", "print JSON"))
	var err error
	c.Flags, err = parseVerb(set, args, lookupEnv)
	return c, err
}

const verbFlags = "Flags, besides the server's:"

// parseVerb reads the flags of a verb, which the set has, and the server's, which its help leaves out.
func parseVerb(set *flagSet, args []string, lookupEnv func(string) (string, bool)) (*Flags, error) {
	f, err := parseWith(set, new(machine.Host), args, lookupEnv)
	set.groups = set.groups[:1]
	return f, err
}

// ParseInPod reads the arguments and variables of a container that runs CoreDNS or Muster, to check or rehearse its configuration from elsewhere.
func ParseInPod(pod *machine.Mounts, args []string, env map[string]string) (*Flags, error) {
	f, err := parseWith(newFlagSet(), pod, args, lookupIn(env))
	if err == nil && f.kubeDNSFlag() != "" {
		return nil, fmt.Errorf("--%s is a flag of kube-dns, which has no Corefile: use muster diff with its flags", f.kubeDNSFlag())
	}
	return f, err
}

func lookupIn(env map[string]string) func(string) (string, bool) {
	return func(name string) (string, bool) {
		value, ok := env[name]
		return value, ok
	}
}

// Machine returns where the configuration will run.
func (f *Flags) Machine() machine.Machine { return f.machine }

// Report is what an operator should know about a Corefile that loads.
type Report struct {
	// Warnings are those that a server would log.
	Warnings []string
	// NotChecked are the files and interfaces that this machine lacks.
	NotChecked []string
	// Differences are the ways in which Muster will not do as CoreDNS does, the gravest first.
	Differences []corefile.Difference
}

// Check loads the Corefile as one that will run on another machine, so the files that it names may be missing.
// Its error joins all that the file has.
func (f *Flags) Check() (*Report, error) {
	if f.corefile.path == "" {
		return nil, errors.New("check needs a Corefile: give -conf FILE, or -conf stdin")
	}
	env := f.environment(f.machine)
	if _, here := f.machine.(*machine.Host); here {
		env.Machine = &machine.Host{Missing: machine.Unknown}
	}
	env.Thorough = true
	file, err := f.readCorefile(env)
	if err != nil {
		return nil, err
	}
	if err := f.overlay(file.Config()); err != nil {
		return nil, err
	}
	return &Report{Warnings: file.Config().Warnings, NotChecked: file.NotChecked(), Differences: file.Differences()}, nil
}
