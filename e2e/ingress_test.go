//go:build e2e

package e2e

import (
	"fmt"
	"testing"
	"time"
)

const (
	ingressPolicy = `
apiVersion: musterdns.io/v1alpha1
kind: ClusterDNSPolicy
metadata: {name: muster-e2e-ingress}
spec:
  ingresses:
  - {className: e2e, service: web, serviceNamespace: ` + namespace + `, domains: [apps.example.test]}
`
	ingressFor = `---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: %[1]s, namespace: ` + namespace + `}
spec: {ingressClassName: e2e, rules: [{host: %[1]s.apps.example.test}, {host: %[1]s.bank.test}]}
`
)

// testIngressHosts needs the client's queries to go to the agent on its node. The Service web stands for the controller.
func testIngressHosts(t *testing.T) {
	first, second := unique(), unique()
	create(t, ingressPolicy+fmt.Sprintf(ingressFor, first))
	eventually(t, func() error { return resolves(first+".apps.example.test.", webIP) })
	must(t, resolves(first+".bank.test.", fromUpstream))

	host := second + ".apps.example.test."
	must(t, resolves(host, fromUpstream)) // which the agent's cache has from now on
	create(t, fmt.Sprintf(ingressFor, second))
	time.Sleep(time.Second) // the promise: there is no second try
	must(t, resolves(host, webIP))
	if _, err := inClient("wget", "-qO-", "http://"+host+"/hostname"); err != nil {
		t.Errorf("the controller is not reached: %v", err)
	}
}
