package manifest

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	kjson "sigs.k8s.io/json"
	kyaml "sigs.k8s.io/yaml"
)

// document is one YAML document or JSON value of a file.
type document struct {
	file string
	line int // of its start
	text []byte
	// tree is parsed only for a message, since the decoder keeps no lines.
	tree *yaml.Node
}

var (
	newline      = []byte("\n")
	badSeparator = regexp.MustCompile(`(?m)^---[ \t]*[^\s#]`)
)

// read adds the objects of one file. The decoder is kubectl's. It is given one document at a time, so that errors can have lines.
func (all *objects) read(file string, text []byte) error {
	text = append(text, '\n') // the reader loses a last line that has no end and just fills its buffer
	parts := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(text)))
	for line := 1; ; line++ { // the separator's
		part, err := parts.Read()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil { // a bad separator, of which the reader knows no line
			lines := bytes.SplitAfterN(text, newline, line)
			rest := lines[len(lines)-1]
			if at := badSeparator.FindIndex(rest); at != nil {
				line += bytes.Count(rest[:at[0]], newline)
			}
			return fmt.Errorf("%s:%d: %.100w", file, line, err)
		}
		if err := all.readPart(document{file: file, line: line, text: part}); err != nil {
			return err
		}
		line += bytes.Count(part, newline)
	}
}

// readPart reads what lies between two separators.
func (all *objects) readPart(rest document) error {
	if err := all.checkAliases(rest.text); err != nil {
		return rest.syntaxError(err)
	}
	if rest.line > 1 || !utilyaml.IsJSONBuffer(rest.text) {
		value, err := kyaml.YAMLToJSON(rest.text) // what the decoder below calls for YAML, without its copies
		if err != nil {
			return rest.syntaxError(err)
		}
		return all.add(value, place{document: &rest}, metav1.TypeMeta{})
	}
	// A file that starts with a brace may be a run of JSON values.
	decoder := utilyaml.NewYAMLOrJSONDecoder(bytes.NewReader(rest.text), 4096)
	for whole := rest; ; {
		var value json.RawMessage
		if err := decoder.Decode(&value); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return whole.syntaxError(err)
		}
		doc := rest
		if len(value) > 0 && bytes.HasPrefix(bytes.TrimSpace(rest.text), value) { // it was JSON
			at := bytes.Index(rest.text, value)
			doc.line, doc.text = rest.line+bytes.Count(rest.text[:at], newline), value
			rest.line, rest.text = doc.line+bytes.Count(value, newline), rest.text[at+len(value):]
			value = reencode(value)
		}
		if err := all.add(value, place{document: &doc}, metav1.TypeMeta{}); err != nil {
			return err
		}
	}
}

// reencode returns JSON as kubectl sends it on, and as YAML's has come: 80.0 is 80, and of two equal keys the later stands.
func reencode(value json.RawMessage) json.RawMessage {
	var tree any
	if kjson.UnmarshalCaseSensitivePreserveInts(value, &tree) != nil {
		return value // a number is out of range, which the object's own decoding reports
	}
	value, _ = json.Marshal(tree) // what was decoded can be encoded
	return value
}

var yamlError = regexp.MustCompile(`^(?:error converting YAML to JSON: )?(?:yaml: )?(?:line (\d+): )?`)

// syntaxError gives a parser's error its line in the file.
func (d *document) syntaxError(err error) error {
	prefix := yamlError.FindStringSubmatch(err.Error())
	cause := err.Error()[len(prefix[0]):]
	line, _ := strconv.Atoi(prefix[1])
	if syntax, ok := errors.AsType[utilyaml.JSONSyntaxError](err); ok {
		line = 1 + bytes.Count(d.text[:min(int(syntax.Offset), len(d.text))], newline)
		cause = "as JSON: " + syntax.Err.Error()
	}
	line = max(line, 1)
	// The line, with the one before, shows what a parser's message does not name, such as a tab or a no-break space.
	lines := bytes.SplitN(d.text, newline, line+1)
	line = min(line, len(lines))
	near := bytes.Join(lines[max(line-2, 0):line], newline)
	return fmt.Errorf("%s:%d: %.300s, near %.120q", d.file, d.line+line-1, cause, near)
}

// place is a value within a document.
type place struct {
	*document
	path string // such as items[2].spec.ports
}

func (p place) child(path string) place { return place{p.document, p.path + "." + path} }

func (p place) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %s", p, fmt.Sprintf(format, args...))
}

// String returns the file and line, as far as the path can be followed.
func (p place) String() string {
	if p.tree == nil {
		var root yaml.Node
		p.tree = &yaml.Node{Line: 1}
		if yaml.Unmarshal(p.text, &root) == nil && len(root.Content) > 0 {
			p.tree = root.Content[0]
		}
	}
	node, line := p.tree, p.tree.Line
	for step := range strings.FieldsFuncSeq(p.path, func(c rune) bool { return strings.ContainsRune(".[]", c) }) {
		var key *yaml.Node
		if key, node = lookUp(node, step); key == nil {
			break
		}
		line = key.Line
	}
	return fmt.Sprintf("%s:%d", p.file, p.line+line-1)
}

// lookUp finds a key in a mapping, or an index in a sequence.
func lookUp(node *yaml.Node, step string) (key, value *yaml.Node) {
	if i, err := strconv.Atoi(step); node.Kind == yaml.SequenceNode && err == nil && i >= 0 && i < len(node.Content) {
		return node.Content[i], node.Content[i]
	}
	for i := 0; node.Kind == yaml.MappingNode && i < len(node.Content); i += 2 {
		if node.Content[i].Value == step {
			key, value = node.Content[i], node.Content[i+1]
		}
	}
	return key, value
}
