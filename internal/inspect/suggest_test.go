package inspect

import (
	"slices"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"musterdns.io/muster/api/v1alpha1"
	"musterdns.io/muster/internal/adminapi"
)

func TestASuggestionIsAPolicyThatSaysWhatItLacks(t *testing.T) {
	lists := []adminapi.AuditedList{{Kind: "ClusterDNSPolicy", Object: "sandbox", Names: []string{"*.cdn.test", "kept.test"}}}
	seen := func(names ...string) (all []adminapi.SeenName) {
		for _, name := range names {
			all = append(all, adminapi.SeenName{Name: name, Queries: 2, Missing: strings.HasSuffix(name, ".internal.")})
		}
		return all
	}
	audits := []answer[*adminapi.Audit]{
		{server: &server{name: "one"}, value: &adminapi.Audit{Lists: lists, Dropped: 3, Names: seen("api.test.", "v2.api.test.", "com.", "github.io.", ".", `a\010b.test.`, "on.", "api.test.internal.")}},
		{server: &server{name: "two"}, value: &adminapi.Audit{Lists: lists, Since: time.Unix(0, 0).UTC(), Unidentified: 1, Names: seen("api.test.", "1.2.")}},
		{server: &server{name: "three"}, value: &adminapi.Audit{}},
	}
	r := &SuggestReport{Namespace: "lab", Coverage: Coverage{Asked: 4, Unanswered: []Unanswered{{"four", "it is gone"}}}}
	r.noteGaps(audits)
	r.choose(audits)
	var out strings.Builder
	r.Print(&out)
	var p v1alpha1.DNSPolicy
	if err := yaml.UnmarshalStrict([]byte(out.String()), &p); err != nil || p.Namespace != "lab" || p.Spec.Mode != v1alpha1.PolicyEnforce ||
		!slices.Equal(p.Spec.Allowed, []v1alpha1.NamePattern{"1.2", "on", "api.test", "*.cdn.test", "kept.test"}) {
		t.Errorf("%v in\n%s", err, &out)
	}
	for _, want := range []string{
		"- api.test # 6 queries", "INCOMPLETE: No answer from four", "INCOMPLETE: No list in Audit is known to three", "INCOMPLETE: The audit is older than two",
		"no room for 3 queries", "It lacks 1 query", "do not exist: api.test.internal.", `no host names: ., a\010b.test, com and 1 more`, "ClusterDNSPolicy sandbox",
	} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("%q is not in\n%s", want, &out)
		}
	}
}
