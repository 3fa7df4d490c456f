package ingress

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Budget is the weight that the objects of one kind may have. Weights are more than the heap that the objects and their hosts take.
// Replicas must agree, so they are not measured.
const (
	Budget       = 8 << 20
	objectWeight = 96
	hostWeight   = 64
	refWeight    = 64
)

// Object is one of the types of this package.
type Object[V any] interface {
	// Key is as the function [Key] returns it.
	Key() string
	Weight() int
	Equal(V) bool
	identity() object
	withText(string) V
}

// Key returns what tells the objects of one kind apart.
func Key(namespace, name string) string { return namespace + "/" + name }

// object is what all kinds have.
type object struct {
	// text is the key, and then any hosts.
	text    string
	keyLen  uint32
	created uint32 // in Unix seconds
}

func newObject(o metav1.Object, hosts hostList) object {
	key := Key(o.GetNamespace(), o.GetName())
	return object{key + string(hosts), uint32(len(key)), uint32(max(o.GetCreationTimestamp().Unix(), 0))}
}

// Key is part of [Object].
func (o object) Key() string       { return o.text[:o.keyLen] }
func (o object) hosts() hostList   { return hostList(o.text[o.keyLen:]) }
func (o object) identity() object  { return o }
func (o object) namespace() string { return o.text[:strings.IndexByte(o.text, '/')] }
func (o object) name() string      { return o.Key()[len(o.namespace())+1:] }
func (o object) weight() int       { return objectWeight + int(o.keyLen) + o.hosts().weight() }

// Compact returns a copy of a list whose texts lie in one piece of memory. Apart, they would keep the pages of the decoder's garbage in use.
func Compact[V Object[V]](all []V) []V {
	size := 0
	for _, v := range all {
		size += len(v.identity().text)
	}
	var texts strings.Builder
	texts.Grow(size)
	compact := make([]V, len(all))
	for i, v := range all {
		start := texts.Len()
		texts.WriteString(v.identity().text)
		compact[i] = v.withText(texts.String()[start:])
	}
	return compact
}

var errOverBudget = fmt.Errorf("the objects of its kind may weigh %d MiB, and its namespace has more than its share, so its hosts are not answered", Budget>>20)

// Fit leaves out the youngest object of the heaviest namespace until the others are within the budget, and reports each. So a namespace
// within an equal share loses nothing, whatever the others write. The rest keep their order, in the same array.
func Fit[V Object[V]](all []V, report func(object string, err error)) []V {
	total := 0
	for _, v := range all {
		total += v.Weight()
	}
	if total <= Budget {
		return all
	}
	// An object's level is its namespace's weight once the younger ones have gone.
	type ranked struct {
		object
		weight, level int
	}
	order, sums := make([]ranked, len(all)), map[string]int{}
	for i, v := range all {
		order[i] = ranked{object: v.identity(), weight: v.Weight()}
	}
	slices.SortFunc(order, func(a, b ranked) int { return cmp.Or(cmp.Compare(a.created, b.created), cmp.Compare(a.Key(), b.Key())) })
	for i := range order {
		sums[order[i].namespace()] += order[i].weight
		order[i].level = sums[order[i].namespace()]
	}
	slices.SortFunc(order, func(a, b ranked) int { return cmp.Or(cmp.Compare(b.level, a.level), cmp.Compare(b.Key(), a.Key())) })
	over := map[string]bool{}
	for ; total > Budget; order = order[1:] {
		over[order[0].Key()], total = true, total-order[0].weight
		report(order[0].Key(), errOverBudget)
	}
	return slices.DeleteFunc(all, func(v V) bool { return over[v.Key()] })
}
