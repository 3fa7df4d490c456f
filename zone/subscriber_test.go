package zone

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
)

func TestASubscriberHoldsMarksAndNotChanges(t *testing.T) {
	z := New()
	s := z.Subscribe()
	set := func(name string) {
		service, err := NewService(ServiceSpec{Namespace: "shop", Name: name, Headless: true})
		if err != nil {
			t.Fatal(err)
		}
		z.SetService(service)
	}
	want := func(keys int, all bool) {
		t.Helper()
		woken := len(s.Wake()) > 0
		if woken {
			<-s.Wake()
		}
		if dirty, gotAll := s.Take(); len(dirty) != keys || gotAll != all || woken != (keys > 0 || all) {
			t.Errorf("got %d keys, all %v, woken %v; want %d keys, all %v", len(dirty), gotAll, woken, keys, all)
		}
	}
	set("a")
	z.DeleteService("shop", "a")
	set("a")
	set("b")
	want(2, false)
	set("a")
	want(0, false)
	z.MarkSynced()
	want(0, true)
	for i := range maxDirty + 1 {
		set(fmt.Sprint("s", i))
	}
	want(0, true)
	s.Close()
	set("c")
	want(0, false)
}

func TestTopologyAtItsLimits(t *testing.T) {
	members := make([]Member, maxMembers+1)
	for i := range members {
		long := fmt.Sprintf("%063d", i)
		members[i] = Member{Addr: netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)}), Hostname: long, Zone: long}
	}
	members[maxMembers].Zone = strings.Repeat("z", maxTopology+1)
	slice, err := NewSlice(SliceSpec{Namespace: "shop", Name: "db", Service: "db", Groups: []Group{{Members: members}}})
	if err != nil {
		t.Fatal(err)
	}
	members[maxMembers].Zone = ""
	for i, want := range members {
		if m := (member{&slice.parts[i/maxMembers], i % maxMembers}); m.topology() != want.Zone || m.hostname() != want.Hostname {
			t.Fatalf("member %d is %q in %q", i, m.hostname(), m.topology())
		}
	}
}
