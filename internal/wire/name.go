package wire

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/miekg/dns"
)

// Limits on a name in wire form (RFC 1035 section 2.3.4).
const (
	MaxName  = 255
	MaxLabel = 63
)

// Name is a domain name in wire form, uncompressed and in lower case.
type Name string

// Root is the name above all others.
const Root Name = "\x00"

// ParseName reads a name in text form. The final dot is optional.
func ParseName(text string) (Name, error) {
	if text == "" {
		return "", errors.New("the domain name is empty")
	}
	var buf [MaxName]byte
	n, err := dns.PackDomainName(dns.Fqdn(text), buf[:], 0, nil, false)
	if err != nil || n > MaxName {
		return "", fmt.Errorf("%.300q is not a domain name: labels take 1 to 63 characters, and the whole 253", text)
	}
	return Name(AppendLower(nil, buf[:n])), nil
}

// MustName is [ParseName] for a name that is known to be well formed.
func MustName(text string) Name {
	name, err := ParseName(text)
	if err != nil {
		panic(err)
	}
	return name
}

// String returns the name in text form, with its final dot. Special and
// unprintable bytes are escaped, so the result is safe in a log.
func (n Name) String() string {
	text, _, err := dns.UnpackDomainName([]byte(n), 0)
	if err != nil {
		return fmt.Sprintf("%q", string(n))
	}
	return text
}

// Covers reports whether name, in lower case, is n or lies below it.
func (n Name) Covers(name []byte) bool {
	if n == Root {
		return len(name) > 0
	}
	_, ok := n.Cut(name)
	return ok
}

// Within reports whether any of the zones covers a name.
func Within(zones []Name, name []byte) bool {
	for _, zone := range zones {
		if zone == Root || zone.Covers(name) {
			return true
		}
	}
	return false
}

// Closest returns the longest of the zones that holds a name, or "".
func Closest(zones []Name, name []byte) (found Name) {
	for _, zone := range zones {
		if len(zone) > len(found) && zone.Covers(name) {
			found = zone
		}
	}
	return found
}

// Cut returns the labels of name that stand before n, if n covers it.
func (n Name) Cut(name []byte) (labels []byte, ok bool) {
	cut := len(name) - len(n)
	if cut < 0 || string(name[cut:]) != string(n) {
		return nil, false
	}
	// A label may hold any byte, so equal bytes do not prove a label boundary.
	at := 0
	for at < cut {
		at += 1 + int(name[at])
	}
	return name[:cut], at == cut
}

// NextLabel splits the first label off a run of labels, which is not empty.
func NextLabel(labels []byte) (label, rest []byte) {
	end := 1 + int(labels[0])
	return labels[1:end], labels[end:]
}

// AppendLabel appends one label behind its length.
func AppendLabel[T string | []byte](dst []byte, label T) []byte {
	return append(append(dst, byte(len(label))), label...)
}

// AppendLower appends name with its ASCII letters in lower case (RFC 4343).
// Length bytes are below 'A', so they pass unchanged.
func AppendLower[T string | []byte](dst []byte, name T) []byte {
	start := len(dst)
	dst = append(dst, name...)
	rest := dst[start:]
	for ; len(rest) >= 8; rest = rest[8:] {
		binary.NativeEndian.PutUint64(rest, lowerWord(binary.NativeEndian.Uint64(rest)))
	}
	for i, c := range rest {
		if 'A' <= c && c <= 'Z' {
			rest[i] += 'a' - 'A'
		}
	}
	return dst
}
