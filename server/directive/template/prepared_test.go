package template

import (
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/wire"
)

var (
	testConstants = constants{wire.MustName("zone.test"), "IN", "A"}
	testRegexp    = regexp.MustCompile(`^(?P<a>[^-]*)-(?P<b>[^.]*)(?P<never>!)?|(?P<b>.)`)
)

// isFilled reports whether a prepared record is made for a name. The oracle is the template itself.
func isFilled(t *testing.T, text string, name wire.Name, c constants) bool {
	t.Helper()
	template, err := parseRecordTemplate(text)
	if err != nil {
		return false
	}
	var got wire.Record
	if p := template.prepare(testConstants); p == nil || !p.fill(&got, &input{arena: new(wire.Arena), name: name, regexp: testRegexp, constants: c}) {
		return false
	}
	data := &Data{
		Zone: c.zone.String(), Name: name.String(), Class: c.class, Type: c.rrtype, Question: &dns.Question{Name: name.String()},
		Match: testRegexp.FindStringSubmatch(name.String()), Group: map[string]string{},
	}
	for i, group := range testRegexp.SubexpNames() {
		data.Group[strconv.Itoa(i)], data.Group[group] = data.Match[i], data.Match[i]
	}
	rr, err := template.Record(data)
	var want wire.Record
	if err == nil {
		want, err = wire.RecordOf(rr)
	}
	if err != nil || got != want {
		t.Errorf("%q for %s: got %#v, want %#v, %v", text, name, got, want, err)
	}
	return true
}

// preparedCases say whether each template needs no execution for 10-1.zone.test.
var preparedCases = map[string]bool{
	"{{ .Name }} 60 IN A 192.0.2.1":                                  true,
	"{{.Question.Name}}\t{{ .Class }} {{ .Type }} 192.0.2.1 ; fixed": true,
	" 60 IN AAAA ::1": true,
	"{{ .Zone }} 60 SOA ns.{{ .Zone }} admin. (1 60 60 60 60)":   true,
	`{{ .Name }} 60 TXT "a b" c`:                                 true,
	"{{ .Name }} 60 CNAME Web.Test":                              true,
	"{{ .Name }} 60 a 10.0.{{ .Group.a }}.{{ index .Match 2 }}":  true,
	"{{ .Name }} 60 AAAA fd00::{{ .Group.a }}{{ .Group.never }}": true,
	"{{ .Name }} 60 AAAA ::ffff:10.0.0.{{ .Group.a }}":           true,
	"{{ .Name }} 60 CNAME {{ .Group.a }}":                        true,
	"{{ .Name }} 60 CNAME {{ .Group.b }}x.test":                  true,
	"other. 60 CNAME x.{{ .Name }}":                              true,
	"{{ .Name }} 60 CNAME {{ .Group.a }}.Test":                   false,
	"{{ .Name }} 60 CNAME {{ .Group.never }}":                    false,
	"{{ .Name }} 60 CNAME {{ .Group.missing }}":                  false,
	"{{ .Name }} 60 CNAME {{ index .Match 9 }}":                  false,
	"{{ .Name }} 60 CNAME {{ index .Match 1.0 }}":                false,
	"{{ .Name }} 60 A 10.0.0.0{{ .Group.a }}":                    false,
	"{{ .Name }} 60 A fd00::{{ .Group.a }}":                      false,
	"{{ .Name }} 60 AAAA 10.0.0.{{ .Group.a }}":                  false,
	"{{ .Name }} 60 AAAA fe80::1%{{ .Group.a }}":                 false,
	"{{ .Name }} 60 TXT A {{ .Group.a }}":                        false,
	"{{ .Name }} 60 A 192.0.2.1 ; A {{ .Group.a }}":              false,
	"{{ .Name }} {{ .Group.a }} A 192.0.2.1":                     false,
	"{{ .Name }}x 60 A 192.0.2.1":                                false,
	"x.{{ .Name }} 60 A 192.0.2.1":                               false,
	"{{ .Name }} 60 A {{ .Remote }}":                             false,
	"{{ $x := .Name }} 60 A 192.0.2.1":                           false,
	"{{ .Name | len }} 60 A 192.0.2.1":                           false,
	"{{ .Name }}":                                                false,
	"":                                                           false,
}

func TestAPreparedRecordIsWhatItsTemplateGives(t *testing.T) {
	names := []wire.Name{wire.Root, wire.MustName("$ttl"), wire.MustName("a-in"), wire.MustName("256-."), wire.MustName(strings.Repeat(`\001`, 63))}
	names = append(names, wire.MustName(strings.Repeat(strings.Repeat(`\.`, 62)+".", 4)+"a"), wire.MustName(strings.Repeat("a.", 125)+"a-1"))
	for c := range 256 {
		names = append(names, wire.Name(wire.AppendLower(nil, []byte{3, byte(c), '-', byte(c), 0})))
	}
	for text, want := range preparedCases {
		if got := isFilled(t, text, wire.MustName("10-1.zone.test"), testConstants); got != want {
			t.Errorf("%q: prepared is %t", text, got)
		}
		for _, name := range names {
			isFilled(t, text, name, testConstants)
		}
		for _, other := range []constants{{wire.Root, "IN", "A"}, {testConstants.zone, "CH", "A"}, {testConstants.zone, "IN", ""}} {
			isFilled(t, text, wire.MustName("10-1.zone.test"), other)
		}
	}
}

func FuzzPrepare(f *testing.F) {
	for text := range preparedCases {
		f.Add(text, "10-1.zone.test")
	}
	f.Fuzz(func(t *testing.T, text, nameText string) {
		if name, err := wire.ParseName(nameText); err == nil {
			isFilled(t, text, name, testConstants)
		}
	})
}
