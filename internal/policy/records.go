package policy

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/kube"
	"musterdns.io/muster/internal/wire"
)

func (o *object) addRecord(field string, record kube.Record) error {
	p, err := parsePattern(record.Name)
	if err != nil {
		return err
	}
	rrs, err := parseRecord(record)
	if err != nil || !o.outside(field, p) {
		return err
	}
	r := &Rule{Action: Records, Origin: o.origin(field), pattern: p}
	header := rrs[0].Header()
	if cname, ok := rrs[0].(*dns.CNAME); ok {
		r.target, r.ttl = wire.MustName(cname.Target), header.Ttl
	} else {
		// Packed for a name that no data can end in, they point only at their owner, and so suit a wildcard.
		packed, err := wire.Pack(anyOwner, rrs, nil, nil)
		if err != nil {
			return err
		}
		r.sets = []recordSet{{header.Rrtype, packed}}
	}

	// One object's records of several types share a rule. A CNAME stands alone (RFC 1034 section 3.6.2).
	if first := o.claims[p]; first != nil && first.Name == o.Name && first.sets != nil && r.sets != nil &&
		!slices.ContainsFunc(first.sets, func(s recordSet) bool { return s.rrtype == header.Rrtype }) {
		first.sets = append(first.sets, r.sets...)
	} else if o.claim(r) {
		o.scope.names.add(r)
	}
	return nil
}

const anyOwner wire.Name = "\x01*\x00"

func parseRecord(record kube.Record) (rrs []dns.RR, err error) {
	header := dns.RR_Header{Name: anyOwner.String(), Rrtype: dns.StringToType[strings.ToUpper(record.Type)], Class: dns.ClassINET, Ttl: defaultTTL}
	if record.TTL != nil {
		header.Ttl = uint32(*record.TTL)
	}
	switch {
	case header.Ttl > maxTTL:
		return nil, fmt.Errorf("a ttl is from 0 to %d", maxTTL)
	case len(record.Values) == 0 || len(record.Values) > maxValues:
		return nil, fmt.Errorf("it needs 1 to %d values", maxValues)
	case header.Rrtype == dns.TypeCNAME && len(record.Values) > 1:
		return nil, errors.New("a CNAME record has one value")
	}
	for _, value := range record.Values {
		rr, err := parseValue(header, value)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(rrs, func(other dns.RR) bool { return dns.IsDuplicate(rr, other) }) {
			rrs = append(rrs, rr)
		}
	}
	return rrs, nil
}

func parseValue(header dns.RR_Header, value string) (dns.RR, error) {
	if len([]rune(value)) > maxValueChars {
		return nil, fmt.Errorf("a value has at most %d characters", maxValueChars)
	}
	switch header.Rrtype {
	case dns.TypeA, dns.TypeAAAA:
		addr, err := netip.ParseAddr(strings.TrimSpace(value))
		switch {
		case err != nil || addr.Zone() != "" || addr.Is4In6() || addr.Is4() != (header.Rrtype == dns.TypeA):
			return nil, fmt.Errorf("%.64q is not an address of type %s", value, dns.Type(header.Rrtype))
		case addr.Is4():
			return &dns.A{Hdr: header, A: addr.AsSlice()}, nil
		}
		return &dns.AAAA{Hdr: header, AAAA: addr.AsSlice()}, nil
	case dns.TypeCNAME:
		_, host, err := parseHost(value, "HOST")
		return &dns.CNAME{Hdr: header, Target: host}, err
	case dns.TypePTR:
		_, host, err := parseHost(value, "HOST")
		return &dns.PTR{Hdr: header, Ptr: host}, err
	case dns.TypeMX:
		n, host, err := parseHost(value, "PREFERENCE HOST")
		return &dns.MX{Hdr: header, Preference: n[0], Mx: host}, err
	case dns.TypeSRV:
		n, host, err := parseHost(value, "PRIORITY WEIGHT PORT HOST")
		return &dns.SRV{Hdr: header, Priority: n[0], Weight: n[1], Port: n[2], Target: host}, err
	case dns.TypeTXT:
		txt := &dns.TXT{Hdr: header}
		for more := true; more; more = value != "" {
			n := min(len(value), 255)
			// The library reads a backslash as an escape.
			txt.Txt, value = append(txt.Txt, strings.ReplaceAll(value[:n], `\`, `\\`)), value[n:]
		}
		return txt, nil
	}
	return nil, errors.New("the type must be A, AAAA, CNAME, MX, PTR, SRV or TXT")
}

// parseHost reads a host name behind as many numbers as the form has.
func parseHost(value, form string) (numbers [3]uint16, host string, err error) {
	words, count := strings.Fields(value), strings.Count(form, " ")
	if len(words) != count+1 {
		return numbers, "", fmt.Errorf("%.100q does not have the form %s", value, form)
	}
	for i, word := range words[:count] {
		n, err := strconv.ParseUint(word, 10, 16)
		if err != nil {
			return numbers, "", fmt.Errorf("%.20q is not a number from 0 to 65535", word)
		}
		numbers[i] = uint16(n)
	}
	if host = words[count]; host == "." && count > 0 { // no such service (RFC 2782, RFC 7505)
		return numbers, host, nil
	} else if _, err := netip.ParseAddr(host); err == nil {
		return numbers, "", fmt.Errorf("%.64q is an address, where a name is needed", host)
	}
	name, err := parseName(host)
	return numbers, name.String(), err
}
