package config

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/miekg/dns"
)

func integer(least, most int) func(string) (int, error) {
	return func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		if err != nil || n < least || n > most {
			return 0, fmt.Errorf("%q is not a whole number from %d to %d", text, least, most)
		}
		return n, nil
	}
}

var parseCount = integer(0, math.MaxInt32)

// longest bounds every duration, so that sums of them cannot overflow.
const longest = math.MaxInt32 * time.Second

func duration(least, most time.Duration) func(string) (time.Duration, error) {
	return func(text string) (time.Duration, error) {
		d, err := parseDuration(text)
		switch {
		case err == nil && d < least:
			err = fmt.Errorf("%s is less than the least allowed, %s", text, least)
		case err == nil && d > most:
			err = fmt.Errorf("%s is more than the most allowed, %s", text, most)
		}
		return d, err
	}
}

func parseRcode(text string) (int, error) {
	code, ok := dns.StringToRcode[strings.ToUpper(text)]
	if !ok {
		return 0, fmt.Errorf("%q is not a response code such as NXDOMAIN or SERVFAIL", text)
	}
	return code, nil
}

// path returns a file's name as the root directive has it.
func (b *serverBlock) path(name string) string {
	if b.root == "" || filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(b.root, name)
}

// existing returns a file that must be there when the server starts.
func (b *serverBlock) existing(path string) (string, error) {
	if b.flags.sealed {
		return path, inPod(path)
	}
	info, err := os.Stat(path)
	switch {
	case isMissing(err) && b.elsewhere && path != "":
		b.unchecked(b.at, "there is no file %q, so it was not read", path)
	case isMissing(err):
		return "", fmt.Errorf("there is no file %q: mount it, or correct the path", path)
	case err != nil:
		return "", err
	case info.IsDir():
		return "", fmt.Errorf("%q is a folder: name a file", path)
	}
	return path, nil
}

func isMissing(err error) bool { return errors.Is(err, fs.ErrNotExist) }
