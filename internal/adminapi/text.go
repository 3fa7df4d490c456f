package adminapi

import (
	"cmp"
	"fmt"
	"strings"
)

// Readiness says what is wrong with a Service that has no ready endpoint, and is empty for any other.
func (s *Service) Readiness() string {
	if s == nil || s.Ready > 0 {
		return ""
	}
	state := "it has no ready endpoint"
	if s.NotReady > 0 {
		state = fmt.Sprintf("0 of %d endpoints are ready", s.NotReady)
	}
	text := fmt.Sprintf("the Service %s/%s exists, but %s", s.Namespace, s.Name, state)
	if !s.Headless {
		text += ", so connections to its cluster IP will fail"
	}
	return text
}

// Findings are what a person should know of an explanation, beyond its steps. Each is a clause.
func (e *Explanation) Findings() (findings []string) {
	q := cmp.Or(e.Query, new(Query))
	if readiness := e.Service.Readiness(); readiness != "" {
		findings = append(findings, readiness)
	} else if q.Cause != "" && e.Rcode != "NOERROR" {
		findings = append(findings, "the name gets "+e.Rcode+": "+q.Cause)
	}
	if q.Source == "policy" && q.Rule != "" && e.Rcode != "SERVFAIL" {
		findings = append(findings, q.Rule+" overrides this name, so no upstream is asked for it")
	}
	if q.Upstream != "" && q.Seconds >= Slow.Seconds() {
		findings = append(findings, fmt.Sprintf("the answer waited %.1f s for the upstream %s", q.Seconds, q.Upstream))
	}
	if len(e.Suggestions) > 0 {
		findings = append(findings, "did you mean "+strings.ReplaceAll(strings.TrimSuffix(strings.Join(e.Suggestions, " or "), "."), ". or", " or")+"?")
	}
	return findings
}
