package resolver_test

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestExplain(t *testing.T) {
	s := tenantStart(t, 0, tenantBlock("cache\nlog\nautopath @kubernetes\nrewrite name exact old.test www.example.test"), "--tenancy", "enforce", "--query-log")
	s.setPolicy("red", `{"aliases":[{"name":"db.test","service":"db","serviceNamespace":"blue"}]}`)
	s.Await("db.test A RED => NXDOMAIN db.blue.svc.Z")
	hidden := s.Metric("muster_tenancy_hidden_total")

	// Each line of a want is found in the explanation, in that order.
	for question, want := range map[string]string{
		"db.test A red/app": `127.0.1.1 is the Pod red/app; its tenant is red
			DNSPolicy red/default spec.aliases[0] applies: alias
			following the CNAME to db.blue.svc.cluster.local.
			the namespace blue belongs to the tenant blue
			no such name
			NXDOMAIN`,
		"203.0.113.9 ptr Red/App": `the PTR guard refuses the claim of the Service red/trap to 203.0.113.9: no Pod in the slice's namespace holds the address
			--ptr-allow 203.0.113.9
			said NXDOMAIN`,
		"new.example.test.red.svc.Z A red/app": "autopath goes on to new.example.test.\nA 192.0.2.2",
		"old.test A red/app":                   "rewritten to www.example.test. A\nthe upstream 127.0.0.1:\nNOERROR\nA 192.0.2.1",
		"web.red.svc.Z TXT infra/ingress":      "belongs to no tenant\nhas no record of this type\nNOERROR",
		"web.red.svc.Z A infra/agent":          "it is a node's address\nonly what all may see\nNXDOMAIN",
		"web.red.svc.Z A red/twin":             "several Pods have the address\nwaited for the watch\nSERVFAIL",
		"web.red.svc.Z A TRUSTED":              "--trusted-cidr\nA 10.96.1.1",
		"web.red.svc.Z A infra/done":           `knows no Pod "infra/done"`,
		"web.red.svc.Z A app":                  "neither NAMESPACE/POD nor an address",
		"web.red.svc.Z AA red/app":             "no type of record",
		"web..red A red/app":                   "not a domain name",
	} {
		words := strings.Fields(tenantWords.Replace(question))
		var text string
		if e, err := s.Explain(t.Context(), words[0], words[1], words[2]); err != nil {
			text = err.Error()
		} else {
			data, _ := json.Marshal(e)
			text = string(data)
		}
		rest := text
		for line := range strings.Lines(want) {
			var found bool
			if _, rest, found = strings.Cut(rest, strings.TrimSpace(line)); !found {
				t.Errorf("%s: %q is not next in %s", question, strings.TrimSpace(line), text)
				break
			}
		}
	}

	s.CheckMetric(hidden, "muster_tenancy_hidden_total")
	s.Check("last.test A RED => NXDOMAIN")
	if s.AwaitLog(`"name":"last.test."`); strings.Contains(s.Log.String(), "old.test") {
		t.Errorf("an explanation was logged as a query:\n%s", s.Log.String())
	}
}

func TestExplainWithoutThePodWatch(t *testing.T) {
	s := tenantStart(t, 0, ".:0 {\nbind 127.0.0.1\nkubernetes cluster.local in-addr.arpa\n}")
	e, err := s.Explain(t.Context(), "203.0.113.9", "PTR", "red/app")
	s.must(err)
	if !strings.Contains(e.Client, "knows no Pods") || !strings.Contains(strings.Join(e.Steps, "\n"), "controller does not keep the slice") || e.Rcode != "NXDOMAIN" {
		t.Errorf("got %+v", e)
	}
}
