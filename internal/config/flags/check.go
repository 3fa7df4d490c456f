package flags

import (
	"errors"

	"musterdns.io/muster/internal/config/corefile"
	"musterdns.io/muster/internal/config/machine"
)

// Report is what an operator should know about a Corefile that loads.
type Report struct {
	// Warnings are those that a server would log.
	Warnings []string
	// NotChecked are the files and interfaces that this machine lacks.
	NotChecked []string
	// Differences are the ways in which Muster will not do as CoreDNS does, under their topics.
	Differences []corefile.Difference
}

// Check loads the Corefile as one that will run on another machine, so the files that it names may be missing.
func (f *Flags) Check() (*Report, error) {
	if f.corefile.path == "" {
		return nil, errors.New("check needs a Corefile: give -conf FILE, or -conf stdin")
	}
	env := f.environment(&machine.Host{Missing: machine.Unknown})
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
