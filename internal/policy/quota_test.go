package policy

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"musterdns.io/muster/zone"
)

func dated(namespace string, n int, created int64) (all []Dated) {
	for i := range n {
		all = append(all, NewDated(zone.Policy{Namespace: namespace, Name: fmt.Sprintf("p%d-%04d", created, i)}, created))
	}
	return all
}

func TestNoNamespaceDisplacesAnother(t *testing.T) {
	// The cluster is full, and its oldest namespace, which is first by name too, has more than its share.
	all := slices.Concat(dated("", maxInCluster+1, 9), dated("a", 100, 1))
	for i := range maxNamespaced - maxInNamespace {
		all = append(all, dated(fmt.Sprint("n", i), 1, 2)...)
	}
	for _, all := range [][]Dated{
		slices.Clone(all),
		slices.Concat(all, dated("a", 5000, 3), dated("0", 5000, 3)),
		slices.DeleteFunc(slices.Clone(all), func(p Dated) bool { return p.Namespace == "a" && p.Name < "p1-0050" }),
	} {
		given := len(all)
		held, refused := Admit(all)
		if len(held) != maxInCluster+maxNamespaced || len(held)+len(refused) != given {
			t.Errorf("of %d, %d are held and %d refused", given, len(held), len(refused))
		}
		for _, p := range refused {
			if strings.HasPrefix(p.Namespace, "n") || p.Reason != TooMany || !strings.Contains(p.Message, "oldest") {
				t.Fatalf("%s: %s", p.Object(), p)
			}
		}
	}
}

func TestEveryReaderAdmitsTheSame(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var all []Dated
	for i := range 2 * maxNamespaced {
		all = append(all, NewDated(zone.Policy{Namespace: fmt.Sprint("n", random.IntN(1+random.IntN(600))), Name: fmt.Sprint(i)}, random.Int64N(50)))
	}
	want, _ := Admit(slices.Clone(all))
	if len(want) != maxNamespaced {
		t.Fatalf("%d are held, which does not try the limit", len(want))
	}
	for _, step := range []int{301, 5000} {
		random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
		var held []Dated
		for some := range slices.Chunk(all, step) {
			held, _ = Admit(append(held, some...))
		}
		if !slices.Equal(held, want) {
			t.Errorf("in steps of %d, others are held", step)
		}
	}
}

func blockingMost(label string) string {
	var names []string
	for i := range maxBlocked {
		names = append(names, fmt.Sprintf(`"%s%d.test"`, label, i))
	}
	return `{"blocked": [` + strings.Join(names, ",") + "]}"
}

func TestANamespacesRulesAreBounded(t *testing.T) {
	policies := []zone.Policy{
		{Namespace: "a", Name: "1", Spec: blockingMost("x")},
		{Namespace: "a", Name: "2", Spec: blockingMost("y")},
		{Namespace: "a", Name: "3", Spec: blockingMost("z")},
		{Namespace: "b", Name: "1", Spec: blockingMost("z")},
	}
	s := Compile(policies, options, nil)
	checkProblems(t, s, "a/3 spec.blocked TooLarge the policies of a namespace may have 8192 entries")
	check(t, s, "a y4095.test A => NXDOMAIN\na z0.test A => SERVFAIL\na z4095.test A => SERVFAIL\nb z0.test A => NXDOMAIN")

	// The verdict is the same with the text and without.
	policies[3].Spec += strings.Repeat(" ", maxNamespacedSpecBytes)
	if trimmed := NewDated(policies[3], 0); len(trimmed.Spec) > 100 || NewDated(policies[0], 0).Policy != policies[0] {
		t.Errorf("%d bytes are kept", len(trimmed.Spec))
	}
	for _, p := range []zone.Policy{policies[3], NewDated(policies[3], 0).Policy} {
		next := Compile([]zone.Policy{p}, options, s)
		checkProblems(t, next, "b/1 spec TooLarge it has more than 256 KiB")
		check(t, next, "b z0.test A => NXDOMAIN")
	}
}
