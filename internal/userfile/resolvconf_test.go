package userfile

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

var resolvConfs = map[string]struct{ servers, problem string }{
	"": {"[]", ""},
	"search a.test\nnameserver 192.0.2.1\noptions ndots:5\nnameserver 192.0.2.2":    {"[192.0.2.1:53 192.0.2.2:53]", ""},
	"\ufeffNameServer\t192.0.2.1\r\n  NAMESERVER \t 2001:DB8::1 \r\n":               {"[192.0.2.1:53 [2001:db8::1]:53]", ""},
	"#nameserver 192.0.2.9\r; nameserver 192.0.2.8\rnameserver 192.0.2.1#office":    {"[192.0.2.1:53]", ""},
	"nameserver fe80::1%eth0\nnameserver [::1]:5353\nnameserver 127.0.0.1:5353":     {"[[fe80::1%eth0]:53 [::1]:5353 127.0.0.1:5353]", ""},
	"nameserver 192.0.2.1\nnameserver ::ffff:192.0.2.1\nnameserver 192.0.2.1:53 no": {"[192.0.2.1:53]", ""},
	"nameserver 192.0.2.1\r\nnameserver 192.0.2\r\nnameserver":                      {"[192.0.2.1:53]", `line 2: "192.0.2" is not an IP address`},
	"nameserver 192.0.2.1:0":      {"[]", `line 1: "192.0.2.1:0" is not an IP address`},
	"nameserver fe80::1%\xff\x1b": {"[]", `line 1: "fe80::1%\xff\x1b" is not an IP address`},
}

func TestParseResolvConf(t *testing.T) {
	for text, want := range resolvConfs {
		got, err := ReadResolvConf(saved(t, text))
		if err != nil || fmt.Sprint(got.Nameservers) != want.servers || got.Problem != want.problem {
			t.Errorf("%q gives %+v and %v, want %+v", text, got, err, want)
		}
	}
	for text, want := range map[string]string{
		"search a b # c":         "[a b]",
		"search a\nsearch b c":   "[b c]",
		"search a b\ndomain c d": "[c]",
		"domain a\nsearch":       "[]",
	} {
		if got := parseResolvConf(text).Search; fmt.Sprint(got) != want {
			t.Errorf("%q searches %q, want %s", text, got, want)
		}
	}
	var long strings.Builder
	for i := range 20 {
		fmt.Fprintf(&long, "nameserver 192.0.2.%d\n", i)
	}
	if got := parseResolvConf(long.String()).Problem; got != "line 16: only the first 15 nameservers are used" {
		t.Errorf("20 nameservers give %q", got)
	}
}

func FuzzParseResolvConf(f *testing.F) {
	for text := range resolvConfs {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		conf := parseResolvConf(text)
		var clean strings.Builder
		for _, server := range conf.Nameservers {
			fmt.Fprintf(&clean, "nameserver %s\n", server)
		}
		if len(conf.Nameservers) > maxNameservers || !utf8.ValidString(clean.String()+conf.Problem) || strings.ContainsAny(conf.Problem, "\r\n\x1b") {
			t.Fatalf("got %+v", conf)
		}
		for _, same := range []string{clean.String(), strings.NewReplacer("\n", "\r\n", " ", "\t").Replace(text)} {
			if again := parseResolvConf(same); !slices.Equal(again.Nameservers, conf.Nameservers) {
				t.Fatalf("%q gives %v, but %q gives %v", text, conf.Nameservers, same, again.Nameservers)
			}
		}
	})
}
