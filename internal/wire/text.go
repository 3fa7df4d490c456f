package wire

import (
	"strings"
	"sync"
)

// AppendText appends a name as [Name.String] gives it: with its final dot,
// and escaped so that it is one harmless word in a log.
func AppendText(dst, name []byte) []byte {
	if name[0] == 0 {
		return append(dst, '.')
	}
	for name[0] != 0 {
		var label []byte
		label, name = NextLabel(name)
		for _, c := range label {
			switch {
			case c >= 'a' && c <= 'z':
				dst = append(dst, c)
			case c < ' ' || c > '~':
				dst = append(dst, '\\', '0'+c/100, '0'+c/10%10, '0'+c%10)
			case strings.IndexByte(`. '@;()"\`, c) >= 0:
				dst = append(dst, '\\', c)
			default:
				dst = append(dst, c)
			}
		}
		dst = append(dst, '.')
	}
	return dst
}

// TextBuffer holds any name's text.
type TextBuffer = [4 * MaxName]byte

var textBuffers = sync.Pool{New: func() any { return new(TextBuffer) }}

// BorrowText returns a buffer for a text that cannot stay on the stack, such as one that a regular expression reads.
func BorrowText() *TextBuffer { return textBuffers.Get().(*TextBuffer) }

// ReturnText ends the use of a borrowed buffer.
func ReturnText(buf *TextBuffer) { textBuffers.Put(buf) }
