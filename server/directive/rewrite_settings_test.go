package directive_test

import (
	"math"
	"regexp"
	"testing"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/test/testconfig"
	"musterdns.io/muster/server/directive/rewrite"
)

func TestCorefileRewrites(t *testing.T) {
	testconfig.Folder(t)
	exact := rewrite.Pattern{From: "a.", To: "b."}
	regex := func(from, to string) rewrite.Pattern {
		return rewrite.Pattern{Kind: rewrite.MatchRegex, From: from, To: to, Regexp: regexp.MustCompile(from)}
	}
	for rule, want := range map[string]rewrite.Rule{
		"name A b":                             {Pattern: exact},
		"stop name exact a b.":                 {Pattern: exact},
		"continue name suffix a b answer auto": {Continue: true, Pattern: rewrite.Pattern{Kind: rewrite.MatchSuffix, From: "a.", To: "b."}, AnswerAuto: true},
		"name prefix a b":                      {Pattern: rewrite.Pattern{Kind: rewrite.MatchPrefix, From: "a.", To: "b."}},
		"name substring a b":                   {Pattern: rewrite.Pattern{Kind: rewrite.MatchSubstring, From: "a.", To: "b."}},
		`stop { name regex (\S+)\.a {1}.b; answer name (.*)\.b {1}.a; answer value c d; value e f }`: {
			Pattern: regex(`(\S+)\.a`, "{1}.b."), AnswerNames: []rewrite.Pattern{regex(`(.*)\.b`, "{1}.a.")}, AnswerValues: []rewrite.Pattern{regex("c", "d."), regex("e", "f.")},
		},
		"{ name a b }":              {Pattern: exact},
		"type any HINFO":            {Field: rewrite.FieldType, From: dns.TypeANY, To: dns.TypeHINFO},
		"class CH in":               {Field: rewrite.FieldClass, From: dns.ClassCHAOS, To: dns.ClassINET},
		"ttl a 10":                  {Field: rewrite.FieldTTL, Pattern: rewrite.Pattern{From: "a."}, MinTTL: 10, MaxTTL: 10},
		"ttl a 5-30":                {Field: rewrite.FieldTTL, Pattern: rewrite.Pattern{From: "a."}, MinTTL: 5, MaxTTL: 30},
		"ttl a -30":                 {Field: rewrite.FieldTTL, Pattern: rewrite.Pattern{From: "a."}, MaxTTL: 30},
		"ttl regex .* 5-":           {Field: rewrite.FieldTTL, Pattern: regex(".*", ""), MinTTL: 5, MaxTTL: math.MaxInt32},
		"rcode suffix a SERVFAIL 3": {Field: rewrite.FieldRcode, Pattern: rewrite.Pattern{Kind: rewrite.MatchSuffix, From: "a."}, From: 2, To: 3},
		"cname a b":                 {Field: rewrite.FieldCNAME, Pattern: exact},
	} {
		got, block := testconfig.Load(t, testconfig.Block("rewrite "+rule)).Blocks[0], new(config.Block)
		block.Set(rewrite.Rules{want})
		testconfig.Same(t, rule, &config.Config{Blocks: []*config.Block{{Directives: got.Directives}}}, &config.Config{Blocks: []*config.Block{block}})
	}
}
