package testmuster

import (
	"strings"

	"golang.org/x/text/encoding/unicode"
)

func asWindows(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }

// WaysToSave are those in which people save a text, each of which must read as the text itself.
var WaysToSave = map[string]func(string) string{
	"CRLF and a BOM": func(text string) string { return "\ufeff" + asWindows(text) },
	"CR":             func(text string) string { return strings.ReplaceAll(text, "\n", "\r") },
	"tabs":           func(text string) string { return strings.ReplaceAll(text, " ", "\t") },
	"UTF-16": func(text string) string {
		text, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(asWindows(text))
		return text
	},
}
