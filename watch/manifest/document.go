package manifest

import (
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

// document is one YAML document or JSON value of a file, or one item of a List.
type document struct {
	file string
	line int // of its start
	text []byte
	// tree is parsed only for a message, since the decoder keeps no lines.
	tree *yaml.Node
}

var newline = []byte("\n")

// cut takes the first n bytes off a document, and returns them.
func (d *document) cut(n int) *document {
	first := &document{file: d.file, line: d.line, text: d.text[:n]}
	d.line, d.text = d.line+bytes.Count(first.text, newline), d.text[n:]
	return first
}

// cutUntil cuts off the lines before the first one that matches.
func (d *document) cutUntil(matches func(line []byte) bool) *document {
	n := 0
	for line := range bytes.Lines(d.text) {
		if matches(line) {
			break
		}
		n += len(line)
	}
	return d.cut(n)
}

func (d *document) firstLine() []byte {
	for line := range bytes.Lines(d.text) {
		return line
	}
	return nil
}

// isBlank reports whether text is only spaces, up to a comment.
func isBlank(text []byte) bool {
	text = bytes.TrimSpace(text)
	return len(text) == 0 || text[0] == '#'
}

// read adds the objects of one file. It finds documents by kubectl's rule, and decodes one at a time, so that errors can have lines.
func (all *objects) read(file string, text []byte) error {
	const separator = "---"
	for rest := (document{file: file, line: 1, text: text}); len(rest.text) > 0; {
		part := rest.cutUntil(func(line []byte) bool { return bytes.HasPrefix(line, []byte(separator)) })
		end := rest.cut(len(rest.firstLine()))
		if after := bytes.TrimPrefix(end.text, []byte(separator)); !isBlank(after) {
			return fmt.Errorf("%s:%d: invalid Yaml document separator: %.100s", file, end.line, bytes.TrimSpace(after))
		}
		read := all.readYAML
		if part.line == 1 && utilyaml.IsJSONBuffer(part.text) {
			read = all.readBraces
		}
		if err := read(part); err != nil {
			return err
		}
	}
	return nil
}

// readWholeYAML reads a document in one piece.
func (all *objects) readWholeYAML(d *document) error {
	if err := all.checkAliases(d.text); err != nil {
		return d.syntaxError(err)
	}
	value, err := kyaml.YAMLToJSON(d.text) // what kubectl's decoder calls for YAML, without its copies
	if err != nil {
		return d.syntaxError(err)
	}
	return all.add(value, place{document: d}, metav1.TypeMeta{})
}

// readBraces reads the start of a file that begins with a brace: a run of JSON values, or else what kubectl's decoder makes of it.
func (all *objects) readBraces(d *document) error {
	switch values, err := splitJSON(*d); {
	case err == nil:
		return all.addJSON(values)
	case errors.Is(err, io.ErrUnexpectedEOF): // it is no YAML either
		return d.syntaxError(fmt.Errorf("line %d: as JSON: %w", 1+bytes.Count(bytes.TrimSpace(d.text), newline), err))
	}
	if err := all.checkAliases(d.text); err != nil {
		return d.syntaxError(err)
	}
	for decoder := utilyaml.NewYAMLOrJSONDecoder(bytes.NewReader(d.text), 4096); ; {
		var value json.RawMessage
		if err := decoder.Decode(&value); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return d.syntaxError(err)
		}
		if err := all.add(value, place{document: d}, metav1.TypeMeta{}); err != nil {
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
	node := p.tree
	if node == nil {
		var root yaml.Node
		node = &yaml.Node{Line: 1}
		if yaml.Unmarshal(p.text, &root) == nil && len(root.Content) > 0 {
			node = root.Content[0]
		}
	}
	if strings.Contains(p.path, "items[") { // a List that was read whole, whose other items may need it too
		p.tree = node
	}
	line := node.Line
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
