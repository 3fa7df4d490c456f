package check

import (
	"fmt"
	"io"

	"musterdns.io/muster/internal/terminal"
)

// Print writes the report for a person.
func (r *Report) Print(out io.Writer) {
	switch {
	case len(r.Errors) > 0:
		printList(out, "Muster cannot run this Corefile:", r.Errors)
		return
	case len(r.Warnings) > 0:
		fmt.Fprintln(out, "The Corefile loads, with warnings.")
	default:
		fmt.Fprintln(out, "The Corefile loads, with no warnings.")
	}
	var risks, others []Remark
	for _, d := range r.Differences {
		if d.Text = d.Directive + ": " + d.Text; d.Risk {
			risks = append(risks, d.Remark)
		} else {
			others = append(others, d.Remark)
		}
	}
	printList(out, "\nWarnings:", r.Warnings)
	printList(out, "\nNot checked, because on this machine:", r.NotChecked)
	printList(out, "\nDifferences from CoreDNS that can change what works today:", risks)
	printList(out, "\nDifferences from CoreDNS that need no action:", others)
	fmt.Fprintln(out, "\nOther differences depend on your names, and not on this file. muster diff finds those.")
}

func printList(out io.Writer, heading string, remarks []Remark) {
	if len(remarks) > 0 {
		fmt.Fprintln(out, heading)
	}
	for _, remark := range remarks {
		fmt.Fprintln(out, " ", terminal.OneLine(remark.String()))
	}
}
