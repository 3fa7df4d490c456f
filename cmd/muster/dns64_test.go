package main_test

import (
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"musterdns.io/muster/internal/test/cases"
	"musterdns.io/muster/internal/test/testmuster"
)

// kOps adds the one line to its Corefile for an IPv6 cluster, whose pods ask over IPv6.
func TestTheCorefileOfKOpsForIPv6HoldsOnAgentsToo(t *testing.T) {
	w, certs := corefileNewWorld(t), mirrorCerts(t)
	without := strings.Replace(w.corefile(t, "kops"), "bind 127.0.0.1", "bind ::1", 1)
	corefile := writeFile(t, filepath.Join(w.dir, "Corefile"), strings.Replace(without, "    loadbalance\n", "    loadbalance\n    dns64\n", 1))
	replica := testmuster.Run(t, asReplica(certs, "-conf", corefile, "-dns.port", "0", "--manifests", w.manifests)...)
	replica.AwaitStatus("/ready", http.StatusOK)
	corefileCheckLines(t, replica.Addr, `
long.example.test AAAA => NOERROR 30 | AAAA 64:ff9b::c000:201
long.example.test A => NOERROR 30 | A 192.0.2.1
nope.example.test AAAA => NXDOMAIN 30
api.k8s.local AAAA => NOERROR 30 | AAAA 64:ff9b::c000:20a
dual.shop.svc.cluster.local AAAA => NOERROR 30 | AAAA fd00:10:96::12`)

	// This agent has no Corefile.
	agent := testmuster.Run(t, append(asAgent(certs, replica), "--listen", "[::1]:0", "--http", "127.0.0.1:0", "--upstream", w.upstream)...)
	agent.AwaitStatus("/ready", http.StatusOK)
	cases.Check(t, agent.Addr, `
		long.example.test AAAA => NOERROR | AAAA 64:ff9b::c000:201
		dual.shop.svc.cluster.local AAAA => NOERROR | AAAA fd00:10:96::12`)
	writeFile(t, corefile, without)
	replica.Signal(syscall.SIGUSR1)
	await(t, agent.Addr, "long.example.test AAAA => NOERROR")
}
