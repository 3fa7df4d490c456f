package wire

import (
	"strings"
	"testing"

	"github.com/miekg/dns"
)

func TestExtendedErrors(t *testing.T) {
	for name, c := range map[string]struct {
		plain      bool // the query has no OPT record
		addresses  int
		text, want string // want is empty if there must be no option
		truncated  bool
	}{
		"it fits":                {addresses: 1, text: "gone", want: "gone"},
		"without EDNS":           {plain: true, text: strings.Repeat("x", MinUDP)},
		"it does not fit":        {addresses: 1, text: strings.Repeat("x", MinUDP), truncated: true},
		"a record is left out":   {addresses: 40, text: "x", truncated: true},
		"text that is not UTF-8": {text: "caf\xe9", want: "caf\uFFFD"},
	} {
		q := &Query{Type: dns.TypeA, Class: dns.ClassINET, EDNS: !c.plain}
		q.SetName([]byte(MustName("example.test"))) // It leaves seven bytes behind the last address that fits.
		var r Reply
		r.Reset(nil, q, MinUDP)
		for range c.addresses {
			r.Add(Answer, Asked, dns.TypeA, 1, []byte{192, 0, 2, 1})
		}
		r.Explain(NewExplanation(dns.ExtendedErrorCodeBlocked, c.text))
		m, got := unpack(t, &r), ""
		if opt := m.IsEdns0(); opt != nil && len(opt.Option) > 0 {
			got = opt.Option[0].(*dns.EDNS0_EDE).ExtraText
		}
		if got != c.want || m.Truncated != c.truncated {
			t.Errorf("%s: got %v", name, m)
		}
	}
}
