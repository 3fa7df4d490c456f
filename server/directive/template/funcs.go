package template

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	template "github.com/DataDog/datadog-agent/pkg/template/text"

	"musterdns.io/muster/internal/config/corefile/syntax"
	"musterdns.io/muster/internal/wire"
)

// templateFuncs has CoreDNS's parseInt, and replaces each built-in function that
// can make a text longer: a template may feed one its own result again and again.
var templateFuncs = template.FuncMap{
	"parseInt": strconv.ParseUint,
	"print":    bounded(fmt.Sprint),
	"println":  bounded(fmt.Sprintln),
	"html":     bounded(template.HTMLEscaper),
	"js":       bounded(template.JSEscaper),
	"urlquery": bounded(template.URLQueryEscaper),
	"printf":   boundedPrintf,
}

var errLongText = fmt.Errorf("a function's text would pass the limit of %d bytes", syntax.MaxWord)

func bounded(f func(...any) string) func(...any) (string, error) {
	return func(args ...any) (string, error) { return callBounded(f, args, 1) }
}

// callBounded first refuses arguments that are far too long, since f may copy each of them so many times.
func callBounded(f func(...any) string, args []any, copies int) (string, error) {
	total := 0
	for _, arg := range args {
		size := len(fmt.Sprint(arg))
		total += size
		if total > syntax.MaxWord || size*copies > wire.MaxMessage {
			return "", errLongText
		}
	}
	text := f(args...)
	if len(text) > syntax.MaxWord {
		return "", errLongText
	}
	return text, nil
}

// wideVerb matches a width or precision above 99, or one that an argument gives.
var wideVerb = regexp.MustCompile(`%[-+# .0-9\[\]]*(?:\*|[1-9][0-9]{2})`)

func boundedPrintf(format string, args ...any) (string, error) {
	verbs := strings.ReplaceAll(format, "%%", "")
	if wideVerb.MatchString(verbs) {
		return "", errors.New("a width or precision must be a number below 100")
	}
	return callBounded(func(args ...any) string { return fmt.Sprintf(format, args...) }, args, strings.Count(format, "%"))
}
