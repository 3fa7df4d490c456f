package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"musterdns.io/muster/internal/inspect"
	"musterdns.io/muster/internal/wire"
)

func (s *settings) policyCommand() *cobra.Command {
	var domainText string
	cmd := &cobra.Command{
		Use: "policy -n NAMESPACE", Args: cobra.NoArgs, Short: "Show the DNS rules of a namespace, and what is wrong with them",
		Long: "Shows the rules for a namespace's pods in the order in which they decide, where each comes from, and each problem. It exits 1 if there is a problem.\n" +
			"It reads only the API server, and needs no operator. Without -n it takes the context's namespace.",
		RunE: s.inspecting(func(cmd *cobra.Command, in *inspect.Inspector, _ []string) error {
			domain, err := wire.ParseName(domainText)
			if err != nil {
				return fmt.Errorf("--cluster-domain: %w", err)
			}
			namespace, _, err := s.kubeconfig().Namespace()
			if err != nil && in.Cluster != nil {
				return err
			}
			report, err := in.Policy(cmd.Context(), strings.ToLower(namespace), domain)
			if err != nil {
				return err
			}
			if err := s.print(cmd.OutOrStdout(), report); err != nil || len(report.Problems) == 0 {
				return err
			}
			return errReported
		}),
	}
	cmd.Flags().StringVar(&domainText, "cluster-domain", "cluster.local", "the cluster's `DOMAIN`, in which no rule applies")
	return cmd
}
