package api_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestGeneratedFilesAreCurrent(t *testing.T) {
	t.Chdir("..")
	recorded, err := os.ReadFile("api/generated.sum")
	if err != nil {
		t.Fatal(err)
	}
	sources, _ := filepath.Glob("api/v1alpha1/*.go")
	crds, _ := filepath.Glob("deploy/crds/musterdns.io_*.yaml")
	checked := 0
	for _, path := range append(sources, crds...) {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		if checked++; !strings.Contains(string(recorded), fmt.Sprintf("%x  %s\n", sha256.Sum256(text), path)) {
			t.Errorf("%s has changed: run hack/generate-api", path)
		}
	}
	if checked != strings.Count(string(recorded), "\n") {
		t.Error("files have come or gone: run hack/generate-api")
	}
}
