package policy

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"musterdns.io/muster/zone"
)

func weighing(namespace, name string, created int64, weight int) Dated {
	return Dated{zone.Policy{Namespace: namespace, Name: name, Spec: `{"blocked": ["` + name + `.test"]}`}, false, created, weight}
}

func TestTheHeaviestNamespacesLoseTheirHeaviestPolicies(t *testing.T) {
	all := []Dated{weighing("", "admin", 9, 2*budget), weighing("modest", "one", 9, budget/4)}
	// Each of these is older and lighter than the modest namespace's one.
	for i := range maxInNamespace {
		all = append(all, weighing("a", fmt.Sprint("p", i), 1, budget/8-i), weighing("b", fmt.Sprint("p", i), 1, budget/8-i))
	}
	held, _ := Admit(all)
	before := Compile(Undated(held), options, nil)
	if Fit(held) {
		t.Error("a text is said to be missing")
	}
	s := Compile(Undated(held), options, before)
	check(t, s, `
		modest one.test A => NXDOMAIN
		modest admin.test A => NXDOMAIN
		a p13.test A => NXDOMAIN
		b p13.test A => NXDOMAIN
		a p12.test A => SERVFAIL
		b p12.test A => SERVFAIL
		modest p12.test A => no rule`)
	if p := s.Problems(); len(p) != 2*13 || p[0].Reason != TooLarge || !strings.Contains(p[0].Message, "24 MiB") {
		t.Errorf("the problems are %v", p)
	}

	held = slices.DeleteFunc(held, func(p Dated) bool { return p.Namespace == "b" })
	if first, again := Fit(held), Fit(held); !first || !again {
		t.Error("room has come free, and no text is asked for")
	}
	check(t, Compile(Undated(held), options, s), "a p13.test A => NXDOMAIN\na p12.test A => SERVFAIL")
}

func TestEveryReaderFitsTheSame(t *testing.T) {
	random, lacked := rand.New(rand.NewPCG(3, 4)), false
	for range 50 {
		var all []Dated
		for i := range 300 {
			all = append(all, weighing(fmt.Sprint("n", random.IntN(1+random.IntN(20))), fmt.Sprint(i), random.Int64N(50), 1+random.IntN(1+random.IntN(budget/20))))
		}
		want, _ := Admit(slices.Clone(all))
		Fit(want)
		asked, kept, total := map[string]int{}, map[string]int{}, 0
		for _, p := range want {
			if asked[p.Namespace] += p.weight; p.Spec != overBudget {
				kept[p.Namespace], total = kept[p.Namespace]+p.weight, total+p.weight
			}
		}
		for namespace, weight := range asked {
			if total > budget || weight <= budget/len(asked) && kept[namespace] != weight {
				t.Fatalf("%s has %d of its %d, and all have %d", namespace, kept[namespace], weight, total)
			}
		}

		list := func(last []Dated) (held []Dated, incomplete bool) {
			random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
			for some := range slices.Chunk(all, 20) {
				held, _ = Admit(append(held, some...))
				FitPart(held, last)
			}
			return held, Fit(held)
		}
		held, incomplete := list(nil)
		if lacked = lacked || incomplete; incomplete == slices.Equal(held, want) {
			t.Fatalf("after one list, incomplete is %t", incomplete)
		}
		if held, incomplete = list(held); incomplete || !slices.Equal(held, want) {
			t.Fatal("after two lists, others are held")
		}
	}
	if !lacked {
		t.Error("no first list lacked a text, so the second was not tried")
	}
}

func TestTheMostPoliciesOfTheUsualSizeFit(t *testing.T) {
	p := given(t, "a/p", "{blocked: [ads.example.net], records: [{name: db.corp.example.com, type: A, values: [192.0.2.1]}]}")[0]
	if weight := NewDated(p, 0).weight; weight != objectWeight+byteWeight*len(p.Spec)+2*entryWeight || weight*maxNamespaced > budget {
		t.Errorf("it weighs %d", weight)
	}
}

func TestEarlierBlocksAreBounded(t *testing.T) {
	var s *Set
	var policies []zone.Policy
	const fitting = maxEarlierBlocks / maxBlocked
	for i := range fitting + 1 {
		policies = append(policies, zone.Policy{Namespace: fmt.Sprint("n", i), Name: "p", Spec: blockingMost("x")})
		s = Compile(policies, options, s)
		policies[i].Spec = oversized
		s = Compile(policies, options, s)
	}
	check(t, s, fmt.Sprintf("n%d x0.test A => NXDOMAIN\nn%d x0.test A => SERVFAIL", fitting-1, fitting))

	// A deletion frees its part.
	for _, spec := range []string{blockingMost("x"), oversized, "{"} {
		policies[fitting].Spec = spec
		s = Compile(policies[1:], options, s)
	}
	check(t, s, fmt.Sprintf("n%d x0.test A => NXDOMAIN", fitting))
}
