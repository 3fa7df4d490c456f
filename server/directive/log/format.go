package log

import (
	"regexp"
	"slices"
	"strings"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/config/corefile/syntax"
)

// Format is a line: each part's Text, and then its Field.
type Format []Part

// Part is some text of a log line, and the field after it.
type Part struct {
	Text  string
	Field Field
	// Label is that of a metadata field.
	Label config.MetadataLabel
}

// Field is a fact about a query or its reply.
type Field uint8

// The fields, in the order of fieldNames.
const (
	fieldNothing Field = iota
	fieldRemote
	fieldPort
	fieldLocal
	fieldType
	fieldClass
	fieldName
	fieldProto
	fieldSize
	fieldRcode
	fieldReplySize
	fieldDuration
	fieldID
	fieldOpcode
	fieldDO
	fieldBufSize
	fieldReplyFlags
	fieldMetadata
)

var fieldNames = []string{
	"", "{remote}", "{port}", "{local}", "{type}", "{class}", "{name}", "{proto}", "{size}",
	"{rcode}", "{rsize}", "{duration}", "{>id}", "{>opcode}", "{>do}", "{>bufsize}", "{>rflags}",
}

const commonFormat = `{remote}:{port} - {>id} "{type} {class} {name} {proto} {size} {>do} {>bufsize}" {rcode} {>rflags} {rsize} {duration}`

var placeholder = regexp.MustCompile(`\{[>/]?[-\w/.]+\}`)

// ParseFormat reads a format, in which {common} and {combined} stand for
// those. As in CoreDNS, a field that is not known is printed as it stands.
func ParseFormat(b *syntax.ServerBlock, text string) (format Format, err error) {
	text = strings.NewReplacer("{common}", commonFormat, "{combined}", commonFormat+` "{>opcode}"`).Replace(text)
	literal, at := "", 0
	for _, span := range placeholder.FindAllStringIndex(text, -1) {
		name := text[span[0]:span[1]]
		literal, at = literal+text[at:span[0]], span[1]
		switch field := slices.Index(fieldNames, strings.ToLower(name)); {
		case field > 0:
			format, literal = append(format, Part{Text: literal, Field: Field(field)}), ""
		case name[1] == '/':
			label, err := b.MetadataLabel(name[len("{/") : len(name)-1])
			if err != nil {
				return nil, err
			}
			format, literal = append(format, Part{literal, fieldMetadata, label}), ""
		default:
			b.Warn("%s is not a log field, and is printed as it stands", name)
			literal += name
		}
	}
	return append(format, Part{Text: literal + text[at:]}), nil
}
