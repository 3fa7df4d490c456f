package template

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"text/template/parse"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/wire"
)

// prepared is a record that was read when the Corefile was, since to execute a template and read its line costs several times
// what the rest of a query does. Only its owner, and the data of an A, AAAA or CNAME record, can depend on the name.
// It gives what [RecordTemplate.Record] would, or else nothing.
type prepared struct {
	record wire.Record
	// ownerIsName is set if the line begins with {{.Name}}.
	ownerIsName bool
	// assumed has the values that the record was read with. Those that it does not use are empty.
	assumed constants
	// data is the line's last word, or nil if that is always the same.
	data []part
}

// constants are the fields of a template that are the same for most of its queries.
type constants struct {
	zone          wire.Name
	class, rrtype string
}

// part is a piece of a line.
type part struct {
	kind partKind
	// text is that of the piece, or the name of its group.
	text   string
	number int
}

type partKind uint8

const (
	fixedText partKind = iota
	wholeName
	numberedGroup
	namedGroup
)

// prepare prepares what it can of the records, for the first zone.
func (t *Template) prepare() {
	if len(t.Zones) == 0 {
		return
	}
	usual := constants{t.Zones[0], dns.ClassToString[t.Class], dns.TypeToString[t.Type]}
	if t.Class == dns.ClassANY {
		usual.class = "IN"
	}
	for _, records := range t.sections() {
		for _, record := range records {
			if record != nil { // one with an error ends the load
				record.prepared = record.prepare(usual)
			}
		}
	}
}

// sampleOwner stands for {{.Name}} while a line is read, and sampleData for the last word of each type that may vary.
const sampleOwner = "name.invalid."

var sampleData = map[uint16]string{dns.TypeA: "192.0.2.1", dns.TypeAAAA: "2001:db8::1", dns.TypeCNAME: "target.invalid."}

// prepare returns nil unless the template is simple enough.
func (t *RecordTemplate) prepare(usual constants) *prepared {
	p := new(prepared)
	parts, ok := p.readParts(t, usual)
	if p.ownerIsName = ok && len(parts) > 1 && parts[0].kind == wholeName; p.ownerIsName {
		parts = parts[1:]
	}
	if !ok || len(parts) == 0 || parts[0].kind != fixedText || len(parts[0].text) > wire.MaxMessage/2 {
		return nil
	}
	line, dataType := parts[0].text, dns.TypeNone
	if p.ownerIsName && !strings.ContainsAny(line[:1], " \t") {
		return nil
	}
	if len(parts) > 1 {
		lastWord := strings.LastIndexAny(line, " \t") + 1
		line, p.data = line[:lastWord], slices.Concat([]part{{text: line[lastWord:]}}, parts[1:])
		words := strings.Fields(line)
		if len(words) == 0 || strings.ContainsAny(line, "$;()\"\\\r\n") {
			return nil
		}
		if dataType = dns.StringToType[strings.ToUpper(words[len(words)-1])]; sampleData[dataType] == "" {
			return nil
		}
		line += sampleData[dataType]
	}
	if p.ownerIsName {
		line = sampleOwner + line
	}
	rr, err := parseRecord(line)
	if err != nil {
		return nil
	}
	sections, err := wire.SectionsOf([]dns.RR{rr}, nil, nil)
	if err != nil || len(sections[wire.Answer]) == 0 || p.ownerIsName && rr.Header().Name != sampleOwner || p.data != nil && rr.Header().Rrtype != dataType {
		return nil
	}
	p.record = sections[wire.Answer][0]
	return p
}

// readParts returns the parts of a template that has only texts and plain fields. No text is empty, or follows another.
func (p *prepared) readParts(t *RecordTemplate, usual constants) (parts []part, ok bool) {
	if t.template.Tree == nil {
		return nil, false
	}
	var text strings.Builder
	endText := func() {
		if text.Len() > 0 {
			parts = append(parts, part{text: text.String()})
			text.Reset()
		}
	}
	for _, node := range t.template.Root.Nodes {
		next, ok := p.readPart(node, usual)
		switch {
		case !ok:
			return nil, false
		case next.kind == fixedText:
			text.WriteString(next.text)
		default:
			endText()
			parts = append(parts, next)
		}
	}
	endText()
	return parts, true
}

func (p *prepared) readPart(node parse.Node, usual constants) (_ part, ok bool) {
	if text, ok := node.(*parse.TextNode); ok {
		return part{text: string(text.Text)}, true
	}
	action, ok := node.(*parse.ActionNode)
	if !ok || len(action.Pipe.Decl) > 0 || len(action.Pipe.Cmds) != 1 {
		return part{}, false
	}
	args := action.Pipe.Cmds[0].Args
	if len(args) == 3 && args[0].String() == "index" && args[1].String() == ".Match" {
		if n, ok := args[2].(*parse.NumberNode); ok && strings.Trim(n.Text, "0123456789") == "" && len(n.Text) <= 4 {
			return part{kind: numberedGroup, number: int(n.Int64)}, true
		}
	}
	field, ok := args[0].(*parse.FieldNode)
	if !ok || len(args) > 1 {
		return part{}, false
	}
	switch field.String() {
	case ".Name", ".Question.Name":
		return part{kind: wholeName}, true
	case ".Zone":
		p.assumed.zone = usual.zone
		return part{text: usual.zone.String()}, true
	case ".Class":
		p.assumed.class = usual.class
		return part{text: usual.class}, usual.class != ""
	case ".Type":
		p.assumed.rrtype = usual.rrtype
		return part{text: usual.rrtype}, usual.rrtype != ""
	}
	return part{kind: namedGroup, text: field.Ident[len(field.Ident)-1]}, len(field.Ident) == 2 && field.Ident[0] == "Group"
}

// input is what prepared records may use of a query.
type input struct {
	arena  *wire.Arena
	name   wire.Name
	regexp *regexp.Regexp // it matches the name
	constants

	// These are worked out when a record first needs them.
	text   string
	bounds []int
}

// fill reports whether it has made the record.
func (p *prepared) fill(record *wire.Record, in *input) (ok bool) {
	if c := &p.assumed; c.zone != "" && c.zone != in.zone || c.class != "" && c.class != in.class || c.rrtype != "" && c.rrtype != in.rrtype {
		return false
	}
	*record = p.record
	if p.ownerIsName {
		record.Owner = in.name
	}
	if p.data == nil {
		return true
	}
	word, ok := in.join(p.data)
	if ok {
		record.Data, ok = readData(in.arena, record.Type, word)
	}
	return ok
}

func (in *input) join(parts []part) (_ string, ok bool) {
	if in.text == "" {
		in.text = in.arena.Text(in.name)
	}
	word := in.arena.Buffer()
	for _, part := range parts {
		text := part.text
		switch part.kind {
		case wholeName:
			text = in.text
		case numberedGroup, namedGroup:
			if text, ok = in.group(part); !ok {
				return "", false
			}
		}
		if word = append(word, text...); len(word) > wire.MaxName {
			return "", false
		}
	}
	return in.arena.Keep(word), true
}

func (in *input) group(p part) (text string, exists bool) {
	number := p.number
	if p.kind == namedGroup {
		names := in.regexp.SubexpNames()
		for number = len(names) - 1; number >= 0 && names[number] != p.text; { // of several with one name the last counts
			number--
		}
	}
	if in.bounds == nil {
		in.bounds = in.regexp.FindStringSubmatchIndex(in.text)
	}
	switch {
	case number < 0 || 2*number >= len(in.bounds):
		return "", false
	case in.bounds[2*number] < 0:
		return "", true
	}
	return in.text[in.bounds[2*number]:in.bounds[2*number+1]], true
}

// readData reads the data of a type in [sampleData]. It declines all that is unusual, well formed or not.
func readData(a *wire.Arena, rrtype uint16, word string) (data string, ok bool) {
	if rrtype != dns.TypeCNAME {
		addr, err := netip.ParseAddr(word)
		if err != nil || addr.Zone() != "" || addr.Is4() != (rrtype == dns.TypeA) {
			return "", false
		}
		raw := addr.As16()
		return a.Keep(raw[16-addr.BitLen()/8:]), true
	}
	if word == "" || strings.ContainsFunc(word, func(c rune) bool {
		return (c < 'a' || c > 'z') && (c < '0' || c > '9') && c != '-' && c != '_' && c != '.'
	}) {
		return "", false
	}
	if !strings.HasSuffix(word, ".") {
		word = a.Join(word, ".")
	}
	target, err := a.ParseName(word)
	return string(target), err == nil
}
