package template

import (
	"errors"
	"fmt"
	"strings"
	"text/template/parse"

	template "github.com/DataDog/datadog-agent/pkg/template/text"
	"github.com/miekg/dns"

	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/server/resolver"
)

// RecordTemplate is a Go template that yields one line of a zone file.
//
// Its package is text/template without calls of methods. With those a template could make the
// query grow, and the linker would have to keep every exported method of the program.
type RecordTemplate struct {
	Text     string
	template *template.Template
	labels   []string  // of metadata
	prepared *prepared // nil unless it is simple enough
}

// Data is what a RecordTemplate may use.
type Data struct {
	Zone, Name, Class, Type string
	// Regex is the expression that matched, and Match and Group are its groups.
	Regex    string
	Match    []string
	Group    map[string]string
	Message  *dns.Msg
	Question *dns.Question
	Remote   string

	question *resolver.Question // for .Meta; nil while the template is checked
}

func parseRecordTemplate(text string) (*RecordTemplate, error) {
	parsed, err := template.New("record").Funcs(templateFuncs).Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%.200q is not a template: %w", text, err)
	}
	labels := adapt(parsed)
	return &RecordTemplate{Text: text, template: parsed, labels: labels}, nil
}

var errMethod = errors.New("a template can use the fields of the query, but call none of its methods")

// fault finds what is wrong with the template whatever the query.
func (t *RecordTemplate) fault() error {
	sample := &Data{
		Zone: "example.", Name: "a.example.", Class: "IN", Type: "A", Remote: "192.0.2.1", Match: make([]string, 100),
		Question: &dns.Question{Name: "a.example.", Qtype: dns.TypeA, Qclass: dns.ClassINET},
	}
	sample.Message = &dns.Msg{Question: []dns.Question{*sample.Question}}
	_, err := t.Record(sample)
	if err == nil {
		return nil
	}
	_, field, unknown := strings.Cut(err.Error(), "can't evaluate field")
	switch {
	case strings.Contains(field, "dns."):
		return fmt.Errorf("%w: %w", errMethod, err)
	case unknown || t.isCertain() || errors.Is(err, errManySteps):
		return fmt.Errorf("%.200q gives no record: %w", t.Text, err)
	}
	return nil
}

// isCertain reports whether the template uses nothing of a query but its name.
func (t *RecordTemplate) isCertain() bool {
	if t.template.Tree == nil {
		return true
	}
	for _, node := range t.template.Root.Nodes {
		if node.Type() != parse.NodeText && node.String() != "{{.Name}}" {
			return false
		}
	}
	return true
}

// Record executes the template.
func (t *RecordTemplate) Record(data *Data) (dns.RR, error) {
	var line boundedLine
	if err := t.template.Execute(&line, data); err != nil {
		return nil, err
	}
	return parseRecord(string(line.text))
}

func parseRecord(line string) (dns.RR, error) {
	// Unlike dns.NewRR, a plain parser does not follow $INCLUDE.
	parser := dns.NewZoneParser(strings.NewReader(line+"\n"), ".", "")
	parser.SetDefaultTTL(3600)
	rr, ok := parser.Next()
	switch {
	case parser.Err() != nil:
		return nil, parser.Err()
	case !ok:
		return nil, errors.New("the line is empty")
	}
	return rr, nil
}

// maxSteps bounds the turns of a template's loops and its calls of templates, since nothing can interrupt it.
const maxSteps = 1000

var errManySteps = fmt.Errorf("its loops and calls pass the limit of %d", maxSteps)

// boundedLine takes a template's output, in which each step is an empty text.
type boundedLine struct {
	text  []byte
	steps int
}

func (l *boundedLine) Write(text []byte) (int, error) {
	if len(text) == 0 {
		l.steps++
	}
	switch {
	case l.steps > maxSteps:
		return 0, errManySteps
	case len(l.text)+len(text) > wire.MaxMessage:
		return 0, fmt.Errorf("the line is longer than %d bytes", wire.MaxMessage)
	}
	l.text = append(l.text, text...)
	return len(text), nil
}
