package directive_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/test/cases"
	"musterdns.io/muster/internal/test/testdns"
	"musterdns.io/muster/internal/test/testserver"
)

// startWithLargeSets starts a server whose every source has a set of 100 addresses, each in an order of its own.
func startWithLargeSets(t *testing.T, loadbalance string) *testserver.CorefileServer {
	each := func(format string) string {
		var text strings.Builder
		for _, i := range rand.Perm(100) {
			fmt.Fprintf(&text, format, fmt.Sprint("10.2.0.", 100+i))
		}
		return text.String()
	}
	s := testserver.StartCorefile(t, testserver.Block(loadbalance+`
		k8s_external ext.test
		rewrite name exact short.test big.a.svc.cluster.local
		hosts DIR/hosts hosts.test
		file DIR/zone file.test
		template IN A alias.test {
			answer "{{ .Name }} 60 IN CNAME big.a.svc.cluster.local"
		}
		template IN A template.test {
		`+each("answer \"{{ .Name }} 60 IN A %s\"\n")+"}"),
		"hosts", each("%s big.hosts.test\n"),
		"zone", "@ 60 SOA ns admin 1 2 3 4 5\n"+each("big 60 A %s\n"),
		"cluster.yaml", `
---
{apiVersion: v1, kind: Service, metadata: {name: big, namespace: a}, spec: {clusterIP: None}}
---
{apiVersion: v1, kind: Service, metadata: {name: alias, namespace: a}, spec: {type: ExternalName, externalName: big.a.svc.cluster.local}}
---
{apiVersion: v1, kind: Service, metadata: {name: out, namespace: a}, spec: {type: ExternalName, externalName: big.example.test}}
---
{apiVersion: v1, kind: Service, metadata: {name: lb, namespace: a}, spec: {clusterIP: 10.96.0.1, externalIPs: [`+each("%s,")+`]}}
---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: big, namespace: a, labels: {kubernetes.io/service-name: big}},
   ports: [{name: http, port: 80}], endpoints: [`+each("{addresses: [%s]},")+`]}`)
	s.Upstream.Handle(func(q *testdns.Query) *dns.Msg {
		return testdns.Zone(strings.Split(strings.TrimSpace(each("big.example.test. 60 A %s\n")), "\n")...)(q)
	})
	return s
}

func TestEverySourceGivesAClientOneSubset(t *testing.T) {
	for _, loadbalance := range []string{"loadbalance", "loadbalance round_robin {\nprefer 10.2.0.100/30\n}"} {
		one, other := startWithLargeSets(t, loadbalance), startWithLargeSets(t, loadbalance+"\ncache")
		for _, question := range []string{
			"big.a.svc.cluster.local A", "big.a.svc.cluster.local SRV", "alias.a.svc.cluster.local A", "out.a.svc.cluster.local A",
			"short.test A", "short.test SRV", "alias.test A", "lb.a.ext.test A", "big.example.test A", "big.hosts.test A", "big.file.test A", "template.test A",
		} {
			subsets, orders := map[string]bool{}, map[string]bool{}
			const clients = 4
			for client := range clients {
				from := fmt.Sprint(question, " 127.0.0.", 10+client)
				first := one.Ask(from)
				want := cases.Data(first.Answer)
				for _, s := range []*testserver.CorefileServer{one, other, one, other} {
					reply := s.Ask(from)
					if got := cases.Data(reply.Answer); !first.Truncated || len(got) < 5 || !slices.Equal(got, want) {
						t.Fatalf("%s with %s: got %q, and then %q", from, loadbalance, want, got)
					}
					orders[fmt.Sprint(client, cases.Data(reply.Answer[2:3]))] = true
				}
				subsets[fmt.Sprint(want)] = true
			}
			if len(subsets) < 2 {
				t.Errorf("%s with %s: all clients get the same subset", question, loadbalance)
			}
			if loadbalance == "loadbalance" && question != "short.test SRV" && len(orders) == clients {
				t.Errorf("%s: the order never varies", question)
			}
		}
	}
}
