package main

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/test/cases"
	"musterdns.io/muster/internal/test/testdns"
	"musterdns.io/muster/internal/test/testmuster"
)

func TestASuggestedPolicyAllowsWhatWasSeen(t *testing.T) {
	dir := t.TempDir()
	file, admin := filepath.Join(dir, "cluster.yaml"), filepath.Join(dir, "admin")
	write := func(policy string) {
		const pod = "{apiVersion: v1, kind: Pod, metadata: {name: job, namespace: lab}, status: {podIP: 127.0.1.1}}\n---\n"
		err := os.WriteFile(file+".new", []byte(pod+policy), 0o600)
		if err == nil {
			err = os.Rename(file+".new", file)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	write("{apiVersion: musterdns.io/v1alpha1, kind: DNSPolicy, metadata: {name: allowed, namespace: lab}, spec: {mode: Audit, allowed: [kept.test]}}")
	upstream := testdns.Start(t, testdns.Zone("seen.test. 60 A 192.0.2.1", "kept.test. 60 A 192.0.2.1", "other.test. 60 A 192.0.2.1"))
	m := testmuster.Start(t, "--manifests", file, "--upstream", upstream.Addr.String(), "--admin", admin)
	gets := func(name string, rcode int) error {
		client := dns.Client{Timeout: testmuster.Timeout, Dialer: &net.Dialer{LocalAddr: &net.UDPAddr{IP: net.IPv4(127, 0, 1, 1)}}}
		if reply, _, err := client.Exchange(cases.Query(name+" A"), m.Addr); err != nil || reply.Rcode != rcode {
			return fmt.Errorf("%s gives %v: %w", name, reply, err)
		}
		return nil
	}
	for name, rcode := range map[string]int{"seen.test": dns.RcodeSuccess, "typo.test": dns.RcodeNameError} {
		if err := gets(name, rcode); err != nil {
			t.Fatal(err)
		}
	}
	for args, want := range map[string]string{"suggest": "needs -n", "suggest -n shop": "no allow-list in Audit applies"} {
		if _, err := execute(t, args+" --admin "+admin); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", args, err)
		}
	}
	out, err := execute(t, "suggest -n lab --admin "+admin)
	policy, _, warned := strings.Cut(out, "kubectl muster: the record is incomplete")
	if err != nil || !warned || !strings.Contains(policy, "# INCOMPLETE: The audit is older than") || strings.Contains(policy, "- typo.test") {
		t.Fatalf("%v\n%s", err, out)
	}

	write(policy)
	testmuster.Eventually(t, func() error { return gets("other.test", dns.RcodeNameError) })
	for _, name := range []string{"seen.test", "kept.test"} {
		if err := gets(name, dns.RcodeSuccess); err != nil {
			t.Error(err)
		}
	}
}
