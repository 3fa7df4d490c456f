package userfile

import (
	"bytes"
	"encoding/pem"
	"fmt"
)

// MaxPEM is all that a Secret holds.
const MaxPEM = 1 << 20

// ReadPEM returns a file that has PEM blocks, all of them whole: half of a bundle would parse, and lock peers out.
func ReadPEM(path string) ([]byte, error) { return readPEM(Read, path) }

// ReadPEMOnce is [ReadPEM] for a path that is not read again, and so may be a pipe.
func ReadPEMOnce(path string) ([]byte, error) { return readPEM(ReadOnce, path) }

func readPEM(read func(string, int64) ([]byte, error), path string) ([]byte, error) {
	content, err := read(path, MaxPEM)
	if err != nil {
		return nil, err
	}
	text := Decode(content)
	if !hasWholeBlocks(text) {
		return nil, fmt.Errorf("%q is not PEM, or is cut short, or has something before a -----BEGIN, such as a second file's byte order mark", path)
	}
	return text, nil
}

// hasWholeBlocks counts, since pem.Decode passes over a damaged block in silence.
func hasWholeBlocks(text []byte) bool {
	begun, whole := 0, 0
	for line := range bytes.Lines(text) {
		if line[0] != '#' {
			begun += bytes.Count(line, []byte("-----BEGIN"))
		}
	}
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		whole++
	}
	return whole > 0 && whole == begun
}
