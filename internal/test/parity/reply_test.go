package parity

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"

	"github.com/miekg/dns"
)

// reply is what matters to a client. As text it is CODE FLAGS | ANSWER | AUTHORITY | ADDITIONAL.
type reply struct {
	code                          string
	flags                         []string // sorted: the header's, and what else the client saw
	answer, authority, additional section
	// age is the seconds since the scenario's first question, by which a TTL may have counted down.
	age int
}

// section is sorted.
type section []rrset

// rrset has its names in lower case, and its least TTL. A class other than IN stands before the type.
type rrset struct {
	owner string
	ttl   int
	rtype string
	data  string // sorted, with commas
}

func newReply(m *dns.Msg) reply {
	r := reply{code: dns.RcodeToString[m.Rcode], answer: newSection(m.Answer), authority: newSection(m.Ns), additional: newSection(m.Extra)}
	opt := m.IsEdns0()
	for flag, on := range map[string]bool{
		"aa": m.Authoritative, "tc": m.Truncated, "rd": m.RecursionDesired, "ra": m.RecursionAvailable, "ad": m.AuthenticatedData, "cd": m.CheckingDisabled,
		"edns": opt != nil, "do": opt != nil && opt.Do(), "cname-late": cnameIsLate(m.Answer),
	} {
		r.set(flag, on)
	}
	if opt != nil {
		for _, option := range opt.Option {
			r.set(optionName(option), true)
		}
	}
	return r
}

func optionName(option dns.EDNS0) string {
	switch option := option.(type) {
	case *dns.EDNS0_COOKIE:
		return "cookie"
	case *dns.EDNS0_EDE:
		return "ede"
	case *dns.EDNS0_NSID:
		return cmp.Or(option.Nsid, "empty") + "-nsid"
	}
	return fmt.Sprint("option-", option.Option())
}

// cnameIsLate reports whether a CNAME comes after its target's records, which glibc then ignores.
func cnameIsLate(answer []dns.RR) bool {
	seen := map[string]bool{}
	for _, rr := range answer {
		if alias, ok := rr.(*dns.CNAME); ok && seen[strings.ToLower(alias.Target)] {
			return true
		}
		seen[strings.ToLower(rr.Header().Name)] = true
	}
	return false
}

func newSection(records []dns.RR) (s section) {
	ttls, data := map[rrset]int{}, map[rrset][]string{}
	for _, rr := range records {
		h := rr.Header()
		key := rrset{owner: strings.ToLower(h.Name), rtype: dns.Type(h.Rrtype).String()}
		if h.Class != dns.ClassINET {
			key.rtype = dns.Class(h.Class).String() + "/" + key.rtype
		}
		switch rr := rr.(type) {
		case *dns.OPT:
			continue
		case *dns.SOA:
			rr.Serial = 0 // a time
		}
		if least, ok := ttls[key]; !ok || int(h.Ttl) < least {
			ttls[key] = int(h.Ttl)
		}
		text := strings.SplitN(rr.String(), "\t", 5)[4]
		if h.Rrtype != dns.TypeTXT {
			text = strings.ToLower(text)
		}
		data[key] = append(data[key], text)
	}
	for set, texts := range data {
		slices.Sort(texts)
		set.ttl, set.data = ttls[set], digest(slices.Compact(texts), ", ")
		s = append(s, set)
	}
	slices.SortFunc(s, func(a, b rrset) int { return cmp.Or(cmp.Compare(a.owner, b.owner), cmp.Compare(a.rtype, b.rtype)) })
	// The addresses of a large set's targets.
	if len(s) > longList {
		var texts []string
		least := s[0].ttl
		for _, set := range s {
			texts, least = append(texts, set.owner+set.rtype+set.data), min(least, set.ttl)
		}
		return section{{owner: "many", ttl: least, rtype: "sets", data: digest(texts, "")}}
	}
	return s
}

const longList = 12

// digest joins a list. To keep the recording small, a long list becomes its length and a checksum.
func digest(texts []string, separator string) string {
	all := strings.Join(texts, separator)
	if len(texts) > longList {
		return fmt.Sprintf("%d#%08x", len(texts), crc32.ChecksumIEEE([]byte(all)))
	}
	return all
}

func (r *reply) has(flag string) bool { return slices.Contains(r.flags, flag) }

func (r *reply) set(flag string, on bool) {
	r.flags = slices.DeleteFunc(slices.Clone(r.flags), func(f string) bool { return f == flag })
	if on {
		r.flags = append(r.flags, flag)
		slices.Sort(r.flags)
	}
}

func (r *reply) sections() []*section { return []*section{&r.answer, &r.authority, &r.additional} }

func (r reply) String() string {
	parts := []string{strings.Join(append([]string{r.code}, r.flags...), " ")}
	for _, s := range r.sections() {
		var sets []string
		for _, set := range *s {
			sets = append(sets, fmt.Sprint(set.owner, " ", set.ttl, " ", set.rtype, " ", set.data))
		}
		parts = append(parts, strings.Join(sets, "; "))
	}
	return strings.TrimRight(strings.Join(parts, " | "), " |")
}

func parseReply(text string) (r reply, err error) {
	parts := strings.Split(text, " | ")
	head := strings.Split(parts[0], " ")
	r.code, r.flags = head[0], head[1:]
	for i, s := range r.sections() {
		if i+1 >= len(parts) || parts[i+1] == "" {
			continue
		}
		for set := range strings.SplitSeq(parts[i+1], "; ") {
			fields := strings.SplitN(set, " ", 4)
			if len(fields) < 4 {
				return r, fmt.Errorf("%q is not OWNER TTL TYPE DATA", set)
			}
			ttl, err := strconv.Atoi(fields[1])
			if err != nil {
				return r, err
			}
			*s = append(*s, rrset{fields[0], ttl, fields[2], fields[3]})
		}
	}
	return r, nil
}
