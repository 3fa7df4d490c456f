package manifest

// A List is read an item at a time, because a decoder's tree takes some thirty times the memory of its text.

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var (
	itemsKey  = regexp.MustCompile(`^items:(\s+#.*)?\s*$`)
	itemStart = regexp.MustCompile(`^ *-(\s|$)`)
)

func indentOf(line []byte) int { return len(line) - len(bytes.TrimLeft(line, " ")) }

// readYAML reads a document. It finds a List's items by their indentation, and reads whole what that does not divide rightly.
func (all *objects) readYAML(d *document) error {
	rest := *d
	before := rest.cutUntil(itemsKey.Match)
	key := rest.cut(len(rest.firstLine()))
	rest.cutUntil(func(line []byte) bool { return !isBlank(line) })
	if !itemStart.Match(rest.firstLine()) {
		return all.readWholeYAML(d)
	}
	indent := indentOf(rest.firstLine())
	endsItem := func(line []byte) bool { return indentOf(line) <= indent && !isBlank(line) }
	startsItem := func(line []byte) bool { return indentOf(line) == indent && itemStart.Match(line) }

	// kubectl writes a List's kind after its items.
	after := rest
	after.cutUntil(func(line []byte) bool { return endsItem(line) && !startsItem(line) })
	_, keyIsTopLevel := standsAlone(before.text)
	outline := slices.Concat(before.text, []byte("items: [0]\n"), after.text)
	value, ok := standsAlone(outline)
	if !keyIsTopLevel || !ok {
		return all.readWholeYAML(d)
	}
	h, err := readHeader(value, place{document: &document{file: d.file, line: d.line, text: outline}}, metav1.TypeMeta{})
	if err != nil {
		return err
	}
	if string(h.Items) != "[0]" { // the key is given again
		return all.readWholeYAML(d)
	}

	for len(rest.text) > len(after.text) {
		next := rest
		next.cut(len(next.firstLine()))
		next.cutUntil(endsItem)
		text := rest.text[:len(rest.text)-len(next.text)]
		value, ok := standsAlone(text)
		if !ok { // it has an anchor, a mistake, or quoted text that is not indented
			skipped := bytes.Repeat(newline, rest.line-key.line-1)
			return all.readWholeYAML(&document{file: d.file, line: d.line, text: slices.Concat(before.text, key.text, skipped, rest.text)})
		}
		var items []json.RawMessage
		_ = json.Unmarshal(value, &items) // what starts with a dash is a sequence
		at := place{rest.cut(len(text)), "[0]"}
		for _, item := range items {
			if err := all.add(item, at, h.itemType()); err != nil {
				return err
			}
		}
	}
	return nil
}

// jsonValue is a value at the top of a file. If it is a List, outline is its text without the items.
type jsonValue struct {
	*document
	outline []byte
	items   []*document
}

// splitJSON finds the objects in a run of them, and each one's items. It fails unless the whole text is such a run.
func splitJSON(rest document) (values []jsonValue, err error) {
	for {
		rest.cut(len(rest.text) - len(bytes.TrimLeft(rest.text, " \t\n")))
		if len(rest.text) == 0 {
			return values, nil
		}
		value, size, err := splitJSONObject(rest)
		if errors.Is(err, io.EOF) {
			return nil, io.ErrUnexpectedEOF
		} else if err != nil {
			return nil, err
		}
		value.document = rest.cut(size)
		values = append(values, value)
	}
}

// splitJSONObject reads the object with which a text starts, and returns its size too.
func splitJSONObject(d document) (value jsonValue, size int, err error) {
	text, decoder := d.text, json.NewDecoder(bytes.NewReader(d.text))
	offset := func() int { return int(decoder.InputOffset()) }
	if start, err := decoder.Token(); err != nil || start != json.Delim('{') {
		return value, 0, errors.New("it is not a JSON object")
	}
	var raw json.RawMessage
	var from, to int // the items
	for decoder.More() {
		key, err := decoder.Token()
		if err != nil {
			return value, 0, err
		}
		if key == "items" { // of two equal keys the later stands
			value.items = nil
		}
		if key != "items" || !bytes.HasPrefix(bytes.TrimLeft(text[offset():], ": \t\n"), []byte("[")) {
			if err := decoder.Decode(&raw); err != nil {
				return value, 0, err
			}
			continue
		}
		if _, err := decoder.Token(); err != nil {
			return value, 0, err
		}
		for from = offset(); decoder.More(); to = offset() {
			if err := decoder.Decode(&raw); err != nil {
				return value, 0, err
			}
			d.cut(offset() - len(raw) - (len(text) - len(d.text)))
			value.items = append(value.items, d.cut(len(raw)))
		}
		if _, err := decoder.Token(); err != nil {
			return value, 0, err
		}
	}
	if _, err := decoder.Token(); err != nil {
		return value, 0, err
	}
	if value.items != nil {
		value.outline = slices.Concat(text[:from], text[to:offset()])
	}
	return value, offset(), nil
}

func (all *objects) addJSON(values []jsonValue) error {
	for _, value := range values {
		items, implied := []*document{value.document}, metav1.TypeMeta{}
		if value.items != nil {
			h, err := readHeader(reencode(value.outline), place{document: &document{file: value.file, line: value.line, text: value.outline}}, implied)
			if err != nil {
				return err
			}
			items, implied = value.items, h.itemType()
		}
		for _, item := range items {
			if err := all.add(reencode(item.text), place{document: item}, implied); err != nil {
				return err
			}
		}
	}
	return nil
}
