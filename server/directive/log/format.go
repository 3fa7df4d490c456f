package log

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Format is a line: each part's Text, and then its Field.
type Format []Part

// Part is some text of a log line, and the field after it.
type Part struct {
	Text  string
	Field Field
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
)

var fieldNames = []string{
	"", "{remote}", "{port}", "{local}", "{type}", "{class}", "{name}", "{proto}", "{size}",
	"{rcode}", "{rsize}", "{duration}", "{>id}", "{>opcode}", "{>do}", "{>bufsize}", "{>rflags}",
}

const commonFormat = `{remote}:{port} - {>id} "{type} {class} {name} {proto} {size} {>do} {>bufsize}" {rcode} {>rflags} {rsize} {duration}`

var placeholder = regexp.MustCompile(`\{[>/]?[-\w/.]+\}`)

// parseFormat reads a format, in which {common} and {combined} stand for
// those. Every format is valid, as in CoreDNS: the warnings are about fields
// that are printed as they stand, or as a dash.
func parseFormat(text string) (format Format, warnings []string) {
	text = strings.NewReplacer("{common}", commonFormat, "{combined}", commonFormat+` "{>opcode}"`).Replace(text)
	literal, at := "", 0
	for _, span := range placeholder.FindAllStringIndex(text, -1) {
		name := text[span[0]:span[1]]
		literal, at = literal+text[at:span[0]], span[1]
		switch field := slices.Index(fieldNames, strings.ToLower(name)); {
		case field > 0:
			format, literal = append(format, Part{literal, Field(field)}), ""
		case name[1] == '/':
			literal, warnings = literal+"-", append(warnings, fmt.Sprintf("the log field %s needs metadata, and is printed as a dash", name))
		default:
			literal, warnings = literal+name, append(warnings, fmt.Sprintf("%s is not a log field, and is printed as it stands", name))
		}
	}
	return append(format, Part{Text: literal + text[at:]}), warnings
}
