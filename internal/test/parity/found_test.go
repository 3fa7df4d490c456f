package parity

import (
	"strings"
	"testing"
)

// Generated scenarios found these. Each is too rare to be sure of a place in the recording.

func expect(t *testing.T, addr string, q question, part string) {
	t.Helper()
	if got := ask(addr, q).String(); !strings.Contains(got, part) {
		t.Errorf("%s gives %s, which lacks %q", q, got, part)
	}
}

func TestWrittenRulesComeBeforeOtherTries(t *testing.T) {
	for _, first := range []string{
		"$UP(refused,1) $UP(plain,2) {\nnext REFUSED",
		"$UP(referral,1) $UP(plain,2) {\nnext_on_nodata",
		"$UP(edns-refused,1) {\nnext REFUSED",
		"$UP(edns-refused,1) $UP(plain,3) {\nfailover REFUSED",
	} {
		t.Run("", func(t *testing.T) {
			addr := serve(t, ".:$PORT {\nforward . "+first+"\npolicy sequential\n}\nforward . $UP(plain,3)\n}")
			expect(t, addr, "www.example.test. IN A +edns=1232", "A 192.0.2.3")
		})
	}
}

// glibc ends its search list at REFUSED, and goes on after SERVFAIL.
func TestServFailIsNotTurnedIntoRefused(t *testing.T) {
	for _, lines := range []string{
		"forward . $UP(refused,1) $UP(servfail,2) {\npolicy sequential\nfailover REFUSED\n}",
		"file $DATA/zone.db zone.test\nminimal",
	} {
		t.Run("", func(t *testing.T) {
			expect(t, serve(t, ".:$PORT {\n"+lines+"\n}"), "www.example.test. IN A", "SERVFAIL")
		})
	}
}

func TestAutopathSearchesPastANameThatNothingTakes(t *testing.T) {
	addr := serve(t, `.:$PORT {
		kubernetes cluster.local {
			fallthrough
		}
		autopath cluster.local $DATA/search.conf
		file $DATA/zone.db zone.test
	}`)
	expect(t, addr, "api.back.shop.svc.cluster.local. IN A", "A 10.96.2.10")
	expect(t, addr, "www.zone.test.shop.svc.cluster.local. IN A", "A 192.0.2.62")
	expect(t, addr, "nope.shop.svc.cluster.local. IN A", "REFUSED")
}

func TestTheCacheKeepsAD(t *testing.T) {
	addr := serve(t, ".:$PORT {\nforward . $UP(plain,1)\ncache\n}")
	expect(t, addr, "signed.example.test. IN A", "NOERROR ra rd |")
	expect(t, addr, "signed.example.test. IN A +ad", "NOERROR aa ad ra rd |")
}

func TestTheMissingTargetOfACNAMEIsNotCached(t *testing.T) {
	addr := serve(t, ".:$PORT {\nforward . $UP(plain,1)\ncache\n}")
	for range 2 { // a hit would have AA
		expect(t, addr, "dangling.example.test. IN A", "NXDOMAIN ra rd | dangling.example.test. 5 CNAME")
	}
}

func TestDSGoesToTheHighestBlockBelowTheRoot(t *testing.T) {
	corefile := ""
	for zone, block := range map[string]string{".": "root", "corp.test": "corp", "sub.corp.test": "sub"} {
		corefile += zone + ":$PORT {\ntemplate IN DS {\nanswer \"{{ .Name }} 60 IN TXT " + block + "\"\n}\n}\n"
	}
	addr := serve(t, corefile)
	expect(t, addr, "test. IN DS", `TXT "root"`)
	expect(t, addr, "corp.test. IN DS", `TXT "corp"`)
	expect(t, addr, "sub.corp.test. IN DS", `TXT "corp"`)
}
