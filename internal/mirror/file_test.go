package mirror

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"musterdns.io/muster/internal/test/cases"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/ptr"
	"musterdns.io/muster/zone"
)

func decodeBytes(file []byte, now time.Time) (*Snapshot, error) {
	return decodeFile(io.NewSectionReader(bytes.NewReader(file), 0, int64(len(file))), now)
}

func encodeBytes(s State) []byte {
	var file bytes.Buffer
	_ = encodeFile(&file, s, sampleTaken) // a buffer does not fail
	return file.Bytes()
}

const samplePath = "testdata/v1.snapshot"

var sampleTaken = time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)

// sampleState has something in every field of the format.
func sampleState() State {
	z, http := zone.New(), []zone.Port{{Name: "http", Number: 80}}
	z.ReplaceNamespaces([]zone.Namespace{{Name: "shop", Tenant: "red"}, {Name: "common", Tenant: "blue", Shared: true}})
	z.SetServiceRange(zone.ServiceRange{Prefixes: []netip.Prefix{netip.MustParsePrefix("10.96.0.0/12")}})
	z.SetPolicy(zone.Policy{Namespace: "shop", Name: "own", Spec: `{"block":["ads.test"]}`})
	for _, s := range []zone.ServiceSpec{
		{Name: "web", ClusterIPs: addrs("10.96.1.10", "fd00:96::10"), Ports: http, Shared: true, ExternalAddrs: addrs("198.51.100.1")},
		{Name: "db", Headless: true, Selects: true, TolerateUnready: true, ExternalHost: wire.MustName("lb.example.test")},
		{Name: "alias", ExternalName: "example.test"},
	} {
		s.Namespace = "shop"
		z.SetService(must(zone.NewService(s)))
	}
	z.SetSlice(must(zone.NewSlice(zone.SliceSpec{Namespace: "shop", Name: "db-1", Service: "db", Managed: true, Groups: []zone.Group{
		{Ports: []zone.Port{{Name: "sql", Number: 5432}}, Endpoints: []zone.EndpointSpec{{Addr: addrs("10.244.0.5")[0], Hostname: "db-0", Zone: "east"}}},
		{Unready: true, Endpoints: []zone.EndpointSpec{{Addr: addrs("fd00:244::6")[0]}}},
	}})))
	z.SetPod(must(zone.NewPod(zone.PodSpec{Namespace: "shop", Name: "secret-name", Addrs: addrs("10.244.0.5"), Node: "n1"})))
	z.MarkSynced()
	return State{Zone: z, Scope: "sample", Current: func() time.Time { return sampleTaken }, Settings: settingsWith(func(a *zone.Authority) {
		a.TTL, a.Pods, a.Guard.Mode, a.Tenancy, a.Never = 20, zone.PodsVerified, ptr.Verified, zone.TenancyEnforce, []string{"com"}
		a.PodRanges, a.Trusted = ptr.Ranges{netip.MustParsePrefix("10.244.0.0/16")}, ptr.Ranges{netip.MustParsePrefix("192.0.2.0/24")}
	})}
}

// The sample was written by the first release, and is never written again: users have such files.
func TestTheFirstReleasesFileOpens(t *testing.T) {
	file := must(os.ReadFile(samplePath))
	s, err := decodeBytes(file, sampleTaken.Add(time.Hour))
	if err != nil {
		t.Fatal(err)
	}
	want := sampleState()
	if !s.Taken.Equal(sampleTaken) || s.Scope != want.Scope || !s.Settings.Equal(want.Settings) || !slices.Equal(s.Zone.Policies(), want.Zone.Policies()) {
		t.Errorf("it opens as %+v", s)
	}
	a := s.Settings.on(s.Zone)
	for question, want := range map[string]string{
		"web.shop.svc.cluster.local AAAA":           "NOERROR | AAAA fd00:96::10",
		"_http._tcp.web.shop.svc.cluster.local SRV": "NOERROR | SRV 80 web.shop.svc.cluster.local.",
		"_sql._tcp.db.shop.svc.cluster.local SRV":   "NOERROR | SRV 5432 db-0.db.shop.svc.cluster.local.",
		"db.shop.svc.cluster.local AAAA":            "NOERROR | AAAA fd00:244::6",
		"alias.shop.svc.cluster.local CNAME":        "NOERROR | CNAME example.test.",
		"10.244.0.5 PTR":                            "NOERROR | PTR db-0.db.shop.svc.cluster.local.",
		"10-244-0-5.shop.pod.cluster.local A":       "NOERROR | A 10.244.0.5",
		"10-244-0-5.common.pod.cluster.local A":     "NXDOMAIN",
	} {
		if got := cases.Summary(ask(a, question)); got != want {
			t.Errorf("%s gives %s, want %s", question, got, want)
		}
	}
	fresh := encodeBytes(want)
	if !bytes.Equal(encodeBytes(State{Zone: s.Zone, Settings: s.Settings, Scope: s.Scope}), fresh) {
		t.Error("it holds other objects than it was written from")
	}
	if bytes.Contains(fresh, []byte("secret-name")) {
		t.Error("a snapshot holds a Pod's name")
	}
}

func TestAnyDamageIsNoticed(t *testing.T) {
	file := must(os.ReadFile(samplePath))
	for at := range file {
		flipped := slices.Clone(file)
		flipped[at] ^= 1 << (at % 8)
		for _, damaged := range [][]byte{flipped, file[:at], append(slices.Clone(file), file[at])} {
			if _, err := decodeBytes(damaged, sampleTaken); err == nil {
				t.Fatalf("damage at byte %d is not noticed", at)
			}
		}
	}
	file[fileHeader-1]++
	if _, err := decodeBytes(file, sampleTaken); err == nil || !strings.Contains(err.Error(), "has version 2") {
		t.Errorf("a later format gives %v", err)
	}
}

// Reading on past the header would find the file cut short.
func TestAFileOverTheLimitIsNotRead(t *testing.T) {
	header := bytes.NewReader(must(os.ReadFile(samplePath))[:fileHeader])
	if _, err := decodeFile(io.NewSectionReader(header, 0, maxFile+1), sampleTaken); !errors.Is(err, errTooLarge) {
		t.Errorf("it gives %v", err)
	}
}

func TestAgeLimits(t *testing.T) {
	for age, want := range map[time.Duration]bool{maxAge: true, maxAge + time.Second: false, -time.Minute: true, -maxAge: false} {
		if _, err := decodeBytes(must(os.ReadFile(samplePath)), sampleTaken.Add(age)); (err == nil) != want {
			t.Errorf("at the age of %s: %v", age, err)
		}
	}
}

func TestAStartRemovesWhatKilledWritesLeft(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"snapshot", "snapshot" + scratchMark + "1", "other" + scratchMark + "1"} {
		if err := os.WriteFile(filepath.Join(dir, name), nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	must(NewSnapshotter(filepath.Join(dir, "snapshot"), quiet, nil))
	if left := must(os.ReadDir(dir)); len(left) != 2 || left[1].Name() != "snapshot" {
		t.Errorf("the folder has %v", left)
	}
}

func TestTheSnapshotter(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "snapshot")
	k, current := must(NewSnapshotter(path, quiet, nil)), time.Now().Add(-time.Hour).Truncate(time.Second)
	s := State{Zone: zone.New(), Settings: plain, Scope: "all", Current: func() time.Time { return current }}
	if k.look(s); k.Restore("all") != nil {
		t.Fatal("a zone that has not synced was written")
	}

	leftover := path + scratchMark + "1"
	if os.WriteFile(leftover, nil, 0o600) != nil || os.Chtimes(leftover, current, current) != nil || os.WriteFile(path, []byte("junk"), 0o644) != nil {
		t.Fatal("cannot write the folder")
	}
	s.Zone = syncedZone(1)
	k.look(s)
	written := must(os.Stat(path))
	if entries := must(os.ReadDir(dir)); written.Mode().Perm() != 0o600 || len(entries) != 1 {
		t.Errorf("the file's mode is %v, in a folder of %v", written.Mode(), entries)
	}
	if got := k.Restore("all"); !got.Taken.Equal(current) || lookUp(got.Zone, "s0") != firstAnswer {
		t.Errorf("it restores %+v, and the zone was last current at %v", got, current)
	}
	if k.Restore("fewer") != nil || count(k.failures.WithLabelValues("read")) != 1 {
		t.Error("a snapshot of other objects is not refused and counted")
	}

	if k.look(s); !os.SameFile(written, must(os.Stat(path))) {
		t.Error("it was written again, though nothing has changed")
	}
	current = current.Add(refreshPeriod)
	if k.look(s); !k.Restore("all").Taken.Equal(current) {
		t.Error("a quiet zone's snapshot grows old")
	}

	setService(s.Zone, "last", "10.96.9.9")
	ended, end := context.WithCancel(t.Context())
	end()
	k.Publish(s)
	if k.Run(ended); lookUp(k.Restore("all").Zone, "last") == "NXDOMAIN" {
		t.Error("the last state was not written at the end")
	}

	setService(s.Zone, "lost", "10.96.9.8")
	if err := os.RemoveAll(dir); err != nil {
		t.Fatal(err)
	}
	if k.look(s); count(k.failures.WithLabelValues("write")) != 1 {
		t.Error("a failed write is not counted")
	}
}

func TestAReaderNeverSeesHalfAFile(t *testing.T) {
	path, s := filepath.Join(t.TempDir(), "snapshot"), State{Zone: syncedZone(2000), Settings: plain}
	k := must(NewSnapshotter(path, quiet, nil))
	must(k.write(s, time.Now()))
	var writers sync.WaitGroup
	defer writers.Wait()
	for range 2 {
		writers.Go(func() {
			for range 10 {
				must(k.write(s, time.Now()))
			}
		})
	}
	for range 10 {
		if _, err := k.read(); err != nil {
			t.Fatal(err)
		}
	}
}
