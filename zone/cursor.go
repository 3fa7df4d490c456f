package zone

import (
	"maps"
	"slices"
	"strings"
)

// Cursor tells how a zone has changed since it last looked. However much
// happened in between, it tells each thing once. It is not safe for concurrent use.
type Cursor struct {
	marks *Subscriber
	seen  *Picture
	// shards lists for each node the shard of each of its Pods.
	shards map[string][]uint16
	room   []Member
}

// NewCursor starts from the zone as it is; see [Zone.Picture]. It must be closed.
func (z *Zone) NewCursor(everyHolder bool) *Cursor {
	c := &Cursor{marks: z.subscribe(true), shards: map[string][]uint16{}}
	c.seen = z.Picture(everyHolder)
	for n := range uint32(podShards) {
		for p := range c.seen.pods.shard(n) {
			c.index(p, n)
		}
	}
	return c
}

// Close ends the following.
func (c *Cursor) Close() { c.marks.Close() }

// Wake is ready when there may be something to tell.
func (c *Cursor) Wake() <-chan struct{} { return c.marks.Wake() }

// Picture returns the zone as the cursor last saw it.
func (c *Cursor) Picture() *Picture {
	p := *c.seen
	p.entries, p.pods = maps.Clone(p.entries), p.pods.copyShards()
	return &p
}

// Unread returns what was missing when the cursor last looked.
func (c *Cursor) Unread() Unread { return c.seen.unread }

// PodsOn returns the Pods of a node as the cursor last saw them.
func (c *Cursor) PodsOn(node string) (pods []PodSpec) {
	for _, n := range slices.Compact(slices.Sorted(slices.Values(c.shards[node]))) {
		for p := range c.seen.pods.shard(uint32(n)) {
			if p.node() == node {
				pods = append(pods, p.spec())
			}
		}
	}
	return pods
}

// Advance tells a sink what has changed, and returns the nodes whose Pods have.
// The zone's writers wait meanwhile, so the sink must not.
func (c *Cursor) Advance(sink Sink) (nodes []string) {
	z, seen := c.marks.zone, c.seen
	z.mu.Lock()
	defer z.mu.Unlock()
	dirty, all := c.marks.Take()
	before := seen.namespaces
	if all {
		seen.namespaces, dirty = z.declared(), c.changedKeys()
		for name, ns := range seen.namespaces {
			if before[name] != ns {
				sink.SetNamespace(ns)
			}
		}
	}
	if ranges := z.serviceRanges.Load(); ranges != seen.ranges {
		seen.ranges = ranges
		sink.SetServiceRanges(*ranges)
	}
	c.advancePolicies(sink)
	// Pods count as unread until the last of them has been told, and before the first is taken away.
	unread := z.unreadToTell()
	c.advanceUnread(sink, unread|seen.unread&UnreadPods)
	nodes = c.advancePods(sink)
	c.advanceUnread(sink, unread)
	c.advanceDropped(sink, orderDropped(z.Dropped(), seen.dropped))
	c.advanceServices(sink, dirty)
	c.advanceDropped(sink, z.Dropped())
	if all {
		for name := range before {
			if _, kept := seen.namespaces[name]; !kept {
				sink.DeleteNamespace(name)
			}
		}
	}
	return nodes
}

func (c *Cursor) advanceUnread(sink Sink, unread Unread) {
	if unread != c.seen.unread {
		c.seen.unread = unread
		sink.SetUnread(unread)
	}
}

func (c *Cursor) changedKeys() map[Key]struct{} {
	z, dirty := c.marks.zone, map[Key]struct{}{}
	for key, e := range z.services.All() {
		if c.seen.entries[key] != e {
			dirty[Key(key)] = struct{}{}
		}
	}
	for key := range c.seen.entries {
		if z.service(key) == nil {
			dirty[Key(key)] = struct{}{}
		}
	}
	return dirty
}

func (c *Cursor) advanceServices(sink Sink, dirty map[Key]struct{}) {
	for key := range dirty {
		switch old, e := c.seen.entries[string(key)], c.marks.zone.service(string(key)); e {
		case old:
		case nil:
			delete(c.seen.entries, old.key)
			sink.DeleteService(splitKey(old.key))
		default:
			c.seen.entries[e.key] = e
			c.room = tellService(sink, old, e, c.room)
		}
	}
}

func (c *Cursor) advancePolicies(sink Sink) {
	before, now := c.seen.policies, c.marks.zone.Policies()
	if len(before) == len(now) && (len(now) == 0 || &before[0] == &now[0]) {
		return
	}
	c.seen.policies = now
	for _, p := range now {
		if at, found := slices.BinarySearchFunc(before, p, comparePolicies); !found || before[at] != p {
			sink.SetPolicy(p)
		}
	}
	for _, p := range before {
		if _, kept := slices.BinarySearchFunc(now, p, comparePolicies); !kept {
			sink.DeletePolicy(p.Namespace, p.Name)
		}
	}
}

func (c *Cursor) advancePods(sink Sink) (nodes []string) {
	t := c.marks.zone.pods.Load()
	if t == nil {
		return nil
	}
	left := map[string]int{} // for each address that was touched, how many Pods gave it up
	touch := func(p Pod, leaving int) {
		nodes = append(nodes, p.node())
		for _, size := range [...]int{4, 16} {
			if addr := p.addrs().ofSize(size); addr != "" {
				left[addr] += leaving
			}
		}
	}
	for n := range uint32(podShards) {
		packed := t.shards[n].Load()
		if packed == c.seen.pods.shards[n].Load() {
			continue
		}
		before, now := slices.Collect(c.seen.pods.shard(n)), slices.Collect(t.shard(n))
		c.seen.pods.shards[n].Store(packed)
		for _, p := range before {
			if !slices.Contains(now, p) {
				c.unindex(p, n)
				touch(p, 1)
			}
		}
		for _, p := range now {
			if !slices.Contains(before, p) {
				c.index(p, n)
				touch(p, 0)
			}
		}
	}
	for addr, leavers := range left {
		var holders []Holder
		for _, p := range c.marks.zone.podsShowing(nil, bytesOf(addr)) {
			holders = append(holders, p.holder())
		}
		if c.seen.tells(holders) {
			sink.SetHolders(unpackAddr(addr), holders)
		} else if leavers > 0 && len(holders)+leavers > 1 {
			sink.SetHolders(unpackAddr(addr), nil)
		}
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

func (c *Cursor) index(p Pod, shard uint32) {
	if node := p.node(); node != "" {
		node = strings.Clone(node) // the key must not keep a shard alive
		c.shards[node] = append(c.shards[node], uint16(shard))
	}
}

func (c *Cursor) unindex(p Pod, shard uint32) {
	all := c.shards[p.node()]
	if at := slices.Index(all, uint16(shard)); len(all) > 1 {
		c.shards[strings.Clone(p.node())] = slices.Delete(all, at, at+1)
	} else {
		delete(c.shards, p.node())
	}
}
