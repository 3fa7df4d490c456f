package main_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/test/testdns"
	"musterdns.io/muster/internal/test/testmuster"
)

func TestTheIngressManualsExampleOnAnAgentAndFromItsSnapshot(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/guides/ingress.md")
	if err != nil {
		t.Fatal(err)
	}
	objects, lines := policyPods()+"---\n{apiVersion: v1, kind: Service, metadata: {name: controller, namespace: ingress}, spec: {clusterIP: 10.96.5.1}}\n", ""
	for _, example := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(page, -1) {
		objects += "---\n" + string(example[1])
	}
	for _, row := range regexp.MustCompile("(?m)^\\| `(.*?)` \\| `(.*?)` \\|").FindAllSubmatch(page, -1) {
		lines += fmt.Sprintf("shop %s => %s\n", row[1], strings.Replace(string(row[2]), "upstream", "NOTIMP", 1))
	}
	if strings.Count(lines, "\n") < 7 {
		t.Fatalf("the table of answers was not found: %s", lines)
	}
	outside, dir, file := testdns.Start(t, testdns.Rcode(dns.RcodeNotImplemented)), mirrorCerts(t), manifests(t, objects)
	replica := testmuster.Start(t, asReplica(dir, "--manifests", file, "--upstream", outside.Addr.String())...)
	if err := policyVerify(replica.Addr, lines); err != nil {
		t.Error(err)
	}
	args := append(asAgent(dir, replica), "--upstream", outside.Addr.String(), "--snapshot", filepath.Join(t.TempDir(), "snapshot"))
	agent := testmuster.Start(t, args...)
	testmuster.Eventually(t, func() error { return policyVerify(agent.Addr, lines) })

	testmuster.WriteFile(t, file, strings.Replace(objects, "host: bank.example.net", "host: new.example.com", 1))
	lines += "shop new.example.com A => 10.96.5.1"
	testmuster.Eventually(t, func() error { return policyVerify(agent.Addr, lines) })

	for _, m := range []*testmuster.Process{agent, replica} {
		m.Signal(syscall.SIGTERM)
		m.Wait()
	}
	restarted := testmuster.Start(t, args...)
	restarted.AwaitLog("answering from the snapshot")
	if err := policyVerify(restarted.Addr, lines); err != nil {
		t.Error(err)
	}
}
