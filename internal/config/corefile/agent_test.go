package corefile_test

import (
	"slices"
	"testing"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/test/testconfig"
	"musterdns.io/muster/server/directive/dnstap"
	"musterdns.io/muster/server/directive/transfer"
)

func TestAnAgentOpensNoPortForCollectorsAndSendsNoNotify(t *testing.T) {
	testconfig.Folder(t)
	corefile := testconfig.Block("kubernetes cluster.local; dnstap listen tcp://:6000; dnstap /s; transfer { to 192.0.2.1 }")
	for wantSockets, args := range map[int][]string{2: nil, 1: {"--mirror=a", "--mirror-certs=d", "--listen=169.254.20.10"}} {
		c := testconfig.Load(t, corefile, args...)
		lines, _ := config.Find[dnstap.Lines](c.Blocks[0])
		rules, _ := config.Find[transfer.Rules](c.Blocks[0])
		warned := slices.ContainsFunc(c.Warnings, func(warning string) bool {
			return testconfig.Says(warning, "Corefile:3: dnstap: ...an agent opens no port")
		})
		if isAgent := args != nil; len(lines) != wantSockets || rules[0].Notify == isAgent || warned != isAgent {
			t.Errorf("with %q there are %v and %v, and the warnings %q", args, lines, rules, c.Warnings)
		}
	}
}
