package view

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"strconv"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/server/resolver"
)

const functionNames = "bufsize, class, client_ip, do, id, incidr, metadata, name, opcode, port, proto, server_ip, server_port, size and type"

// call reads the arguments of a function, up to their closing bracket.
func (p *parser) call(name string) (value, error) {
	fact, isFact := queryFact(name)
	if !isFact && name != "incidr" && name != "metadata" {
		return value{}, fmt.Errorf("the function %.100q is not supported: the functions are %s", name, functionNames)
	}
	args, err := p.items(")")
	switch {
	case err != nil:
		return value{}, err
	case name == "incidr":
		return p.inCIDR(args)
	case name == "metadata":
		return p.metadata(args)
	case len(args) > 0:
		return value{}, fmt.Errorf("%s() takes no arguments", name)
	}
	return fact, nil
}

// queryFact returns a function without arguments. For the target of a CNAME, each tells of a query for that name.
func queryFact(name string) (value, bool) {
	type question = resolver.Question
	switch name {
	case "name":
		return appended(func(dst []byte, q *question) []byte { return wire.AppendText(dst, q.Name) }), true
	case "type":
		return appended(func(dst []byte, q *question) []byte { return appendCode(dst, dns.TypeToString[q.Type], "TYPE", q.Type) }), true
	case "class":
		return appended(appendClass), true
	case "proto":
		return appended(func(dst []byte, q *question) []byte {
			if q.Request.OverTCP() {
				return append(dst, "tcp"...)
			}
			return append(dst, "udp"...)
		}), true
	case "client_ip":
		return address(func(q *question) netip.Addr { return q.Request.Client }), true
	case "server_ip":
		return address(func(q *question) netip.Addr { return cmp.Or(q.Request.Server().Addr, netip.IPv6Unspecified()) }), true
	case "port":
		return appended(func(dst []byte, q *question) []byte { return appendCode(dst, "", "", q.Request.Remote.Port()) }), true
	case "server_port":
		return appended(func(dst []byte, q *question) []byte { return appendCode(dst, "", "", q.Request.Server().Port) }), true
	case "size":
		return integer(func(q *question) int { return q.Request.Length - len(q.Request.Name()) + len(q.Name) }), true
	case "bufsize":
		return integer(func(q *question) int {
			if q.Request.OverTCP() {
				return wire.MaxMessage
			}
			return max(int(q.Request.StatedSize), wire.MinUDP)
		}), true
	case "id":
		return integer(func(q *question) int { return int(q.Request.ID) }), true
	case "opcode":
		return integer(func(q *question) int { return int(q.Request.Opcode) }), true
	case "do":
		return value{condition: func(q *question) (bool, bool) { return q.Request.DO, true }}, true
	}
	return value{}, false
}

// appendCode appends a name or, if there is none, a prefix and a number.
func appendCode(dst []byte, name, prefix string, code uint16) []byte {
	if name != "" {
		return append(dst, name...)
	}
	return strconv.AppendUint(append(dst, prefix...), uint64(code), 10)
}

func appendClass(dst []byte, q *resolver.Question) []byte {
	switch isTarget := q.Depth > 0 || q.Owner != wire.Asked; {
	case q.Class != dns.ClassANY:
		return appendCode(dst, dns.ClassToString[q.Class], "CLASS", q.Class)
	case isTarget:
		return append(dst, "IN"...)
	}
	return append(dst, "CLASS255"...) // as in CoreDNS, since ANY is a type too
}

func address(of addrOfRun) value {
	v := appended(func(dst []byte, q *resolver.Question) []byte { return of(q).AppendTo(dst) })
	v.addr = of
	return v
}

func (p *parser) inCIDR(args []value) (value, error) {
	if len(args) != 2 || args[0].text == nil || args[1].constant == nil {
		return value{}, errors.New("incidr takes an address and a range that is written out, as in incidr(client_ip(), '10.0.0.0/8')")
	}
	prefix, err := netip.ParsePrefix(*args[1].constant)
	valid := err == nil
	if !valid {
		p.block.Warn("%.100q is not an address range such as 10.0.0.0/8, so the view takes no query that reaches this incidr", *args[1].constant)
	}
	if mapped := 128 - 32; prefix.Addr().Is4In6() && prefix.Bits() >= mapped {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-mapped)
	}
	if addr := args[0].addr; addr != nil {
		return value{condition: func(q *resolver.Question) (bool, bool) { return prefix.Contains(addr(q)), valid }}, nil
	}
	return args[0].text.test(func(text []byte) (bool, bool) {
		addr, err := netip.ParseAddr(string(text))
		return prefix.Contains(addr.Unmap()), valid && err == nil && addr.Zone() == ""
	}), nil
}

func (p *parser) metadata(args []value) (value, error) {
	if len(args) != 1 || args[0].constant == nil {
		return value{}, errors.New("metadata takes a label that is written out, as in metadata('kubernetes/client-namespace')")
	}
	label, err := p.block.MetadataLabel(*args[0].constant)
	return appended(func(dst []byte, q *resolver.Question) []byte {
		dst, _ = q.AppendMetadata(dst, label) // an absent one is empty
		return dst
	}), err
}
