package syntax

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"musterdns.io/muster/internal/wire"
)

// Form is the syntax of a directive or an option, as the manual writes it: its
// name, then its arguments, with [brackets] if optional and dots... if repeated.
type Form string

// Name returns the first word.
func (f Form) Name() string {
	name, _, _ := strings.Cut(string(f), " ")
	return name
}

// Arity returns how many arguments there may be.
func (f Form) Arity() (least, most int) {
	for _, word := range strings.Fields(string(f))[1:] {
		most++
		if !strings.HasPrefix(word, "[") {
			least++
		}
	}
	if strings.Contains(string(f), "...") {
		most = math.MaxInt
	}
	return least, most
}

// Check returns an error for too few or too many arguments.
func (f Form) Check(args []string) error {
	switch least, most := f.Arity(); {
	case len(args) > most && strings.ContainsAny(args[most], "{}"):
		return fmt.Errorf("%q is not expected here: a brace needs white space on both sides", args[most])
	case len(args) > most:
		return fmt.Errorf("%q is not expected here: the form is %s", args[most], f)
	case len(args) < least:
		return fmt.Errorf("an argument is missing: the form is %s", f)
	}
	return nil
}

// Setter takes the arguments of an option, whose number is right.
type Setter func(args []string) error

// Options are what may stand in a directive's braces.
type Options map[Form]Setter

// Find returns the form of an option.
func (o Options) Find(name string) (Form, bool) {
	for f := range o {
		if f.Name() == strings.ToLower(name) {
			return f, true
		}
	}
	return "", false
}

func (o Options) unknown(name string) error {
	var names []string
	for f := range o {
		names = append(names, f.Name())
	}
	if slices.Sort(names); len(names) == 0 {
		return fmt.Errorf("%q is not expected here, since this directive has no options: remove it", name)
	}
	return fmt.Errorf("%q is not an option: the options are %s", name, strings.Join(names, ", "))
}

// Options applies the options of the directive in hand.
func (b *ServerBlock) Options(known Options) error {
	return b.RecoverEach(b.Line.Body, func(s *Statement) error { return b.Option(s, known) })
}

// SkipOptions is for a directive whose braces CoreDNS does not read.
func (b *ServerBlock) SkipOptions() {
	if len(b.Line.Body) > 0 {
		b.Warn("it has no options, so what stands in its braces has no effect")
	}
}

// Option applies one line, which in CoreDNS may hold a second option after a complete one.
func (b *ServerBlock) Option(s *Statement, known Options) error {
	directive, at, label := b.Line.Name(), b.At, b.label
	defer func() { b.At, b.label = at, label }()
	b.WarnUnset(s)
	for words := s.Words; len(words) > 0; {
		f, ok := known.Find(words[0])
		if !ok {
			return s.Blame(directive, known.unknown(words[0]))
		}
		if words[0] != f.Name() && b.Capitals == nil {
			b.Capitals = s
		}
		b.At, b.label = s.At, directive+" "+f.Name()
		args := words[1:]
		words = nil
		if _, most := f.Arity(); len(args) > most {
			if _, ok := known.Find(args[most]); ok {
				args, words = args[:most], args[most:]
			} else if slices.Contains(b.directive.TakesSurplus, f.Name()) {
				b.Warn("the words from %q on have no effect: the form is %s", args[most], f)
				args = args[:most]
			}
		}
		err := f.Check(args)
		if err == nil {
			err = known[f](args)
		}
		if err == nil && s.Braced {
			err = errors.New("an option takes no braces: see that the directive's own are closed")
		}
		if err != nil {
			return s.Blame(b.label, err)
		}
		b.Uses[b.label] = s.At
	}
	return nil
}

// Warn is about the directive or the option in hand.
func (b *ServerBlock) Warn(format string, args ...any) {
	b.WarnAt(b.At, "%s: %s", b.label, fmt.Sprintf(format, args...))
}

// NoEffect accepts an option that does nothing, and says why.
func (b *ServerBlock) NoEffect(reason string) Setter {
	return func([]string) error {
		b.Warn("it has no effect, since %s", reason)
		return nil
	}
}

// WarnNoEffect says that an option, if the block has it, does nothing as things turned out.
func (b *ServerBlock) WarnNoEffect(label, reason string) {
	if at, ok := b.Uses[label]; ok {
		b.WarnAt(at, "%s: it has no effect, since %s", label, reason)
	}
}

// Unsupported refuses an option, and says what to do.
func Unsupported(advice string) Setter {
	return func([]string) error { return errors.New("it is not supported: " + advice) }
}

// On sets a switch.
func On(into *bool) Setter {
	return func([]string) error {
		*into = true
		return nil
	}
}

// One sets a value from the first argument.
func One[T any](into *T, parse func(string) (T, error)) Setter {
	return func(args []string) (err error) {
		*into, err = parse(args[0])
		return err
	}
}

// Each adds every argument to a list.
func Each[S ~[]T, T any](into *S, parse func(string) (T, error)) Setter {
	return func(args []string) error {
		for _, arg := range args {
			value, err := parse(arg)
			if err != nil {
				return err
			}
			*into = append(*into, value)
		}
		return nil
	}
}

// InTurn gives each argument that there is to its own setter.
func InTurn(setters ...Setter) Setter {
	return func(args []string) error {
		for i := range args {
			if err := setters[i](args[i : i+1]); err != nil {
				return err
			}
		}
		return nil
	}
}

// ZonesOrAll sets a list of zones, where none means all.
func (b *ServerBlock) ZonesOrAll(into *[]wire.Name) Setter {
	return func(args []string) (err error) {
		*into, err = b.ParseZones(args, []wire.Name{wire.Root})
		return err
	}
}
