package main

import (
	"regexp"
	"strings"
	"testing"
)

func TestReleasedFlagsStay(t *testing.T) {
	var help strings.Builder
	_, _ = parse([]string{"--help"}, &help) // the error only says that help was asked for
	for flag := range strings.FieldsSeq("server kubeconfig context domain endpoint-cidr image run skip timeout services junit json quiet version") {
		if !regexp.MustCompile(`(?m)^ {6}--` + flag + `[ \[]`).MatchString(help.String()) {
			t.Errorf("--%s is gone (see docs/reference/stability.md)", flag)
		}
	}
}
