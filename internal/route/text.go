package route

import (
	"strings"
	"sync"

	"musterdns.io/muster/internal/wire"
)

// AppendText appends a name as [wire.Name.String] gives it: with its final dot,
// and escaped so that it is one harmless word in a log.
func AppendText(dst, name []byte) []byte {
	if name[0] == 0 {
		return append(dst, '.')
	}
	for name[0] != 0 {
		var label []byte
		label, name = wire.NextLabel(name)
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

// textBuffer holds any name's text. What a regular expression reads cannot stay on the stack, hence the pool.
type textBuffer = [4 * wire.MaxName]byte

var textBuffers = sync.Pool{New: func() any { return new(textBuffer) }}
