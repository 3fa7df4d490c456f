package config

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"musterdns.io/muster/internal/wire"
)

// readHosts returns a hosts file with one name to a line.
func readHosts(file string) (text string, skipped []string, err error) {
	var lines strings.Builder
	r, escapes := Reading{Room: 1 << 20}, strings.NewReplacer("#", `\035`, `\ `, `\032`)
	err = (&Hosts{File: file, Zones: everyZone()}).Read(&r, func(name wire.Name, addr netip.Addr) {
		fmt.Fprintln(&lines, addr, escapes.Replace(name.String()))
	})
	return lines.String(), r.Skipped, err
}

func readOwners(file string) (owners []wire.Name, err error) {
	err = (&ZoneFile{File: file, Zone: wire.MustName("z.test")}).Read(&Reading{Room: 1 << 20}, func(r Record) { owners = append(owners, r.Owner) })
	return owners, err
}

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

		if hosts, skipped, err := readHosts("hosts"); hosts != "192.0.2.1 a.test.\n192.0.2.1 b.test.\n192.0.2.2 d.test.\n" || skipped != nil || err != nil {
			t.Errorf("%s: the hosts are %q, %q, %v", form, hosts, skipped, err)
		}
		if owners, err := readOwners("db"); fmt.Sprint(owners, err) != "[z.test. www.z.test.] <nil>" {
			t.Errorf("%s: the zone is %v, %v", form, owners, err)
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
	withSpareMemory(t, 32<<20)
	stubs := map[string][]string{}
	for i := range maxStubDomains + 1 {
		stubs[fmt.Sprint("d", i)] = []string{"192.0.2.1"}
	}
	manyStubs, _ := json.Marshal(stubs)
	corefileFolder(t, "huge", "", "big/stubDomains", "", "line", "::1"+strings.Repeat(" a", 1<<19), "stubs/stubDomains", string(manyStubs))
	for i := range maxConfigMapFiles + 1 {
		corefileWrite(t, fmt.Sprint("many/", i), "")
	}
	for _, path := range []string{"huge", "big/stubDomains"} {
		if err := os.Truncate(path, MaxDataFile+1); err != nil {
			t.Fatal(err)
		}
	}
	hosts := func(file string) func() error {
		return func() error { _, _, err := readHosts(file); return err }
	}
	load := func(args string) func() error {
		return func() error { _, err := loadKubeDNS(args, nil); return err }
	}
	for _, c := range []struct {
		read func() error
		want string
		mib  uint64
	}{
		{hosts("huge"), "limit of 3072 MiB", 1},
		{hosts("line"), "do not fit in 1 MiB", 96},
		{hosts("/dev/zero"), "not a regular file", 1},
		{func() error { _, err := readOwners("huge"); return err }, "limit of 3072 MiB", 1},
		{func() error { _, err := readSearch("huge"); return err }, "limit of 64 KiB", 1},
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

// FuzzHosts checks that the entries of any file, written out again, give themselves.
func FuzzHosts(f *testing.F) {
	f.Add("192.0.2.1 a.test *.B.test. # c\n\n::ffff:192.0.2.2\td\\.e f..g\nfe80::1%eth0 \\035h\nnonsense\n")
	file := filepath.Join(f.TempDir(), "hosts")
	f.Fuzz(func(t *testing.T, text string) {
		corefileWrite(t, file, text)
		hosts, _, err := readHosts(file)
		if err != nil {
			return
		}
		corefileWrite(t, file, hosts)
		if again, skipped, err := readHosts(file); err != nil || skipped != nil || again != hosts {
			t.Fatalf("%q gives %q, %q, %v", hosts, again, skipped, err)
		}
	})
}
