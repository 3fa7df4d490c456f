package userfile

import (
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func saved(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// piped returns a path such as a shell gives for <(command).
func piped(t *testing.T, content string) string {
	t.Helper()
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { r.Close() })
	if _, err := w.WriteString(content); errors.Join(err, w.Close()) != nil {
		t.Fatal("cannot fill a pipe:", err)
	}
	return fmt.Sprint("/dev/fd/", r.Fd())
}

func block(content string) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: []byte(strings.Repeat(content, 100))}))
}

func TestALimitHoldsToTheByte(t *testing.T) {
	const limit = 2 << 10
	for name, read := range map[string]func(string, int64) ([]byte, error){"Read": Read, "ReadOnce": ReadOnce, "ReadText": ReadText} {
		if content, err := read(saved(t, strings.Repeat("a", limit)), limit); err != nil || len(content) != limit {
			t.Errorf("%s at the limit gives %d bytes and %v", name, len(content), err)
		}
		path := saved(t, strings.Repeat("a", limit+1))
		if _, err := read(path, limit); fmt.Sprint(err) != fmt.Sprintf("%q is larger than the limit of 2 KiB", path) {
			t.Errorf("%s past the limit gives %v", name, err)
		}
		if _, err := read(path+".missing", limit); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s of a missing file gives %v", name, err)
		}
	}
}

func TestPEMAsPeopleSaveIt(t *testing.T) {
	a, b := block("a"), block("b")
	crlf := strings.NewReplacer("\n", "\r\n").Replace
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf(a + b))
	if err != nil {
		t.Fatal(err)
	}
	for form, content := range map[string]string{
		"a BOM":             "\ufeff" + a + b,
		"CRLF":              crlf(a + b),
		"CR":                strings.ReplaceAll(a+b, "\n", "\r"),
		"UTF-16":            utf16,
		"no last line end":  strings.TrimSpace(a + b),
		"blanks at the end": strings.ReplaceAll(a+b, "\n", " \t\n"),
		"text between":      "subject=CN = a\n" + a + "\n# b\n" + b,
		"one commented out": a + "#" + strings.ReplaceAll(block("c"), "\n", "\n#") + "\n" + b,
		"as long as may be": a + b + strings.Repeat("\n", MaxPEM-len(a+b)),
	} {
		text, err := ReadPEM(saved(t, content))
		got := ""
		for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
			got += string(pem.EncodeToMemory(block))
		}
		if err != nil || got != a+b {
			t.Errorf("%s gives %v and\n%s", form, err, got)
		}
	}
	if text, err := ReadPEMOnce(piped(t, "\ufeff"+crlf(a))); err != nil || string(text) != a {
		t.Errorf("a pipe gives %v and\n%s", err, text)
	}
}

func TestWhatIsNoPEMFileIsRefusedByName(t *testing.T) {
	a := block("a")
	for _, c := range []struct {
		read       func(string) ([]byte, error)
		path, want string
	}{
		{ReadPEM, saved(t, ""), "is not PEM"},
		{ReadPEM, saved(t, "\x30\x82\x01\x00"), "is not PEM"},
		{ReadPEM, saved(t, a+a[:100]), "is cut short"},
		{ReadPEM, saved(t, a[:100]+"\n"+a), "is cut short"},
		{ReadPEM, saved(t, a+strings.TrimSpace(a)+a), "is cut short"},
		{ReadPEM, saved(t, a+strings.Repeat("\n", MaxPEM+1-len(a))), "limit of 1 MiB"},
		{ReadPEM, saved(t, "\ufeff"+a+"\ufeff"+a), "byte order mark"},
		{ReadPEM, t.TempDir(), "is a folder"},
		{ReadPEM, piped(t, a), "not a regular file"},
		{ReadPEMOnce, "/dev/zero", "limit of 1 MiB"},
	} {
		if _, err := c.read(c.path); err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), c.path) {
			t.Errorf("got %v, want %s and %q", err, c.path, c.want)
		}
	}
}
