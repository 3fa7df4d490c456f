package directive_test

import (
	"strings"
	"testing"

	"musterdns.io/muster/internal/test/testserver"
)

func TestExplainBlamesUnreadImportsAndNotTheSync(t *testing.T) {
	s := testserver.StartCorefile(t, ".:0 {\nbind 127.0.0.1\nkubernetes cluster.local clusterset.local {\nmulticluster clusterset.local\n}\n}\n")
	onlyZone(s).SetImportsRead(false)
	e, err := s.Explain(t.Context(), "web.a.svc.clusterset.local", "A", "127.0.0.1")
	if err != nil {
		t.Fatal(err)
	}
	if steps := strings.Join(e.Steps, "\n"); !strings.Contains(steps, "ServiceImports") || strings.Contains(steps, "has not synced") {
		t.Errorf("the steps are:\n%s", steps)
	}
}
