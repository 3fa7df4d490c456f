package main

import (
	"regexp"
	"strings"
	"testing"
)

func TestReleasedFlagsStay(t *testing.T) {
	var help strings.Builder
	if err := run(t.Context(), []string{"--help"}, &help); err != nil {
		t.Fatal(err)
	}
	for flag := range strings.FieldsSeq("image kubeconfig leader-elect http version") {
		if !regexp.MustCompile(`(?m)^ {6}--` + flag + `[ \[]`).MatchString(help.String()) {
			t.Errorf("--%s is gone (see docs/reference/stability.md)", flag)
		}
	}
}
