package main_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"musterdns.io/muster/internal/test/cases"
	"musterdns.io/muster/internal/test/testdns"
	"musterdns.io/muster/internal/test/testmuster"
)

func TestAsKubeDNS(t *testing.T) {
	t.Setenv("PROMETHEUS_PORT", "0")
	server := func(addr string) *testdns.Upstream { return testdns.Start(t, testdns.Address(addr, 0)) }
	node, corp, other := server("192.0.2.1"), server("192.0.2.2"), server("192.0.2.3")
	files := newConfigMap(t)
	m := testmuster.Run(t, "--domain=cluster.local.", "--dns-port=0", "--dns-bind-address=127.0.0.1", "--healthz-port=0", "--sidecar-port=0", "--v=2", "--logtostderr",
		"--config-dir="+files.dir, "--config-period=100ms", "--nameservers="+node.Addr.String(), "--manifests", manifests(t, `
---
{apiVersion: v1, kind: Service, metadata: {name: literal}, spec: {type: ExternalName, externalName: 192.0.2.9}}
---
{apiVersion: v1, kind: Service, metadata: {name: db}, spec: {type: ExternalName, externalName: db.corp.test}}
---
{apiVersion: v1, kind: Service, metadata: {name: consul}, spec: {clusterIP: 127.0.0.1}}`))
	cases.Check(t, m.Addr, webLine+`
		10-1-2-3.nowhere.pod.cluster.local A => NOERROR | A 10.1.2.3
		literal.default.svc.cluster.local A => NOERROR | A 192.0.2.9
		db.corp.test A => NOERROR | A 192.0.2.1`)
	if reply, err := cases.Exchange("udp", m.Addr, cases.Query("web.shop.svc.cluster.local A")); err != nil || !reply.RecursionAvailable {
		t.Errorf("got %v, %v", reply, err)
	}

	files.set("stubDomains", fmt.Sprintf("\ufeff{\r\n\t\"Corp.Test\": [%q],\r\n\t\"consul\": [\"consul.default.svc.cluster.local:%d\"]\r\n}\r\n", corp.Addr, node.Addr.Port()),
		"upstreamNameservers", fmt.Sprintf("[%q]", other.Addr), "federations", "myfed=example.test")
	const configured = `
		db.default.svc.cluster.local A => NOERROR | A 192.0.2.2 | CNAME db.corp.test.
		web.service.consul A => NOERROR | A 192.0.2.1
		example.test A => NOERROR | A 192.0.2.3`
	await(t, m.Addr, configured)
	m.AwaitLog("federations: this key has no effect")

	files.set("stubDomains", `{"corp.test": ["192.0.2.256"]}`, "upstreamNameservers", fmt.Sprintf("[%q]", node.Addr))
	m.AwaitLog(`stubDomains: corp.test: "192.0.2.256" is not a server's address`)
	cases.Check(t, m.Addr, configured)

	files.set()
	await(t, m.Addr, "db.corp.test A => NOERROR | A 192.0.2.1")

	for path, want := range map[string]string{"/readiness": "ok\n", "/healthcheck/kubedns": `{"IsOk":true,`, "/healthcheck/dnsmasq": `{"IsOk":true,`, "/healthz": "OK"} {
		if status, body := m.Get(path); status != http.StatusOK || !strings.HasPrefix(body, want) {
			t.Errorf("%s gives %d: %s", path, status, body)
		}
	}
	for _, series := range []string{
		`skydns_skydns_dns_request_count_total system="auth"`, `skydns_skydns_dns_request_duration_seconds_count`, "kubedns_dnsmasq_misses",
		"kubedns_probe_dnsmasq_latency_ms_count", "coredns_dns_requests_total",
	} {
		if fields := strings.Fields(series); m.Metric(fields[0], fields[1:]...) == 0 {
			t.Errorf("%s is zero", series)
		}
	}
}
