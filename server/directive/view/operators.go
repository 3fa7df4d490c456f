package view

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"musterdns.io/muster/server/resolver"
)

func unsupportedOperator(op string) error {
	return fmt.Errorf("%q is not supported: the operators are == != < <= > >= && || ! + - * %% .. ?: and or not in matches contains startsWith endsWith", op)
}

func unary(op string, v value) (value, error) {
	switch {
	case (op == "not" || op == "!") && v.condition != nil:
		return value{condition: func(q *resolver.Question) (bool, bool) {
			holds, ok := v.condition(q)
			return !holds, ok
		}}, nil
	case (op == "-" || op == "+") && v.number != nil:
		return arithmetic(op, integer(func(*resolver.Question) int { return 0 }).number, v.number), nil
	}
	return value{}, fmt.Errorf("%s does not take %s", op, v.kind())
}

func (p *parser) binary(op string, left, right value) (value, error) {
	conditions, numbers, texts := left.condition != nil && right.condition != nil, left.number != nil && right.number != nil, left.text != nil && right.text != nil
	switch op {
	case "&&", "and", "||", "or":
		if conditions {
			return shortCircuit(left.condition, right.condition, op == "||" || op == "or"), nil
		}
	case "==", "!=", "<", "<=", ">", ">=":
		if numbers || texts || conditions && (op == "==" || op == "!=") {
			return comparison(op, left, right), nil
		}
	case "+", "-", "*", "%":
		if numbers {
			return arithmetic(op, left.number, right.number), nil
		} else if texts && op == "+" {
			return concatenation(left, right), nil
		}
	case "..":
		if numbers {
			return value{bounds: []number{left.number, right.number}}, nil
		}
	case "contains", "startsWith", "endsWith":
		if texts {
			checks := map[string]func(left, right []byte) bool{"contains": bytes.Contains, "startsWith": bytes.HasPrefix, "endsWith": bytes.HasSuffix}
			return left.text.testWith(right.text, checks[op]), nil
		}
	case "matches":
		if texts {
			return p.match(left.text, right.constant)
		}
	case "in":
		if right.list != nil || right.bounds != nil && left.number != nil {
			return p.membership(left, right)
		}
	default:
		return value{}, unsupportedOperator(op)
	}
	return value{}, fmt.Errorf("%s does not take %s and %s", op, left.kind(), right.kind())
}

// shortCircuit is || if true is decisive, and && if false is.
func shortCircuit(left, right condition, decisive bool) value {
	return value{condition: func(q *resolver.Question) (bool, bool) {
		if holds, ok := left(q); holds == decisive || !ok {
			return holds, ok
		}
		return right(q)
	}}
}

// comparison takes two values of one kind.
func comparison(op string, left, right value) value {
	// Whether it holds if the left is less, equal or greater.
	outcomes := [3]bool{op == "!=" || op[0] == '<', op == "==" || op == "<=" || op == ">=", op == "!=" || op[0] == '>'}
	switch {
	case right.constant != nil && outcomes[0] == outcomes[2]: // the usual test, which need not copy its constant
		constant, ifEqual := *right.constant, outcomes[1]
		return left.text.test(func(text []byte) (bool, bool) { return (string(text) == constant) == ifEqual, true })
	case left.text != nil:
		return left.text.testWith(right.text, func(a, b []byte) bool { return outcomes[1+bytes.Compare(a, b)] })
	case left.number != nil:
		return value{condition: both(left.number, right.number, func(a, b int) (bool, bool) { return outcomes[1+cmp.Compare(a, b)], true })}
	}
	return value{condition: both(left.condition, right.condition, func(a, b bool) (bool, bool) { return (a == b) == outcomes[1], true })}
}

// both works out two operands, and then their result.
func both[In, Out any](left, right func(*resolver.Question) (In, bool), result func(a, b In) (Out, bool)) func(*resolver.Question) (Out, bool) {
	return func(q *resolver.Question) (Out, bool) {
		a, leftOK := left(q)
		b, rightOK := right(q)
		out, ok := result(a, b)
		return out, ok && leftOK && rightOK
	}
}

func arithmetic(op string, left, right number) value {
	return value{number: both(left, right, func(a, b int) (int, bool) {
		switch {
		case op == "+":
			return a + b, true
		case op == "-":
			return a - b, true
		case op == "*":
			return a * b, true
		case b == 0:
			return 0, false
		}
		return a % b, true
	})}
}

func concatenation(left, right value) value {
	const longestFolded = 10_000 // or a long chain would be copied at each step
	if left.constant != nil && right.constant != nil && len(*left.constant) < longestFolded {
		return literal(*left.constant + *right.constant)
	}
	first, second := left.text, right.text
	return value{text: func(q *resolver.Question) bool { return first(q) && second(q) }}
}

func (p *parser) match(subject text, pattern *string) (value, error) {
	if pattern == nil {
		return value{}, errors.New("matches needs a regular expression that is written out, and the same for all queries")
	}
	re, err := p.block.Budgets.Regexp(*pattern)
	return subject.test(func(text []byte) (bool, bool) { return re.Match(text), true }), err
}

func (p *parser) membership(item, all value) (value, error) {
	if all.bounds != nil {
		p.steps += item.steps
		return shortCircuit(comparison(">=", item, value{number: all.bounds[0]}).condition, comparison("<=", item, value{number: all.bounds[1]}).condition, false), nil
	}
	if item.text != nil && !slices.ContainsFunc(all.list, func(v value) bool { return v.constant == nil }) {
		set := map[string]bool{}
		for _, v := range all.list {
			set[*v.constant] = true
		}
		return item.text.test(func(text []byte) (bool, bool) { return set[string(text)], true }), nil
	}
	found := truth(false)
	p.steps += item.steps * max(len(all.list)-1, 0)
	for _, v := range all.list {
		equal, err := p.binary("==", item, v)
		if err != nil {
			return value{}, fmt.Errorf("in looks for %s, and the list holds %s", item.kind(), v.kind())
		}
		found = shortCircuit(found.condition, equal.condition, true)
	}
	return found, nil
}

// conditional is test ? first : second.
func conditional(test, first, second value) (value, error) {
	switch holds := test.condition; {
	case holds == nil:
		return value{}, fmt.Errorf("?: needs a condition, and has %s", test.kind())
	case first.condition != nil && second.condition != nil:
		return value{condition: either(holds, first.condition, second.condition)}, nil
	case first.number != nil && second.number != nil:
		return value{number: either(holds, first.number, second.number)}, nil
	case first.text != nil && second.text != nil:
		return value{text: func(q *resolver.Question) bool {
			isFirst, ok := holds(q)
			return ok && (isFirst && first.text(q) || !isFirst && second.text(q))
		}}, nil
	}
	return value{}, fmt.Errorf("?: does not choose between %s and %s", first.kind(), second.kind())
}

func either[T any](holds condition, first, second func(*resolver.Question) (T, bool)) func(*resolver.Question) (T, bool) {
	return func(q *resolver.Question) (none T, ok bool) {
		switch isFirst, ok := holds(q); {
		case !ok:
			return none, false
		case isFirst:
			return first(q)
		}
		return second(q)
	}
}
