package mirror

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net/netip"

	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/zone"
)

// body is a record's fields as they are written.
type body []byte

func (b body) number(n uint64) body { return binary.AppendUvarint(b, n) }
func (b body) count(n int) body     { return b.number(uint64(n)) }
func (b body) text(s string) body   { return append(b.count(len(s)), s...) }

// flags makes one number of booleans, the first being its lowest bit.
func (b body) flags(set ...bool) body {
	var bits uint64
	for i, on := range set {
		if on {
			bits |= 1 << i
		}
	}
	return b.number(bits)
}

// optionalFlag ends a record with flags that a reader takes to be clear if they are missing.
func (b body) optionalFlag(set bool) body {
	if set {
		return b.flags(set)
	}
	return b
}

func (b body) addr(a netip.Addr) body {
	raw := a.As16()
	size := a.BitLen() / 8
	return append(b.count(size), raw[16-size:]...)
}

func (b body) prefix(p netip.Prefix) body { return b.addr(p.Addr()).count(p.Bits()) }
func (b body) port(p zone.Port) body      { return b.number(uint64(p.Number)).text(p.Name).text(p.Protocol) }

func (b body) name(n wire.Name) body {
	if n == "" {
		return b.text("")
	}
	return b.text(n.String())
}

func appendList[T any](b body, items []T, one func(body, T) body) body {
	b = b.count(len(items))
	for _, item := range items {
		b = one(b, item)
	}
	return b
}

// record appends the body to dst as a record.
func (b body) record(dst []byte, k kind) []byte {
	return append(binary.AppendUvarint(append(dst, byte(k)), uint64(len(b))), b...)
}

// fields reads a record. After the first error every field is zero.
type fields struct {
	rest []byte
	// listed counts the items of all lists so far, however they are nested.
	listed int
	err    error
}

var errShort = errors.New("it is cut short")

func (f *fields) fail(err error) { f.rest, f.err = nil, cmp.Or(f.err, err) }

func (f *fields) number() uint64 {
	n, size := binary.Uvarint(f.rest)
	if size <= 0 {
		f.fail(errShort)
		return 0
	}
	f.rest = f.rest[size:]
	return n
}

func (f *fields) upTo(limit uint64) uint64 {
	n := f.number()
	if n > limit {
		f.fail(fmt.Errorf("it has the number %d where the most is %d", n, limit))
		return 0
	}
	return n
}

// count reads how many things follow, each of which takes a byte at least.
func (f *fields) count() int {
	n := f.number()
	if n > uint64(len(f.rest)) {
		f.fail(errShort)
		return 0
	}
	return int(n)
}

func (f *fields) bytes() []byte {
	n := f.count()
	b := f.rest[:n]
	f.rest = f.rest[n:]
	return b
}

func (f *fields) text() string { return string(f.bytes()) }

func (f *fields) flags(set ...*bool) {
	bits := f.number()
	for i, on := range set {
		*on = bits>>i&1 != 0
	}
}

func (f *fields) optionalFlag() (set bool) {
	if len(f.rest) > 0 {
		f.flags(&set)
	}
	return set
}

func (f *fields) addr() netip.Addr {
	addr, ok := netip.AddrFromSlice(f.bytes())
	if !ok {
		f.fail(errors.New("it has an address of neither 4 nor 16 bytes"))
	}
	return addr
}

func (f *fields) prefix() netip.Prefix {
	addr := f.addr()
	return netip.PrefixFrom(addr, int(f.upTo(uint64(addr.BitLen()))))
}

func (f *fields) port() zone.Port {
	return zone.Port{Number: uint16(f.upTo(math.MaxUint16)), Name: f.text(), Protocol: f.text()}
}

func (f *fields) optionalName() wire.Name {
	text := f.text()
	if text == "" {
		return ""
	}
	name, err := wire.ParseName(text)
	if err != nil {
		f.fail(err)
	}
	return name
}

func (f *fields) name() wire.Name {
	name := f.optionalName()
	if name == "" {
		f.fail(errors.New("it has an empty domain name"))
	}
	return name
}

// maxList is more than any object lists, and bounds the memory that one record can ask for.
const maxList = 1 << 18

// readList appends a list's items.
func readList[T any](f *fields, items []T, one func(*fields) T) []T {
	n := f.count()
	if f.listed += n; f.listed > maxList {
		f.fail(fmt.Errorf("it lists more than %d things", maxList))
	}
	for ; n > 0 && f.err == nil; n-- {
		items = append(items, one(f))
	}
	return items
}
