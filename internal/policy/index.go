package policy

import "musterdns.io/muster/internal/wire"

// pattern is the names that a rule matches.
type pattern struct {
	name        wire.Name
	self, below bool
}

// ruleIndex finds the rule with the closest name. The zero value is empty.
type ruleIndex struct {
	// lengths has a bit for the length of each key, which spares most suffixes their hashing.
	lengths [4]uint64
	nodes   map[wire.Name]node
}

type node struct{ self, below *Rule }

// add gives a rule those of its names that no earlier rule has.
func (t *ruleIndex) add(r *Rule) {
	if t.nodes == nil {
		t.nodes = map[wire.Name]node{}
	}
	n := t.nodes[r.name]
	if r.self && n.self == nil {
		n.self = r
	}
	if r.below && n.below == nil {
		n.below = r
	}
	t.nodes[r.name] = n
	t.lengths[len(r.name)/64] |= 1 << (len(r.name) % 64)
}

func (t *ruleIndex) find(name []byte) *Rule {
	if t.nodes == nil {
		return nil
	}
	for at := 0; at < len(name); at += 1 + int(name[at]) {
		suffix := name[at:]
		if size := uint8(len(suffix)); t.lengths[size/64]&(1<<(size%64)) == 0 {
			continue
		}
		switch n := t.nodes[wire.Name(suffix)]; {
		case at == 0 && n.self != nil:
			return n.self
		case at > 0 && n.below != nil:
			return n.below
		}
	}
	return nil
}
