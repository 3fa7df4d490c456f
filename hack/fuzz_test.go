package hack_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// fakeGo stands in for go, whose race at the end of a run cannot be had on demand.
const fakeGo = `#!/bin/sh
if [ "$1" = list ]; then echo "example.test/p $SOURCE"; else printf %s "$OUTPUT"; exit "$STATUS"; fi
`

func TestFuzzForgivesOnlyTheEndOfItsOwnTime(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{"go": fakeGo, "source": "func FuzzA(f *testing.F) {\n"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := os.ReadFile("fuzz"); err != nil { // so that go test's cache knows of the script
		t.Fatal(err)
	}
	const (
		progress = "fuzz: elapsed: 0s, gathering baseline coverage: 0/1 completed\nfuzz: elapsed: 3s, execs: 9 (3/sec), new interesting: 0 (total: 1)\n"
		head     = "--- FAIL: FuzzA (3.01s)\n"
		deadline = "    context deadline exceeded\n"
		tail     = "FAIL\nexit status 1\nFAIL\texample.test/p\t3.020s\n"
	)
	for name, c := range map[string]struct {
		output, status string
		passes         bool
	}{
		"a pass":                      {progress + "PASS\n", "0", true},
		"the end of the time":         {progress + head + deadline + tail, "1", true},
		"the same without seeds":      {"warning: starting with empty corpus\n" + progress + head + deadline + tail, "1", true},
		"the end while minimizing":    {progress + "fuzz: minimizing 40-byte failing input file\n" + head + deadline + tail, "1", false},
		"a finding with those words":  {progress + head + deadline + "    Failing input written to testdata/fuzz/FuzzA/1\n" + tail, "1", false},
		"a seed with those words":     {"failure while testing seed corpus entry: FuzzA/seed#0\n" + head + deadline + tail, "1", false},
		"a deadline of the test's":    {head + "    a_test.go:9: context deadline exceeded\n" + tail, "1", false},
		"a package that cannot build": {"FAIL\texample.test/p [build failed]\n", "1", false},
		"a silent death":              {progress, "137", false},
	} {
		cmd := exec.Command("./fuzz", "3s", "./p")
		cmd.Env = append(os.Environ(), "PATH="+dir+":"+os.Getenv("PATH"), "SOURCE="+dir+"/source", "OUTPUT="+c.output, "STATUS="+c.status)
		if out, err := cmd.CombinedOutput(); (err == nil) != c.passes || !strings.Contains(string(out), c.output) {
			t.Errorf("%s gives %v:\n%s", name, err, out)
		}
	}
}
