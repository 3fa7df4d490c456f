package config

import (
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"musterdns.io/muster/internal/wire"
)

func TestDataFilesAsPeopleSaveThem(t *testing.T) {
	corefileFolder(t)
	asWindows := func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }
	for form, saved := range map[string]func(string) string{
		"CRLF and a BOM": func(text string) string { return "\ufeff" + asWindows(text) },
		"CR":             func(text string) string { return strings.ReplaceAll(text, "\n", "\r") },
		"tabs":           func(text string) string { return strings.ReplaceAll(text, " ", "\t") },
		"UTF-16": func(text string) string {
			text, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(asWindows(text))
			return text
		},
	} {
		corefileWrite(t, "hosts", saved("192.0.2.1 a.test b.test # c.test\n192.0.2.2 d.test\n"))
		corefileWrite(t, "db", saved("@ 60 SOA ns admin 1 1 1 1 60\nwww A 192.0.2.1\n"))
		corefileWrite(t, "resolv.conf", saved("search a.test b.test\nnameserver 192.0.2.1\n"))
		corefileWrite(t, "map/stubDomains", saved("{\n\"a.test\": [\"192.0.2.1\"]\n}\n"))

		if hosts, skipped, err := (&Hosts{File: "hosts"}).Read(); fmt.Sprint(hosts, skipped.First, err) != "[{192.0.2.1 [a.test. b.test.]} {192.0.2.2 [d.test.]}] [] <nil>" {
			t.Errorf("%s: the hosts are %v, %q, %v", form, hosts, skipped.First, err)
		}
		if data, err := (&ZoneFile{File: "db", Zone: wire.MustName("z.test")}).Read(); err != nil || len(data.Records) != 2 || data.Records[1].Header().Name != "www.z.test." {
			t.Errorf("%s: the zone is %v, %v", form, data, err)
		}
		if search, err := readSearch("resolv.conf"); fmt.Sprint(search, err) != "[a.test. b.test.] <nil>" {
			t.Errorf("%s: the search list is %v, %v", form, search, err)
		}
		if c, err := loadKubeDNS("--config-dir=map", nil); err != nil || c.Blocks[0].Forwards[0].From.String() != "a.test." {
			t.Errorf("%s: the ConfigMap gives %v", form, err)
		}
	}
}

func TestWhatIsPastALimitIsRefusedInLittleMemory(t *testing.T) {
	stubs := map[string][]string{}
	for i := range maxStubDomains + 1 {
		stubs[fmt.Sprint("d", i)] = []string{"192.0.2.1"}
	}
	manyStubs, _ := json.Marshal(stubs)
	corefileFolder(t, "huge", "", "big/stubDomains", "", "line", "::1"+strings.Repeat(" a", 4<<20), "stubs/stubDomains", string(manyStubs))
	for i := range maxConfigMapFiles + 1 {
		corefileWrite(t, fmt.Sprint("many/", i), "")
	}
	for _, path := range []string{"huge", "big/stubDomains"} {
		if err := os.Truncate(path, 1<<30); err != nil {
			t.Fatal(err)
		}
	}
	hosts := func(file string) func() error {
		return func() error { _, _, err := (&Hosts{File: file}).Read(); return err }
	}
	load := func(args string) func() error {
		return func() error { _, err := loadKubeDNS(args, nil); return err }
	}
	for _, c := range []struct {
		read func() error
		want string
		mib  uint64
	}{
		{hosts("huge"), "limit of 16 MiB", 1},
		{hosts("line"), "limit of 100000 names", 96},
		{hosts("/dev/zero"), "not a regular file", 1},
		{func() error { _, err := (&ZoneFile{File: "huge", Zone: wire.Root}).Read(); return err }, "limit of 16 MiB", 1},
		{func() error { _, err := readSearch("huge"); return err }, "limit of 64 KiB", 1},
		{load("-conf huge"), "limit of 1 MiB", 1},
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

// FuzzHosts checks that the entries of any file, written out again, give themselves.
func FuzzHosts(f *testing.F) {
	f.Add("192.0.2.1 a.test *.B.test. # c\n\n::ffff:192.0.2.2\td\\.e f..g\nfe80::1%eth0 \\035h\nnonsense\n")
	f.Fuzz(func(t *testing.T, text string) {
		hosts, skipped, err := parseHosts("hosts", text)
		if err != nil {
			return
		}
		if len(skipped.First) != min(skipped.Count, MaxSkipped) {
			t.Fatalf("%d lines of %d are reported", len(skipped.First), skipped.Count)
		}
		var written strings.Builder
		for _, host := range hosts {
			written.WriteString(host.Addr.String())
			for _, name := range host.Names {
				written.WriteString(" " + strings.NewReplacer("#", `\035`, `\ `, `\032`).Replace(name.String()))
			}
			written.WriteString("\n")
		}
		if again, skipped, err := parseHosts("hosts", written.String()); err != nil || skipped.Count > 0 || !reflect.DeepEqual(again, hosts) {
			t.Fatalf("%q gives %v, %q, %v", &written, again, skipped.First, err)
		}
	})
}
