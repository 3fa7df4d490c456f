package main_test

import (
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/test/testcluster/child"
	"musterdns.io/muster/internal/test/testdns"
	"musterdns.io/muster/internal/test/testmuster"
)

// startProxy runs a proxy in the pod. Behind it, port 8080 of every IPv4 address tells which address was called.
func startProxy(t *testing.T, program string, args ...string) {
	output(t, "ip", "route", "add", "local", "0.0.0.0/0", "dev", "lo")
	listener, err := net.Listen("tcp4", ":8080")
	if err != nil {
		t.Fatal(err)
	}
	backend := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr).IP)
	})}
	go func() { _ = backend.Serve(listener) }() // it ends with Close
	t.Cleanup(func() { backend.Close() })

	log := filepath.Join(t.TempDir(), "log")
	proxy, err := child.Start(program, exec.Command(program, args...), log)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		proxy.Kill()
		if t.Failed() {
			t.Log(proxy.Err())
		}
	})
}

// throughProxy returns the address that the proxy called for a host.
func throughProxy(t *testing.T, host string) (string, error) {
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://127.0.0.1:8000/", nil)
	if err != nil {
		return "", err
	}
	req.Host = host
	resp, err := (&http.Client{Timeout: testmuster.Timeout}).Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK {
		return "", fmt.Errorf("the proxy says %s", resp.Status)
	}
	return string(body), err
}

// HAProxy has no TCP by default. It takes a truncated set of SRVs, and drops each server that the latest datagram lacks.
func TestHAProxyKeepsItsServersOverTruncatedReplies(t *testing.T) {
	if !inPod(t) {
		return
	}
	m := serveInPod(t, "", bigService(40)+"ports: [{name: http, port: 8080}]\n")
	startProxy(t, "haproxy", "-db", "-f", writeFile(t, filepath.Join(t.TempDir(), "haproxy.cfg"), `
global
	maxconn 100
defaults
	mode http
	timeout connect 1m
	timeout client 1m
	timeout server 1m
resolvers cluster
	nameserver muster 127.0.0.1:53
	timeout resolve 100ms
listen proxy
	bind 127.0.0.1:8000
	balance roundrobin
	server-template big 5 _http._tcp.big.default.svc.cluster.local resolvers cluster resolve-prefer ipv4 init-addr none
`))
	called := map[string]bool{}
	testmuster.Eventually(t, func() error {
		addr, err := throughProxy(t, "big")
		if err != nil {
			return err
		}
		if called[addr] = true; len(called) < 5 {
			return fmt.Errorf("HAProxy has only called %v", called)
		}
		return nil
	})
	last := m.Metric("coredns_dns_requests_total") + 30
	testmuster.Eventually(t, func() error {
		if addr, err := throughProxy(t, "big"); err != nil || !called[addr] {
			t.Fatalf("got %q, %v, after HAProxy had settled on %v", addr, err, slices.Sorted(maps.Keys(called)))
		}
		if left := last - m.Metric("coredns_dns_requests_total"); left > 0 {
			return fmt.Errorf("HAProxy has yet to ask %v times", left)
		}
		return nil
	})
}

func TestNginxResolves(t *testing.T) {
	if !inPod(t) {
		return
	}
	zone := testdns.Zone("api.example.test. 60 A 192.0.2.1")
	upstream := testdns.Start(t, func(q *testdns.Query) *dns.Msg {
		switch qtype := q.Question[0].Qtype; {
		case q.Name() == "renamed.example.test." && qtype == dns.TypeA:
			return q.Reply(dns.RcodeSuccess, "inner.test. 60 A 192.0.2.2")
		case q.Name() == "renamed.example.test.":
			return q.Deny(dns.RcodeSuccess, 60)
		}
		return zone(q)
	})
	serveInPod(t, "forward . "+upstream.Addr.String(), `{apiVersion: v1, kind: Service, metadata: {name: out, namespace: shop}, spec: {type: ExternalName, externalName: api.example.test}}`)
	dir := t.TempDir()
	startProxy(t, "nginx", "-p", dir, "-e", "stderr", "-c", writeFile(t, filepath.Join(dir, "nginx.conf"), `
daemon off; master_process off; user root; pid pid;
events {}
http {
	access_log off;
	client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
	resolver 127.0.0.1;
	server { listen 127.0.0.1:8000; location / { proxy_pass http://$host:8080; } }
}`))
	testmuster.Eventually(t, func() error {
		_, err := throughProxy(t, "127.0.0.1")
		return err
	})
	for host, want := range map[string]string{
		"web.shop.svc.cluster.local":   "10.96.1.10",
		"chain.shop.svc.cluster.local": "10.96.1.10",
		"out.shop.svc.cluster.local":   "192.0.2.1",
		"renamed.example.test":         "192.0.2.2",
	} {
		if got, err := throughProxy(t, host); got != want {
			t.Errorf("for %s nginx calls %q, want %s: %v", host, got, want, err)
		}
	}
}
