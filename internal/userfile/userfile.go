// Package userfile reads the files that users name: configuration, hosts, zones and PEM.
//
// No read goes past its limit, every error names the file, and text reads the same however an editor saved it.
package userfile

import (
	"bytes"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read reads a file of at most limit bytes, but no pipe or terminal, which could hold a reload up for ever.
func Read(path string, limit int64) ([]byte, error) {
	if err := check(path, limit); err != nil {
		return nil, err
	}
	return ReadOnce(path, limit)
}

func check(path string, limit int64) error {
	switch info, err := os.Stat(path); {
	case err != nil: // opening it says why
	case info.IsDir():
		return fmt.Errorf("%q is a folder: name a file", path)
	case !info.Mode().IsRegular():
		return fmt.Errorf("%q is not a regular file", path)
	case info.Size() > limit:
		return tooLarge(path, limit)
	}
	return nil
}

// ReadOnce is [Read] for a path that is not read again, and so may be a pipe.
func ReadOnce(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return ReadOpen(file, limit)
}

// ReadOpen is [ReadOnce] for a file that is open already.
func ReadOpen(file *os.File, limit int64) ([]byte, error) {
	content, err := io.ReadAll(io.LimitReader(file, limit+1))
	if int64(len(content)) > limit {
		return nil, tooLarge(file.Name(), limit)
	}
	return content, err
}

func tooLarge(path string, limit int64) error {
	if limit < 1<<20 {
		return fmt.Errorf("%q is larger than the limit of %d KiB", path, limit>>10)
	}
	return fmt.Errorf("%q is larger than the limit of %d MiB", path, limit>>20)
}

// Plain returns a file's content with plain line ends, and decoded as its byte order mark says, if it has one.
func Plain(content []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	if bytes.IndexByte(text, '\r') >= 0 {
		text = bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	}
	return text, err
}

// ReadText is [Read], then [Plain].
func ReadText(path string, limit int64) ([]byte, error) {
	if path == os.DevNull {
		return nil, nil
	}
	content, err := Read(path, limit)
	if err != nil {
		return nil, err
	}
	text, err := Plain(content)
	if err != nil || bytes.IndexByte(text, 0) >= 0 {
		return nil, fmt.Errorf("%q is not UTF-8 text: it holds a zero byte", path)
	}
	return text, nil
}
