package flags_test

import (
	"encoding/json"
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/config/flags"
	"musterdns.io/muster/internal/test/testconfig"
	"musterdns.io/muster/internal/test/testmuster"
	"musterdns.io/muster/server/directive/autopath"
	"musterdns.io/muster/server/directive/datafile"
)

// check returns the warnings and the error of muster check on one directive.
func check(t *testing.T, line string) ([]string, error) {
	report, err := testconfig.FlagsFor(t, testconfig.Block(line)).Check()
	if err != nil {
		return nil, err
	}
	return report.Warnings, nil
}

func TestWhatIsPastALimitIsRefusedInLittleMemory(t *testing.T) {
	flags.WithSpareMemory(t, 32<<20)
	stubs := map[string][]string{}
	for i := range config.MaxStubDomains + 1 {
		stubs[fmt.Sprint("d", i)] = []string{"192.0.2.1"}
	}
	manyStubs, _ := json.Marshal(stubs)
	testconfig.Folder(t, "huge", "", "big/stubDomains", "", "stubs/stubDomains", string(manyStubs))
	for i := range 65 {
		testmuster.WriteFile(t, fmt.Sprint("many/", i), "")
	}
	for _, path := range []string{"huge", "big/stubDomains"} {
		if err := os.Truncate(path, datafile.MaxSize+1); err != nil {
			t.Fatal(err)
		}
	}
	directive := func(line string) func() error {
		return func() error { _, err := check(t, line); return err }
	}
	load := func(args string) func() error {
		return func() error { _, err := testconfig.LoadArgs(args, nil); return err }
	}
	for _, c := range []struct {
		read func() error
		want string
		mib  uint64
	}{
		{directive("hosts huge"), "limit of 3072 MiB", 1},
		{directive("hosts /dev/zero"), "not a regular file", 1},
		{directive("file huge z.test"), "limit of 3072 MiB", 1},
		{directive("autopath huge"), "limit of 64 KiB", 1},
		{load("-conf huge"), "limit of 4 MiB", 1},
		{load("--config-dir big"), "limit of 1 MiB", 1},
		{load("--config-dir many"), "limit of 64 files", 1},
		{load("--config-dir stubs"), "4097 domains, and the limit is 4096", 8},
		{load("--listen " + strings.Repeat(":53,", 257)), "257 addresses, and the limit is 256", 1},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := c.read()
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; err == nil || !strings.Contains(err.Error(), c.want) || used > c.mib<<20 {
			t.Errorf("got %v after allocating %d bytes, want %s within %d MiB", err, used, c.want, c.mib)
		}
	}
}

func TestSettingsFilesAsPeopleSaveThem(t *testing.T) {
	testconfig.Folder(t)
	for form, saved := range testmuster.WaysToSave {
		testmuster.WriteFile(t, "resolv.conf", saved("search a.test b.test\nnameserver 192.0.2.1\n"))
		testmuster.WriteFile(t, "map/stubDomains", saved("{\n\"a.test\": [\"192.0.2.1\"]\n}\n"))
		if a, _ := config.Find[*autopath.Settings](testconfig.Load(t, testconfig.Block("autopath resolv.conf")).Blocks[0]); fmt.Sprint(a.Search) != "[a.test. b.test.]" {
			t.Errorf("%s: the search list is %v", form, a.Search)
		}
		if c, err := testconfig.LoadArgs("--config-dir=map", nil); err != nil || c.Blocks[0].Forwards[0].From.String() != "a.test." {
			t.Errorf("%s: the ConfigMap gives %v", form, err)
		}
	}
}
