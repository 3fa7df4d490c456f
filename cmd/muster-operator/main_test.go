package main

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestMistakesAreNamed(t *testing.T) {
	dir := t.TempDir()
	empty, broken := filepath.Join(dir, "empty"), filepath.Join(dir, "broken")
	for path, text := range map[string]string{empty: "", broken: "clusters: 5"} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	t.Setenv("KUBECONFIG", broken) // It must not be read.
	for args, want := range map[string]string{
		"":                                 "not a pod: give --kubeconfig",
		"--kubeconfig=" + empty:            "names no cluster",
		"--kubeconfig=" + broken:           "--kubeconfig: error loading config file",
		"--kubeconfig=" + dir + "/missing": "no such file",
		"--image=":                         "--image",
		"--image=$(SERVER_IMAGE)":          "--image",
		"--leader":                         "unknown flag: --leader",
		"run":                              `"run" is not a flag`,
	} {
		if err := run(t.Context(), strings.Fields(args), io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", args, err, want)
		}
	}
}

func TestHelpAndVersionNeedNoCluster(t *testing.T) {
	for arg, want := range map[string]string{"--help": "--leader-elect", "--version": "muster-operator dev "} {
		var out strings.Builder
		if err := run(t.Context(), []string{arg}, &out); err != nil || !strings.Contains(out.String(), want) {
			t.Errorf("%s: got %q and %v", arg, &out, err)
		}
	}
}
