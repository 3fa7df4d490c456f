package config

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"
)

// This file has the directives that watch, screen or adjust queries and their replies.

func (b *serverBlock) logErrors(args []string) error {
	if len(args) > 0 && !strings.EqualFold(args[0], "stdout") {
		return fmt.Errorf("%q is not expected here, since errors always go to stdout: remove it", args[0])
	}
	e := &Errors{}
	b.shared.Rules.Errors = e
	levels := map[string]slog.Level{"debug": slog.LevelDebug, "info": slog.LevelInfo, "warning": slog.LevelWarn, "error": slog.LevelError}
	return b.options(options{
		"stacktrace": on(&e.Stacktrace),
		"consolidate DURATION REGEX [LEVEL] [show_first]": func(args []string) error {
			c := newConsolidation(0, nil)
			if last := len(args) - 1; last >= 2 && strings.EqualFold(args[last], "show_first") {
				c.ShowFirst, args = true, args[:last]
			} else if last == 3 {
				return fmt.Errorf("%q is not expected here: only show_first may follow the level", args[last])
			}
			err := inTurn(one(&c.Period, duration(0, longest)), one(&c.Pattern, b.budgets.regexp), one(&c.Level, parseChoice(levels)))(args)
			e.Consolidate = append(e.Consolidate, c)
			return err
		},
	})
}

func (b *serverBlock) logQueries(args []string) error {
	rule := newLog("")
	if last := len(args) - 1; last >= 0 && strings.Contains(args[last], "{") {
		if last == 0 {
			b.warn("CoreDNS takes a lone format for a name, and logs nothing: put a dot before it")
		}
		var warnings []string
		rule.Format, warnings = parseLogFormat(args[last])
		for _, warning := range warnings {
			b.warn("%s", warning)
		}
		args = args[:last]
	}
	if len(args) == 1 && strings.EqualFold(args[0], "stdout") {
		b.warn("stdout is taken for a name, as in CoreDNS, so nothing else is logged: remove it")
	}
	if slices.Contains(args, "") { // which CoreDNS takes for the root
		args = nil
	}
	zones, err := b.parseZones(args, everyZone())
	if err != nil {
		return err
	}
	var classes []LogClasses
	names := map[string]LogClasses{"success": LogSuccess, "denial": LogDenial, "error": LogError, "all": LogAll}
	if err := b.options(options{"class CLASS...": each(&classes, parseChoice(names))}); err != nil {
		return err
	}
	if len(classes) > 0 {
		rule.Classes = 0
	}
	for _, class := range classes {
		rule.Classes |= class
	}
	for _, rule.Zone = range zones {
		b.shared.Rules.Logs = append(b.shared.Rules.Logs, rule)
	}
	return nil
}

func (b *serverBlock) acl(args []string) (err error) {
	var acl ACL
	if acl.Zones, err = b.parseZones(args, b.zones); err != nil {
		return err
	}
	policy := func(action ACLAction) setter {
		return func(args []string) error {
			p, err := parseACLPolicy(action, args)
			acl.Policies = append(acl.Policies, p)
			return err
		}
	}
	err = b.options(options{
		"allow [SECTION...]": policy(ACLAllow), "block [SECTION...]": policy(ACLBlock),
		"filter [SECTION...]": policy(ACLFilter), "drop [SECTION...]": policy(ACLDrop),
	})
	if len(acl.Policies) == 0 {
		b.warn("it has no effect, since it has no rule")
	}
	b.shared.Rules.ACLs = append(b.shared.Rules.ACLs, acl)
	return err
}

// parseACLPolicy reads sections of the form type TYPE... and net RANGE..., where * is all.
func parseACLPolicy(action ACLAction, args []string) (ACLPolicy, error) {
	p := ACLPolicy{Action: action}
	sections := map[string]setter{"type": each(&p.Types, parseType), "net": each(&p.Nets, parseRange)}
	isSection := func(word string) bool { return sections[strings.ToLower(word)] != nil }
	all := map[string]bool{}
	for len(args) > 0 {
		name, values := strings.ToLower(args[0]), args[1:]
		if end := slices.IndexFunc(values, isSection); end >= 0 {
			values = values[:end]
		}
		if !isSection(name) || len(values) == 0 {
			return p, fmt.Errorf("%q is not expected here, or lacks its values: a rule has type TYPES and net RANGES", args[0])
		}
		named := slices.DeleteFunc(slices.Clone(values), func(word string) bool { return word == "*" })
		if err := sections[name](named); err != nil {
			return p, err
		}
		all[name], args = all[name] || len(named) < len(values), args[1+len(values):]
	}
	if all["type"] {
		p.Types = nil
	}
	if all["net"] {
		p.Nets = nil
	}
	return p, nil
}

func (b *serverBlock) autopath(args []string) (err error) {
	a, source := &Autopath{}, args[len(args)-1]
	if a.Zones, err = b.parseZones(args[:len(args)-1], b.zones); err != nil {
		return err
	}
	b.shared.Rules.Autopath = a
	switch {
	case strings.EqualFold(source, "@kubernetes"):
		a.Kubernetes = true
		// The server's own search domains are those that the kubelet adds to each pod's.
		if !b.fileIs(NodeResolvConf, promised) {
			if a.Search, err = readSearch(NodeResolvConf); err != nil && !b.thorough {
				b.warn("only the cluster's own search domains are tried: %v", err)
			}
		}
	case strings.HasPrefix(source, "@"):
		return fmt.Errorf("%q is not a source of search domains: write @kubernetes, or the path of a resolv.conf file", source)
	default:
		if _, err := b.existing(source); err != nil {
			return err
		}
		if !b.fileIs(source, readable) {
			break
		}
		if a.Search, err = readSearch(source); err != nil {
			return err
		} else if len(a.Search) == 0 {
			b.warn("it has no effect, since %q has no search line", source)
		}
	}
	return b.options(nil)
}

func (b *serverBlock) header([]string) error {
	if len(b.directive.body) == 0 {
		return errNoOptions
	}
	h := &b.shared.Rules.Header
	change := func(flags *HeaderFlags, to FlagChange, names []string) error {
		var chosen []*FlagChange
		err := each(&chosen, parseChoice(map[string]*FlagChange{"aa": &flags.AA, "ra": &flags.RA, "rd": &flags.RD}))(names)
		for _, flag := range chosen {
			*flag = to
		}
		return err
	}
	of := func(flags *HeaderFlags) setter {
		return func(args []string) error {
			to, err := parseChoice(map[string]FlagChange{"set": FlagSet, "clear": FlagCleared})(args[0])
			return cmp.Or(err, change(flags, to, args[1:]))
		}
	}
	old := func(to FlagChange) setter {
		return func(args []string) error {
			b.warn("CoreDNS dropped this form in 1.12.4: put the word response before it")
			return change(&h.Response, to, args)
		}
	}
	return b.options(options{
		"query set|clear FLAG...": of(&h.Query), "response set|clear FLAG...": of(&h.Response),
		"set FLAG...": old(FlagSet), "clear FLAG...": old(FlagCleared),
	})
}

func (b *serverBlock) loadbalance(args []string) error {
	switch {
	case len(args) > 0 && strings.EqualFold(args[0], "weighted"):
		return errors.New("weighted balancing is not supported: remove the word and its file, for an even share")
	case len(args) > 1 || len(args) == 1 && !strings.EqualFold(args[0], "round_robin"):
		return fmt.Errorf("%q is not expected here: the only policy is round_robin", args[len(args)-1])
	}
	b.shared.Rotate = true
	return b.options(options{"prefer RANGE...": each(&b.shared.Rules.Prefer, parseRange)})
}

func (b *serverBlock) minimal([]string) error {
	b.shared.Rules.Minimal = true
	return b.options(nil)
}

func (b *serverBlock) nsid(args []string) error {
	b.shared.Rules.NSID = cmp.Or(strings.Join(args, " "), Hostname())
	return b.options(nil)
}

func (b *serverBlock) bufsize(args []string) error {
	size := defaultBufSize
	err := inTurn(one(&size, integer(minBufSize, maxBufSize)))(args)
	b.shared.Rules.BufSize = uint16(size)
	b.skipOptions()
	return err
}

func (b *serverBlock) cancel(args []string) error {
	b.shared.Rules.Cancel = defaultCancel
	b.skipOptions()
	return inTurn(one(&b.shared.Rules.Cancel, duration(time.Millisecond, longest)))(args)
}
