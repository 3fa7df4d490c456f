package mirror

import (
	"testing"

	"musterdns.io/muster/zone"
)

func TestAnOlderReaderMustRefuseOnlyThePoliciesThatItWouldMisapply(t *testing.T) {
	for spec, want := range map[string]kind{
		`{"allowed":[]}`:           kindLimitedPolicy,
		`{"namespaceSelector":{}}`: kindLimitedPolicy,
		`(too large) "allowed"`:    kindLimitedPolicy,
		`{"blocked":["allowed"],"allowedServers":[],"allowed":null}`: kindPolicy,
		`(too large)`: kindPolicy,
	} {
		var e encoder
		if e.SetPolicy(zone.Policy{Name: "p", Spec: spec}); kind(e.out[0]) != want || want >= firstOptional {
			t.Errorf("%s is a record of kind %d", spec, e.out[0])
		}
	}
}

func TestLabelsThatAWriterDoesNotGiveAreNotKnown(t *testing.T) {
	for _, labels := range []zone.NamespaceLabels{"", zone.NewNamespaceLabels(nil), zone.NewNamespaceLabels(map[string]string{"a": "b"})} {
		ns := zone.Namespace{Name: "shop", Labels: labels}
		if got := (&fields{rest: body(nil).namespace(ns)}).namespace(); got != ns {
			t.Errorf("%+v became %+v", ns, got)
		}
	}
}
