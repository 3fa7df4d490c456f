package main

import (
	"bytes"
	"os"
	"testing"
)

func TestTheTypesAreCurrent(t *testing.T) {
	t.Chdir("../..")
	want, err := generate()
	if err != nil {
		t.Fatal(err)
	}
	if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, want) {
		t.Errorf("%s is stale: run go run ./hack/generate-kube", path)
	}
}
