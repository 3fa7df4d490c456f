package template

import (
	"strings"
	"testing"
)

func TestRecordTemplatesAreCheckedAtLoad(t *testing.T) {
	for text, want := range map[string]string{
		"{{ .Name }} 60 A 192.0.2.1":                                 "",
		"{{ .Name }} 60 A 10.0.0.{{ index .Match 1 }}":               "",
		`{{ .Name }} 60 A 10.0.0.{{ parseInt .Group.n 16 8 }}`:       "",
		`{{ .Question.Name }} 60 TXT "{{ .Meta "a/b" }}{{.Remote}}"`: "",
		`a 60 TXT "{{ if .Meta "a" }}x{{ else }}{{ with .Name }}{{ print ($.Meta "b") }}{{ end }}{{ end }}{{ "c" | .Meta }}"`: "",
		"{{ .Name } 60 A 192.0.2.1":    "is not a template",
		"{{ .Name }} 60 A 192.0.2.256": "bad A",
		"{{ .Host }} 60 A 192.0.2.1":   "field Host",
		"$INCLUDE /dev/null":           "not allowed",
		"":                             "gives no record",
	} {
		template, err := parseRecordTemplate(text)
		if err == nil {
			err = template.fault()
		}
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestRecordTemplatesCannotGrowWithoutBound(t *testing.T) {
	repeat := func(step string) string {
		return `{{$x := "<\\%"}}` + strings.Repeat("{{$x = "+step+"}}", 20) + "a TXT b"
	}
	for text, want := range map[string]string{
		`{{printf "%s 60 TXT %02x%%100" .Name 10 | print | html}}`:                       "",
		`a TXT x{{range .Match}}{{range $.Match}}{{.}}{{end}}{{end}}{{range 3}}b{{end}}`: "",
		`{{define "n"}}{{.Name}}{{end}}{{template "n" .}} TXT x`:                         "",
		`{{if 1}}{{range 99999999999}}{{end}}{{end}}`:                                    "limit of 1000",
		`{{range 99}}{{range 99}}{{continue}}{{end}}{{end}}`:                             "limit of 1000",
		`{{define "a"}}{{template "a"}}{{end}}{{template "a"}}`:                          "limit of 1000",
		repeat(`printf "%s%s" $x $x`):                                                    "limit of 10000",
		repeat(`printf "%[1]s%[1]s" $x`):                                                 "limit of 10000",
		repeat(`print $x $x`):                                                            "limit of 10000",
		repeat(`println $x $x`):                                                          "limit of 10000",
		repeat(`html $x $x`):                                                             "limit of 10000",
		repeat(`js $x`):                                                                  "limit of 10000",
		repeat(`urlquery $x $x`):                                                         "limit of 10000",
		`a TXT {{printf "%1000000s" .Match | len}}`:                                      "below 100",
		`a TXT {{printf "%[1]*[2]s" 1000000 .Name | len}}`:                               "below 100",
		`a TXT {{.Message.SetQuestion .Name 1 | len}}`:                                   "field SetQuestion",
	} {
		template, err := parseRecordTemplate(text)
		if err == nil {
			_, err = template.Record(&Data{Name: "a.test.", Match: []string{"a"}})
		}
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: got %v, want %q", text, err, want)
		}
	}
}
