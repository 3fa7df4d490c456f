package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"musterdns.io/muster/internal/inspect"
)

func (s *settings) suggestCommand() *cobra.Command {
	return &cobra.Command{
		Use: "suggest -n NAMESPACE", Args: cobra.NoArgs, Short: "Print an allow-list from the names that an audit has seen",
		Long: "Prints a DNSPolicy that allows what a namespace's pods have looked up while an allow-list was in Audit.\n" +
			"Its comments say if the record is incomplete.",
		RunE: s.inspecting(func(cmd *cobra.Command, in *inspect.Inspector, _ []string) error {
			namespace := strings.ToLower(s.overrides.Context.Namespace)
			if namespace == "" {
				return errors.New("suggest needs -n NAMESPACE")
			}
			report, err := in.Suggest(cmd.Context(), namespace)
			if err != nil {
				return err
			}
			if len(report.Incomplete) > 0 { // the output may go straight to a file, or to kubectl apply
				defer fmt.Fprintln(cmd.ErrOrStderr(), "kubectl muster: the record is incomplete, and the output says why")
			}
			return s.print(cmd.OutOrStdout(), report)
		}),
	}
}
