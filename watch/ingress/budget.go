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
}

// Key returns what tells the objects of one kind apart.
func Key(namespace, name string) string { return namespace + "/" + name }

type object struct {
	key     string
	created int64 // in Unix seconds
}

func newObject(o metav1.Object) object {
	return object{Key(o.GetNamespace(), o.GetName()), o.GetCreationTimestamp().Unix()}
}

// Key is part of [Object].
func (o object) Key() string       { return o.key }
func (o object) identity() object  { return o }
func (o object) namespace() string { return o.key[:strings.IndexByte(o.key, '/')] }
func (o object) name() string      { return o.key[strings.IndexByte(o.key, '/')+1:] }
func (o object) weight() int       { return objectWeight + len(o.key) }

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
	slices.SortFunc(order, func(a, b ranked) int { return cmp.Or(cmp.Compare(a.created, b.created), cmp.Compare(a.key, b.key)) })
	for i := range order {
		sums[order[i].namespace()] += order[i].weight
		order[i].level = sums[order[i].namespace()]
	}
	slices.SortFunc(order, func(a, b ranked) int { return cmp.Or(cmp.Compare(b.level, a.level), cmp.Compare(b.key, a.key)) })
	over := map[string]bool{}
	for ; total > Budget; order = order[1:] {
		over[order[0].key], total = true, total-order[0].weight
		report(order[0].key, errOverBudget)
	}
	return slices.DeleteFunc(all, func(v V) bool { return over[v.Key()] })
}
