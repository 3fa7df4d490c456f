package mirror

import (
	"bytes"
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/zone"
)

// sampleEdit has each field of an edit, for a Service of sampleStream.
func sampleEdit() []byte {
	var e encoder
	e.EditService(zone.ServiceEdit{Namespace: "shop", Name: "db", DropSlices: []string{"db-2"}, Slices: []zone.SliceEdit{{
		Name: "db-3", Managed: true, Removed: addrPool[:1], Hosts: []zone.Host{{Hostname: "h", Target: wire.MustName("a.test")}},
		Groups: []zone.Group{{Ports: portPool[:1], Endpoints: []zone.EndpointSpec{{Addr: addrPool[1], Hostname: "w", Zone: "east"}}}},
	}}})
	return e.out
}

// The first sample of version 2 is this text, so that a change of the format fails here.
func TestAnEditKeepsItsFormat(t *testing.T) {
	const want = "F=\x04shop\x02db\x00\x01\x03\x02-3\x00\x01\x01h\x07a.test.\x01\x06\x01P\x04http\x00\x01\x04\n\x01\x00\x02\x01w\x04east\x01\x04\n\x01\x00\x01\x01\x04db-2"
	if got := sampleEdit(); string(got) != want {
		t.Errorf("an edit is %q", got)
	}
}

func TestOneChangedEndpointTakesFewBytes(t *testing.T) {
	const namespace, service, tlsRecord = "observability-staging", "recommendation-elasticsearch", 22
	endpoints := make([]zone.EndpointSpec, 101)
	for i := range endpoints {
		endpoints[i] = zone.EndpointSpec{Addr: netip.AddrFrom4([4]byte{10, 1, 0, byte(i)}), Hostname: fmt.Sprint("elasticsearch-", i)}
	}
	for name, c := range map[string]struct{ before, after []zone.EndpointSpec }{
		"added":             {endpoints[:99], endpoints[:100]},
		"removed":           {endpoints[:100], endpoints[1:100]},
		"replaced":          {endpoints[:100], endpoints[1:]},
		"the first":         {nil, endpoints[:1]},
		"the last":          {endpoints[:1], nil},
		"among a new order": {endpoints[:99], slices.Concat(endpoints[50:100], endpoints[:50])},
	} {
		b := newBench(plain)
		set := func(endpoints []zone.EndpointSpec) []byte {
			b.zone.SetSlice(must(zone.NewSlice(zone.SliceSpec{
				Namespace: namespace, Name: service + "-x7k2p", Service: service, Managed: true, Groups: []zone.Group{{Ports: portPool[:1], Endpoints: endpoints}},
			})))
			sent := b.due()
			if err := b.deliver(sent); err != nil {
				t.Fatal(err)
			}
			return sent
		}
		b.zone.SetService(must(zone.NewService(zone.ServiceSpec{Namespace: namespace, Name: service, Headless: true})))
		set(c.before)
		from := b.broadcast.head()
		set(c.after)
		if size := b.broadcast.head() - from + tlsRecord; size > 150 || b.mirrored.Stats().Endpoints != len(c.after) {
			t.Errorf("%s: it takes %d bytes, and the agent has %d endpoints", name, size, b.mirrored.Stats().Endpoints)
		}
	}
}

// A stream can break between an edit and its position, and the agent is then sent that edit again.
func TestEditsMakeTheReplicasSlicesEvenIfRepeated(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		t, b := dice{rt}, newBench(plain)
		for _, namespace := range namespacePool {
			for _, name := range []string{"p", "q"} {
				for _, imported := range []bool{false, true} {
					b.zone.SetService(must(zone.NewService(zone.ServiceSpec{Namespace: namespace, Name: name, Headless: true, Imported: imported})))
				}
			}
		}
		for range 30 {
			b.zone.SetSlice(t.slice())
			sent := b.due()
			for _, part := range [][]byte{sent[:len(sent)-1], sent} {
				if err := b.deliver(part); err != nil {
					t.Fatal(err)
				}
			}
			if want, got := endpointsOf(b.zone), endpointsOf(b.mirrored); !slices.Equal(got, want) {
				t.Fatalf("the agent has\n%q\nand the replica\n%q", got, want)
			}
		}
	})
}

// endpointLister notes all that a zone says of its slices, one endpoint at a time.
type endpointLister struct {
	*encoder
	lines *[]string
}

func (l endpointLister) StageSlice(s zone.SliceSpec) {
	*l.lines = append(*l.lines, fmt.Sprint(s.Namespace, s.Service, s.Name, s.Imported, s.Managed, s.Cluster, s.Hosts))
	for _, g := range s.Groups {
		for _, m := range g.Endpoints {
			*l.lines = append(*l.lines, fmt.Sprint(s.Namespace, s.Name, s.Imported, g.Ports, g.Unready, g.Distrusted, m))
		}
	}
}

func endpointsOf(z *zone.Zone) (lines []string) {
	z.Snapshot(false).Emit(endpointLister{new(encoder), &lines})
	slices.Sort(lines)
	return lines
}

func TestAnEditOfAnUnknownServiceCausesAResync(t *testing.T) {
	b := newBench(plain)
	if err := b.deliver(bytes.Join([][]byte{b.due(), sampleEdit()}, nil)); err == nil || b.agent.at != (position{}) {
		t.Errorf("the agent is at %v: %v", b.agent.at, err)
	}
}

// A new list can change every slice of a Service at once, which is more than one record may list.
func TestAVeryLargeChangeKeepsTheStream(t *testing.T) {
	b := newBench(plain)
	b.zone.SetService(must(zone.NewService(zone.ServiceSpec{Namespace: "shop", Name: "db", Headless: true})))
	if err := b.deliver(b.due()); err != nil {
		t.Fatal(err)
	}
	group := zone.Group{Ports: slices.Repeat(portPool[:1], 1000), Endpoints: []zone.EndpointSpec{{Addr: addrPool[0]}}}
	all := make([]*zone.Slice, maxList/len(group.Ports)+1)
	for i := range all {
		all[i] = must(zone.NewSlice(zone.SliceSpec{Namespace: "shop", Name: fmt.Sprint("db-", i), Service: "db", Groups: []zone.Group{group}}))
	}
	b.zone.ReplaceSlices(all)
	if err := b.deliver(b.due()); err != nil || b.mirrored.Stats().Slices != len(all) {
		t.Errorf("the agent has %d slices: %v", b.mirrored.Stats().Slices, err)
	}
}
