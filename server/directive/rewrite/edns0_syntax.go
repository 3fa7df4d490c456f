package rewrite

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/config/corefile/syntax"
	"musterdns.io/muster/internal/config/parse"
)

var (
	actions = map[string]Action{"append": Append, "replace": Replace, "set": Set, "unset": Unset}

	// optionForms holds the form of each kind of rule, and its form with unset.
	optionForms = map[string][2]syntax.Form{
		"local":  {"local ACTION CODE DATA [revert]", "local unset CODE"},
		"nsid":   {"nsid ACTION [revert]", "nsid unset"},
		"subnet": {"subnet ACTION V4BITS V6BITS [revert]", "subnet unset"},
	}

	variables = map[string]DataSource{
		"{qname}": FromName, "{qtype}": FromType, "{client_ip}": FromClientIP, "{client_port}": FromClientPort,
		"{protocol}": FromProtocol, "{server_ip}": FromServerIP, "{server_port}": FromServerPort,
	}
)

// readOptionRule takes the words after edns0, of which there are at least two.
func readOptionRule(b *syntax.ServerBlock, args []string) (*OptionRule, error) {
	forms, badKind := parse.Choice(optionForms)(args[0])
	action, badAction := parse.Choice(actions)(args[1])
	if err := cmp.Or(badKind, badAction); err != nil {
		return nil, err
	}
	form := forms[0]
	if action == Unset {
		form = forms[1]
	}
	args = args[1:]
	if err := form.Check(args); err != nil {
		return nil, err
	}
	if least, _ := form.Arity(); len(args) > least && !strings.EqualFold(args[least], "revert") {
		return nil, fmt.Errorf("%q is not expected here: the form is %s", args[least], form)
	}
	r := &OptionRule{Action: action}
	return r, r.read(b, form.Name(), args[1:])
}

// read takes the words after the action, whose number is right.
func (r *OptionRule) read(b *syntax.ServerBlock, kind string, args []string) error {
	switch kind {
	case "nsid":
		r.Code = dns.EDNS0NSID
		return nil
	case "subnet":
		r.Code = dns.EDNS0SUBNET
		if r.Action == Unset {
			return nil
		}
		r.From = FromSubnet
		return syntax.InTurn(syntax.One(&r.Bits4, numberUpTo(32)), syntax.One(&r.Bits6, numberUpTo(128)))(args[:2])
	}
	code, err := numberUpTo(math.MaxUint16)(args[0])
	r.Code = uint16(code)
	if err != nil || r.Action == Unset {
		return err
	}
	return r.readData(b, args[1])
}

func (r *OptionRule) readData(b *syntax.ServerBlock, word string) (err error) {
	var isVariable bool
	r.From, isVariable = variables[word]
	switch {
	case isVariable:
	case strings.HasPrefix(word, "{") && strings.HasSuffix(word, "}"):
		name := word[1 : len(word)-1]
		if plugin, rest, _ := strings.Cut(name, "/"); plugin == "" || rest == "" {
			return fmt.Errorf("%q is neither a metadata label nor one of {qname}, {qtype}, {client_ip}, {client_port}, {protocol}, {server_ip} and {server_port}", word)
		}
		r.From = FromLabel
		r.Label, err = b.MetadataLabel(name)
	case strings.HasPrefix(word, "0x"):
		data, err := hex.DecodeString(word[2:])
		if err != nil {
			return fmt.Errorf("%.100q is not pairs of hexadecimal digits after 0x", word)
		}
		r.Data = string(data)
	default:
		r.Data = word
	}
	if 4+len(r.Data) > maxOptions {
		return errLongOptions
	}
	return err
}

// numberUpTo reads a number as Go writes it, such as 0xffee.
func numberUpTo(most uint64) func(string) (int, error) {
	return func(text string) (int, error) {
		n, err := strconv.ParseUint(text, 0, 16)
		if err != nil || n > most {
			return 0, fmt.Errorf("%q is not a whole number from 0 to %d", text, most)
		}
		return int(n), nil
	}
}

func differences(b *syntax.ServerBlock) []string {
	rules, _ := config.Find[Rules](b.Block)
	for _, rule := range rules {
		if rule.Option != nil {
			return []string{
				"Queries with different EDNS options share no cache entry, so an option that differs by client lowers the cache's hit rate.",
				"Only upstreams get the options of an edns0 rule. Replies are as with revert.",
			}
		}
	}
	return nil
}
