package view

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser/lexer"
	"github.com/expr-lang/expr/parser/operator"

	"musterdns.io/muster/internal/config/corefile/syntax"
	"musterdns.io/muster/server/resolver"
)

// Limits on one expression. docs/reference/limits.md states them.
const (
	maxBytes   = 256 << 10
	maxNesting = 100
	maxSteps   = 1_000_000
)

// parser compiles tokens as it reads them, by precedence climbing.
type parser struct {
	block *syntax.ServerBlock
	// tokens are those to come. The last is the end, which is never taken off.
	tokens  []lexer.Token
	nesting int
	// steps counts the operands so far, each as often as one query may work it out.
	steps int
}

func compile(b *syntax.ServerBlock, source string) (condition, error) {
	if len(source) > maxBytes {
		return nil, fmt.Errorf("the expression has %d bytes, and may have %d", len(source), maxBytes)
	}
	tokens, err := lexer.Lex(file.NewSource(source))
	if fault, ok := errors.AsType[*file.Error](err); ok {
		return nil, fmt.Errorf("at character %d: %q", fault.From+1, fault.Message)
	} else if err != nil {
		return nil, err
	}
	if err := b.Budgets.SpendWords(len(tokens)); err != nil {
		return nil, err
	}
	p := &parser{block: b, tokens: append(tokens, lexer.Token{Kind: lexer.EOF})}
	v, err := p.expression(0)
	switch {
	case err != nil:
		return nil, err
	case p.tokens[0].Kind != lexer.EOF:
		return nil, unexpected(p.tokens[0])
	case v.condition == nil:
		b.Warn("the expression gives %s, and not true or false, so the view takes no query", v.kind())
		v = truth(false)
	}
	return v.condition, nil
}

func unexpected(t lexer.Token) error {
	switch _, binary := operator.Binary[t.Value]; {
	case t.Kind == lexer.EOF:
		return errors.New("the expression ends too early")
	case t.Kind == lexer.Operator && !binary && !slices.Contains([]string{",", ":", "=", "&"}, t.Value):
		return unsupportedOperator(t.Value)
	}
	return fmt.Errorf("%.100q is not expected at character %d", t.Value, t.From+1)
}

func (p *parser) next() lexer.Token {
	t := p.tokens[0]
	if len(p.tokens) > 1 {
		p.tokens = p.tokens[1:]
	}
	return t
}

// accept takes the next token if it is this operator or bracket.
func (p *parser) accept(sign string) bool {
	found := p.tokens[0].Is(lexer.Operator, sign) || p.tokens[0].Is(lexer.Bracket, sign)
	if found {
		p.next()
	}
	return found
}

// upTo reads an expression, and the sign that ends it.
func (p *parser) upTo(sign string) (value, error) {
	v, err := p.expression(0)
	if err == nil && !p.accept(sign) {
		err = unexpected(p.tokens[0])
	}
	return v, err
}

// expression reads operands and operators, as far as those bind at least so tightly.
func (p *parser) expression(precedence int) (value, error) {
	p.nesting++
	defer func() { p.nesting-- }()
	if p.nesting > maxNesting {
		return value{}, fmt.Errorf("the expression nests deeper than the limit of %d", maxNesting)
	}
	before := p.steps
	left, err := p.operand()
	for err == nil {
		if p.steps > maxSteps {
			return value{}, fmt.Errorf("the expression takes more than the limit of %d steps", maxSteps)
		}
		left.steps = p.steps - before
		at := 0
		if p.tokens[0].Is(lexer.Operator, "not") && operator.AllowedNegateSuffix(p.tokens[1].Value) {
			at = 1
		}
		t := p.tokens[at]
		op, known := operator.Binary[t.Value]
		if t.Kind != lexer.Operator || !known || op.Precedence < precedence {
			break
		}
		p.tokens = p.tokens[at+1:]
		left, err = p.operation(t.Value, left, op.Precedence)
		if err == nil && at == 1 {
			left, err = unary("not", left)
		}
	}
	if err == nil && precedence == 0 && p.accept("?") {
		left, err = p.branches(left)
		left.steps = p.steps - before
	}
	return left, err
}

// operation reads what follows a binary operator. In a chain such as a < b <= c, each pair must hold.
func (p *parser) operation(op string, left value, precedence int) (value, error) {
	right, err := p.expression(precedence + 1)
	if err != nil {
		return value{}, err
	}
	all, err := p.binary(op, left, right)
	for err == nil && operator.IsComparison(op) && p.tokens[0].Kind == lexer.Operator && operator.IsComparison(p.tokens[0].Value) {
		op, left = p.next().Value, right
		p.steps += left.steps
		if right, err = p.expression(precedence + 1); err != nil {
			return value{}, err
		}
		var pair value
		pair, err = p.binary(op, left, right)
		all = shortCircuit(all.condition, pair.condition, false)
	}
	return all, err
}

func (p *parser) branches(test value) (value, error) {
	first, err := p.upTo(":")
	if err != nil {
		return value{}, err
	}
	second, err := p.expression(0)
	if err != nil {
		return value{}, err
	}
	return conditional(test, first, second)
}

func (p *parser) operand() (value, error) {
	p.steps++
	t := p.next()
	op, isUnary := operator.Unary[t.Value]
	switch {
	case t.Kind == lexer.Operator && isUnary:
		v, err := p.expression(op.Precedence)
		if err != nil {
			return value{}, err
		}
		return unary(t.Value, v)
	case t.Is(lexer.Bracket, "("):
		return p.upTo(")")
	case t.Is(lexer.Bracket, "["):
		items, err := p.items("]")
		return value{list: items}, err
	case t.Kind == lexer.String:
		return literal(t.Value), nil
	case t.Kind == lexer.Number:
		return parseNumber(t.Value)
	case t.Is(lexer.Identifier, "true", "false"):
		return truth(t.Value == "true"), nil
	case t.Kind == lexer.Identifier && p.accept("("):
		return p.call(t.Value)
	case t.Kind == lexer.Identifier:
		return value{}, fmt.Errorf("%.100q is not known: a function needs (), and a string needs 'single quotes', since the Corefile takes double ones away", t.Value)
	}
	return value{}, unexpected(t)
}

// items reads values with commas between them, and the bracket that ends them.
func (p *parser) items(end string) ([]value, error) {
	items := []value{}
	for !p.accept(end) {
		item, err := p.expression(0)
		if err != nil {
			return nil, err
		}
		items = append(items, item)
		if !p.accept(",") && !p.tokens[0].Is(lexer.Bracket, end) {
			return nil, unexpected(p.tokens[0])
		}
	}
	return items, nil
}

func parseNumber(digits string) (value, error) {
	base := 10 // even after a zero
	if strings.ContainsAny(digits, "xXoObB") {
		base = 0
	}
	n, err := strconv.ParseInt(strings.ReplaceAll(digits, "_", ""), base, 0)
	if err != nil {
		return value{}, fmt.Errorf("%.100q is not a whole number of 64 bits", digits)
	}
	return integer(func(*resolver.Question) int { return int(n) }), nil
}
