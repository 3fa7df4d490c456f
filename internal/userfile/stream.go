package userfile

import (
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// OpenText is for a file that is too large to hold. What it reads is as from [Plain].
func OpenText(path string, limit int64) (io.ReadCloser, error) {
	if path != os.DevNull { // as in hosts /dev/null
		if err := check(path, limit); err != nil {
			return nil, err
		}
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return &textFile{Closer: file, decoded: transform.NewReader(io.LimitReader(file, limit), unicode.BOMOverride(transform.Nop))}, nil
}

type textFile struct {
	io.Closer
	decoded io.Reader
	afterCR bool
}

func (f *textFile) Read(buf []byte) (int, error) {
	n, err := f.decoded.Read(buf)
	text := buf[:0]
	for _, c := range buf[:n] {
		if c == '\r' {
			text = append(text, '\n')
		} else if c != '\n' || !f.afterCR {
			text = append(text, c)
		}
		f.afterCR = c == '\r'
	}
	return len(text), err
}
