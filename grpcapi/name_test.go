package grpcapi

import (
	"strings"
	"testing"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/wire"
)

// FuzzWholeName checks the completion of names against the same rule worked out on their text.
func FuzzWholeName(f *testing.F) {
	for _, text := range []string{
		"db.shop", "DB.Shop.SVC", "db.shop.", "db", "shop.svc", "_sql._tcp.db.shop.svc", "db.shop.svc.cluster.local", "", ".", "a..b",
		`db\.shop`, `a.b.c\.svc`, `db.shop.\115vc`, `db.shop\.`, `db.shop\\.`, "é.shop", strings.Repeat("a.", 120) + "svc",
	} {
		f.Add(text)
	}
	const domain wire.Name = "\x07cluster\x05local\x00"
	f.Fuzz(func(t *testing.T, text string) {
		got, err := wholeName(text, domain)
		want, parseErr := wire.ParseName(text)
		if parseErr != nil {
			if err == nil {
				t.Fatalf("%q, which is no name, became %q", text, got)
			}
			return
		}
		if labels := dns.SplitDomainName(want.String()); !dns.IsFqdn(text) {
			if len(labels) == 2 {
				want = want[:len(want)-1] + "\x03svc" + domain
			} else if len(labels) > 2 && labels[len(labels)-1] == "svc" {
				want = want[:len(want)-1] + domain
			}
		}
		if len(want) > wire.MaxName {
			want = ""
		}
		if got != want || (err != nil) != (want == "") {
			t.Fatalf("%q became %q, %v; want %q", text, got, err, want)
		}
		if again, _ := wholeName(got.String(), domain); err == nil && again != got {
			t.Fatalf("%q became %q, and that %q", text, got, again)
		}
	})
}
