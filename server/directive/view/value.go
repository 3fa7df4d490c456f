package view

import (
	"net/netip"

	"musterdns.io/muster/server/resolver"
)

// These work out a part of an expression. They return false for ok if that fails, as an incidr of no address does.
type (
	condition func(q *resolver.Question) (holds, ok bool)
	number    func(q *resolver.Question) (n int, ok bool)
	// text appends to the request's Scratch. Whoever uses the text takes it off again.
	text func(q *resolver.Question) (ok bool)
)

// value is a compiled part of an expression. Exactly one of its first five fields is set.
type value struct {
	condition condition
	number    number
	text      text
	list      []value   // not nil, even if empty
	bounds    []number  // the two ends of a range
	constant  *string   // the text, if it is the same for all queries
	addr      addrOfRun // the address that the text spells, if it is one
	steps     int       // its share of the parser's
}

type addrOfRun func(q *resolver.Question) netip.Addr

// kind names the value's type, for an error and to compare two.
func (v value) kind() string {
	switch {
	case v.condition != nil:
		return "a condition"
	case v.number != nil:
		return "a number"
	case v.text != nil:
		return "a string"
	case v.list != nil:
		return "a list"
	}
	return "a range"
}

func truth(holds bool) value {
	return value{condition: func(*resolver.Question) (bool, bool) { return holds, true }}
}

func integer(of func(q *resolver.Question) int) value {
	return value{number: func(q *resolver.Question) (int, bool) { return of(q), true }}
}

func appended(of func(dst []byte, q *resolver.Question) []byte) value {
	return value{text: func(q *resolver.Question) bool {
		q.Request.Scratch = of(q.Request.Scratch, q)
		return true
	}}
}

func literal(s string) value {
	v := appended(func(dst []byte, _ *resolver.Question) []byte { return append(dst, s...) })
	v.constant = &s
	return v
}

// test is the condition that a text passes a check.
func (t text) test(check func(text []byte) (holds, ok bool)) value {
	return value{condition: func(q *resolver.Question) (holds, ok bool) {
		req := q.Request
		start := len(req.Scratch)
		if t(q) {
			holds, ok = check(req.Scratch[start:])
		}
		req.Scratch = req.Scratch[:start]
		return holds, ok
	}}
}

// testWith is the condition that two texts pass a check.
func (t text) testWith(other text, check func(left, right []byte) bool) value {
	return value{condition: func(q *resolver.Question) (holds, ok bool) {
		req := q.Request
		start := len(req.Scratch)
		ok = t(q)
		middle := len(req.Scratch)
		ok = ok && other(q)
		holds = ok && check(req.Scratch[start:middle], req.Scratch[middle:])
		req.Scratch = req.Scratch[:start]
		return holds, ok
	}}
}
