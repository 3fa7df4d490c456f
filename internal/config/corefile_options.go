package config

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"musterdns.io/muster/internal/wire"
)

// form is the syntax of a directive or an option, as the manual writes it: its
// name, then its arguments, with [brackets] if optional and dots... if repeated.
type form string

func (f form) name() string {
	name, _, _ := strings.Cut(string(f), " ")
	return name
}

func (f form) arity() (least, most int) {
	for _, word := range strings.Fields(string(f))[1:] {
		if most++; !strings.HasPrefix(word, "[") {
			least++
		}
	}
	if strings.Contains(string(f), "...") {
		most = math.MaxInt
	}
	return least, most
}

func (f form) check(args []string) error {
	switch least, most := f.arity(); {
	case len(args) > most && strings.ContainsAny(args[most], "{}"):
		return fmt.Errorf("%q is not expected here: a brace needs white space on both sides", args[most])
	case len(args) > most:
		return fmt.Errorf("%q is not expected here: the form is %s", args[most], f)
	case len(args) < least:
		return fmt.Errorf("an argument is missing: the form is %s", f)
	}
	return nil
}

// setter takes the arguments of an option, whose number is right.
type setter func(args []string) error

// options are what may stand in a directive's braces.
type options map[form]setter

func (o options) find(name string) (form, bool) {
	for f := range o {
		if f.name() == strings.ToLower(name) {
			return f, true
		}
	}
	return "", false
}

func (o options) unknown(name string) error {
	var names []string
	for f := range o {
		names = append(names, f.name())
	}
	if slices.Sort(names); len(names) == 0 {
		return fmt.Errorf("%q is not expected here, since this directive has no options: remove it", name)
	}
	return fmt.Errorf("%q is not an option: the options are %s", name, strings.Join(names, ", "))
}

// options applies the options of the directive in hand.
func (b *serverBlock) options(known options) error {
	for _, s := range b.directive.body {
		if err := b.option(s, known); err != nil {
			return err
		}
	}
	return nil
}

// skipOptions is for a directive whose braces CoreDNS does not read.
func (b *serverBlock) skipOptions() {
	if len(b.directive.body) > 0 {
		b.warn("it has no options, so what stands in its braces has no effect")
	}
}

// takesSurplus lists the options after whose arguments CoreDNS lets more words stand.
var takesSurplus = []string{"cache denial", "cache success", "file reload", "hosts no_reverse", "hosts ttl"}

// option applies one line, which in CoreDNS may hold a second option after a complete one.
func (b *serverBlock) option(s *statement, known options) error {
	directive, at, label := b.directive.name(), b.at, b.label
	defer func() { b.at, b.label = at, label }()
	b.warnUnset(s)
	for words := s.words; len(words) > 0; {
		f, ok := known.find(words[0])
		if !ok {
			return s.blame(directive, known.unknown(words[0]))
		}
		if words[0] != f.name() && b.capitals == nil {
			b.capitals = s
		}
		b.at, b.label = s.at, directive+" "+f.name()
		args := words[1:]
		words = nil
		if _, most := f.arity(); len(args) > most {
			if _, ok := known.find(args[most]); ok {
				args, words = args[:most], args[most:]
			} else if slices.Contains(takesSurplus, b.label) {
				b.warn("the words from %q on have no effect: the form is %s", args[most], f)
				args = args[:most]
			}
		}
		err := f.check(args)
		if err == nil {
			err = known[f](args)
		}
		if err == nil && s.braced {
			err = errors.New("an option takes no braces: see that the directive's own are closed")
		}
		if err != nil {
			return s.blame(b.label, err)
		}
		b.uses[b.label] = s.at
	}
	return nil
}

// warn is about the directive or the option in hand.
func (b *serverBlock) warn(format string, args ...any) {
	b.warnAt(b.at, "%s: %s", b.label, fmt.Sprintf(format, args...))
}

// idle accepts an option that does nothing, and says why.
func (b *serverBlock) idle(reason string) setter {
	return func([]string) error {
		b.warn("it has no effect, since %s", reason)
		return nil
	}
}

// warnIdle says that an option, if the block has it, does nothing as things turned out.
func (b *serverBlock) warnIdle(label, reason string) {
	if at, ok := b.uses[label]; ok {
		b.warnAt(at, "%s: it has no effect, since %s", label, reason)
	}
}

func unsupported(advice string) setter {
	return func([]string) error { return errors.New("it is not supported: " + advice) }
}

func on(into *bool) setter {
	return func([]string) error {
		*into = true
		return nil
	}
}

func one[T any](into *T, parse func(string) (T, error)) setter {
	return func(args []string) (err error) {
		*into, err = parse(args[0])
		return err
	}
}

// each adds every argument to a list.
func each[S ~[]T, T any](into *S, parse func(string) (T, error)) setter {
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

// inTurn gives each argument that there is to its own setter.
func inTurn(setters ...setter) setter {
	return func(args []string) error {
		for i := range args {
			if err := setters[i](args[i : i+1]); err != nil {
				return err
			}
		}
		return nil
	}
}

// zonesOrAll sets a list of zones, where none means all.
func (b *serverBlock) zonesOrAll(into *[]wire.Name) setter {
	return func(args []string) (err error) {
		*into, err = b.parseZones(args, everyZone())
		return err
	}
}
