package main

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestPagesAreCurrent(t *testing.T) {
	t.Chdir("../..")
	// go test keeps a result until a file that the test has looked at changes, and cannot see what go build reads.
	if err := filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		if path == ".git" && entry.IsDir() {
			return fs.SkipDir
		}
		return err
	}); err != nil {
		t.Fatal(err)
	}
	for path, write := range pages {
		var want page
		if err := write(&want); err != nil {
			t.Fatalf("%s: %v", path, err)
		}
		if got, err := os.ReadFile(path); err != nil || string(got) != want.String() {
			t.Errorf("%s is stale: run go run ./hack/generate-reference", path)
		}
	}
}

func TestAFieldNeedsADescription(t *testing.T) {
	spec := schema{Type: "object", Description: "Spec.", Properties: map[string]schema{"bare": {Type: "string"}}}
	if err := writeField(new(page), "spec", "spec", spec, false); err == nil || !strings.Contains(err.Error(), "spec.bare") {
		t.Errorf("got %v", err)
	}
}
