package directive_test

import (
	"testing"

	"go.uber.org/goleak"

	"musterdns.io/muster/internal/test/testserver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// scenario is a Corefile, the files beside it, and lines for CorefileServer.Check.
type scenario struct {
	name, corefile string
	files          []string
	lines          string
}

func run(t *testing.T, scenarios []scenario) {
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) { testserver.StartCorefile(t, s.corefile, s.files...).Check(s.lines) })
	}
}
