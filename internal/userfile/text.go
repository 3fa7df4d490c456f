package userfile

import (
	"bytes"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// decoder reads text in the encoding that its byte order mark names, and ends each line with LF.
func decoder() transform.Transformer {
	return transform.Chain(unicode.BOMOverride(transform.Nop), new(lineEnds))
}

// Decode returns the text of a file's content.
func Decode(content []byte) []byte {
	text, _, _ := transform.Bytes(decoder(), content) // what is not valid UTF-16 becomes U+FFFD
	return text
}

// ReadText is [Read], then [Decode].
func ReadText(path string, limit int64) ([]byte, error) {
	if path == os.DevNull {
		return nil, nil
	}
	content, err := Read(path, limit)
	if err != nil {
		return nil, err
	}
	text := Decode(content)
	if bytes.IndexByte(text, 0) >= 0 {
		return nil, fmt.Errorf("%q is not UTF-8 text: it holds a zero byte", path)
	}
	return text, nil
}

// OpenText is for a file that is too large to hold. What it reads is as from [Decode].
func OpenText(path string, limit int64) (io.ReadCloser, error) {
	file, err := open(path, limit)
	if err != nil {
		return nil, err
	}
	return struct {
		io.Reader
		io.Closer
	}{transform.NewReader(io.LimitReader(file, limit), decoder()), file}, nil
}

func open(path string, limit int64) (*os.File, error) {
	if path != os.DevNull { // as in hosts /dev/null
		if err := check(path, limit); err != nil {
			return nil, err
		}
	}
	return os.Open(path)
}

// lineEnds turns CRLF and CR into LF.
type lineEnds struct{ afterCR bool }

func (l *lineEnds) Reset() { l.afterCR = false }

func (l *lineEnds) Transform(dst, src []byte, _ bool) (written, read int, err error) {
	if len(src) > len(dst) {
		src, err = src[:len(dst)], transform.ErrShortDst
	}
	text := dst[:0]
	for _, c := range src {
		if c == '\r' {
			text = append(text, '\n')
		} else if c != '\n' || !l.afterCR {
			text = append(text, c)
		}
		l.afterCR = c == '\r'
	}
	return len(text), len(src), err
}
