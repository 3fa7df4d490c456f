package operator

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"musterdns.io/muster/api/v1alpha1"
	"musterdns.io/muster/internal/policy"
	"musterdns.io/muster/internal/test/testcluster"
	"musterdns.io/muster/internal/test/testmuster"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/zone"
)

func TestAMissingCRDOrPermissionIsTold(t *testing.T) {
	reset(t)
	const (
		controller = "service: proxy, serviceNamespace: default, domains: [a.test, b.test]"
		general    = "---\n{apiVersion: musterdns.io/v1alpha1, kind: ClusterDNSPolicy, metadata: {name: %[1]s}, spec: {%[1]s: [{%[2]s, " + controller + "}]}}\n"
		service    = "{apiVersion: v1, kind: Service, metadata: {name: proxy}, spec: {ports: [{port: 80}]}}"
	)
	await := func(name, reason string, words ...string) {
		t.Helper()
		testmuster.Eventually(t, func() error {
			var p v1alpha1.ClusterDNSPolicy
			must(t, admin.Get(t.Context(), client.ObjectKey{Name: name}, &p))
			return checkCondition(p.Status.Conditions, p.Generation, "Accepted", reason, words...)
		})
	}
	create(t, fmt.Sprintf(general, "ingresses", "className: c")+fmt.Sprintf(general, "gateways", "name: g, namespace: default"))
	start(t)
	await("ingresses", "Forbidden", "spec.ingresses[0]", "list and watch on ingresses.networking.k8s.io")
	await("gateways", "NotInstalled", "spec.gateways[0]", "httproutes.gateway.networking.k8s.io")

	install(t, "{}") // which brings the role
	await("ingresses", "ServiceNotFound", "default/proxy")
	create(t, service)
	defer func() { must(t, cluster.Delete(t.Context(), []byte(service))) }()
	await("ingresses", "Accepted")
	for _, resource := range []string{"gateways", "httproutes"} {
		crd, err := testcluster.GatewayCRD(t.Context(), resource)
		must(t, err)
		create(t, string(crd))
		defer func() { must(t, cluster.Delete(t.Context(), crd)) }()
	}
	await("gateways", "Accepted")

	const coredns = `{apiVersion: v1, kind: Pod, metadata: {name: coredns, namespace: kube-system, labels: {k8s-app: kube-dns}},
		spec: {serviceAccountName: coredns, containers: [{name: c, image: i}]}}`
	create(t, "---\n"+coredns)
	await("gateways", "Forbidden", "gateways.gateway.networking.k8s.io")
}

type failsToList struct{ client.Client }

func (failsToList) List(context.Context, client.ObjectList, ...client.ListOption) error {
	return errors.New("the API server is busy")
}

func TestAFailedCheckKeepsAMissingPermission(t *testing.T) {
	asking := zone.Policy{Name: "p", Spec: `{"ingresses":[{"className":"c","service":"s","serviceNamespace":"n","domains":["a.test"]}]}`}
	r := &policyReporter{
		client:   failsToList{},
		compiled: policy.Compile([]zone.Policy{asking}, policy.Options{Domains: []wire.Name{wire.MustName(defaultDomain)}}, nil),
		hosts:    hostsCheck{unread: map[string]zone.ReadFailure{"ingresses": zone.Forbidden}},
	}
	if unread, err := r.unreadHosts(t.Context()); err == nil || unread["ingresses"] != zone.Forbidden {
		t.Errorf("%v are unread, and the error is %v", unread, err)
	}
}
