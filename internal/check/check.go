// Package check says whether Muster can run a Corefile, and what it will do differently from CoreDNS.
//
// It reads files, and opens no socket. [Run] gives plain results, and [Report.Print] is the one way to show them.
package check

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"

	"musterdns.io/muster/internal/config/flags"
)

// Report is the outcome of a check. With errors it has nothing else, since the rest would describe a file that does not run.
type Report struct {
	Errors []Remark `json:"errors"`
	// Warnings are those that a server would log.
	Warnings []Remark `json:"warnings"`
	// NotChecked is what cannot be known from here, such as a file that only the server's pod has.
	NotChecked []Remark `json:"notChecked"`
	// Differences are in order, the gravest first.
	Differences []Difference `json:"differences"`
}

// Remark is a text, and the place that it is about, if any.
type Remark struct {
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
	Text string `json:"text"`
}

// Difference is a deliberate difference from CoreDNS, at the first use of its directive.
type Difference struct {
	Directive string `json:"directive"`
	Remark
	// Risk is set if something that works today can stop working, or get another answer.
	Risk bool `json:"risk"`
}

// Run checks the Corefile that a server's flags name.
func Run(f *flags.Flags) *Report {
	placed := regexp.MustCompile(`(?s)^([^\n]+?):(\d+): (.*)$`)
	remarks := func(texts ...string) []Remark {
		all := []Remark{}
		for _, text := range texts {
			remark := Remark{Text: f.Machine().Shown(text)}
			if parts := placed.FindStringSubmatch(remark.Text); parts != nil {
				remark.File, remark.Text = parts[1], parts[3]
				remark.Line, _ = strconv.Atoi(parts[2]) // it has only digits
			}
			all = append(all, remark)
		}
		return all
	}
	loaded, err := f.Check()
	if err != nil {
		loaded = new(flags.Report)
	}
	report := &Report{
		Errors: remarks(messages(err)...), Warnings: remarks(loaded.Warnings...), NotChecked: remarks(loaded.NotChecked...), Differences: []Difference{},
	}
	for _, d := range loaded.Differences {
		report.Differences = append(report.Differences, Difference{d.Directive, Remark{f.Machine().Shown(d.At.File), d.At.Line, d.Text}, d.Risk})
	}
	return report
}

// messages returns that of each error that is joined.
func messages(err error) (all []string) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, each := range joined.Unwrap() {
			all = append(all, each.Error())
		}
	} else if err != nil {
		all = append(all, err.Error())
	}
	return all
}

// Err returns why the check fails, or nil.
func (r *Report) Err() error {
	switch len(r.Errors) {
	case 0:
		return nil
	case 1:
		return errors.New("the configuration has 1 error")
	}
	return fmt.Errorf("the configuration has %d errors", len(r.Errors))
}

func (r Remark) String() string {
	if r.File == "" {
		return r.Text
	}
	return fmt.Sprintf("%s:%d: %s", r.File, r.Line, r.Text)
}
