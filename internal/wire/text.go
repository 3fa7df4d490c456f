package wire

import "strings"

// special are the printable bytes that have a backslash before them in a label's text.
const special = `. '@;()"\`

// escaped is 1 for each byte that a label's text does not show as it is.
var escaped = func() (table [256]uint8) {
	for c := range table {
		if c < ' ' || c > '~' || strings.IndexByte(special, byte(c)) >= 0 {
			table[c] = 1
		}
	}
	return table
}()

// AppendText appends a name as [Name.String] gives it: with its final dot,
// and escaped so that it is one harmless word in a log.
func AppendText[T ~string | []byte](dst []byte, name T) []byte {
	if name[0] == 0 {
		return append(dst, '.')
	}
	// Nearly every name needs no escape, and only a dot in place of each length.
	start, labels := len(dst), 0
	dst = append(dst, name[1:nameLen(name)]...)
	text := dst[start:]
	for at := int(name[0]); at < len(text); at += 1 + int(name[at+1]) {
		text[at] = '.'
		labels++
	}
	escapes := -labels
	for _, c := range text {
		escapes += int(escaped[c])
	}
	if escapes == 0 {
		return dst
	}
	return appendEscaped(dst[:start], name)
}

func appendEscaped[T ~string | []byte](dst []byte, name T) []byte {
	for ; name[0] != 0; name = name[1+name[0]:] {
		for i := range name[0] {
			switch c := name[1+i]; {
			case escaped[c] == 0:
				dst = append(dst, c)
			case c < ' ' || c > '~':
				dst = append(dst, '\\', '0'+c/100, '0'+c/10%10, '0'+c%10)
			default:
				dst = append(dst, '\\', c)
			}
		}
		dst = append(dst, '.')
	}
	return dst
}

// appendPlainName appends what [ParseName] makes of a text that has its final dot, and no escape. It declines any other, well formed or not.
func appendPlainName(dst []byte, text string) (_ []byte, ok bool) {
	if text == "" || len(text) >= MaxName || strings.IndexByte(text, '\\') >= 0 {
		return dst, false
	}
	at := len(dst)
	dst = AppendLower(append(dst, 0), text)
	for text != "" {
		size := strings.IndexByte(text, '.')
		if size < 1 || size > MaxLabel {
			return dst, false
		}
		dst[at] = byte(size)
		at, text = at+1+size, text[size+1:]
	}
	dst[at] = 0
	return dst, true
}
