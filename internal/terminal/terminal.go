// Package terminal makes text safe to print.
package terminal

import (
	"strconv"
	"strings"
	"unicode"
)

// OneLine escapes what is not printable, so that nobody's text can forge a line or drive a terminal.
func OneLine(text string) string {
	var line strings.Builder
	for _, c := range text {
		if !unicode.IsGraphic(c) {
			line.WriteString(strings.Trim(strconv.QuoteRune(c), "'"))
		} else {
			line.WriteRune(c)
		}
	}
	return line.String()
}
