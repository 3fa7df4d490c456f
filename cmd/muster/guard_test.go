package main_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"musterdns.io/muster/internal/test/cases"
	"musterdns.io/muster/internal/test/testcluster"
	"musterdns.io/muster/internal/test/testmuster"
)

func runningPod(namespace, name, addr, spec string) string {
	return fmt.Sprintf(`---
apiVersion: v1
kind: Pod
metadata: {name: %s, namespace: %s, labels: {app: db}}
spec: {nodeName: node, containers: [{name: c, image: localhost/none}], %s}
status: {phase: Running, hostIP: 10.240.0.1, podIP: %s, podIPs: [{ip: %[4]s}], conditions: [{type: Ready, status: "True"}]}
`, name, namespace, spec, addr)
}

func headlessService(namespace, name, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: Service, metadata: {name: %s, namespace: %s}, spec: {clusterIP: None, ports: [{port: 80}], %s}}\n", name, namespace, spec)
}

// forgery is a slice in namespace mallory that says it is the controller's, and names shop's Pod as its target.
func forgery(name, service, addr, metadata string) string {
	family := "IPv4"
	if strings.Contains(addr, ":") {
		family = "IPv6"
	}
	return fmt.Sprintf(`---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: %s, namespace: mallory, labels: {kubernetes.io/service-name: %s, endpointslice.kubernetes.io/managed-by: endpointslice-controller.k8s.io}, %s}
addressType: %s
endpoints: [{addresses: ["%s"], hostname: evil, targetRef: {kind: Pod, namespace: shop, name: db-0}}]
`, name, service, metadata, family, addr)
}

func TestTheGuardBesideARealController(t *testing.T) {
	c := startCluster(t, testcluster.Options{ControllerManager: true})
	client, err := kubernetes.NewForConfig(c.Config)
	if err != nil {
		t.Fatal(err)
	}
	const selects = "selector: {app: db}"
	c.apply(t, `
{apiVersion: v1, kind: Node, metadata: {name: node}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: shop}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: mallory}}
---
{apiVersion: v1, kind: Service, metadata: {name: client, namespace: shop}, spec: {selector: {app: db}, ports: [{port: 80}]}}
`+headlessService("shop", "db", selects)+runningPod("shop", "db-0", "10.1.0.9", "hostname: db-0, subdomain: db")+runningPod("shop", "plain", "10.1.0.2", "")+
		headlessService("mallory", "kept", selects)+headlessService("mallory", "manual", "")+
		runningPod("mallory", "own", "10.1.0.66", "")+runningPod("mallory", "host", "10.240.0.1", "hostNetwork: true, hostname: evil, subdomain: kept"))

	dir := mirrorCerts(t)
	standard := testmuster.Start(t, asReplica(dir, "--kubeconfig", c.Kubeconfig)...)
	agent := testmuster.Start(t, asAgent(dir, standard)...)
	verified := testmuster.Start(t, "--kubeconfig", c.Kubeconfig, "--pods", "verified", "--ptr-allow", "10.1.0.0/16,203.0.113.0/24")
	const genuine = `
		10.1.0.9 PTR => NOERROR | PTR 10-1-0-9.client.shop.svc.cluster.local. | PTR db-0.db.shop.svc.cluster.local.
		10.1.0.2 PTR => NOERROR | PTR 10-1-0-2.client.shop.svc.cluster.local. | PTR 10-1-0-2.db.shop.svc.cluster.local.
		evil.kept.mallory.svc.cluster.local A => NOERROR | A 10.240.0.1
		`
	await(t, standard.Addr, genuine+"10.240.0.1 PTR => NOERROR | PTR evil.kept.mallory.svc.cluster.local.")
	await(t, verified.Addr, genuine+"10.240.0.1 PTR => REFUSED")

	// Under verified no forgery may show even for a moment, so it is asked throughout.
	const unclaimed = "192.0.2.1 PTR => REFUSED\n192.0.2.2 PTR => REFUSED\n192.0.2.3 PTR => REFUSED\n192.0.2.4 PTR => REFUSED\n192.0.2.5 PTR => REFUSED\n" +
		"192.0.2.6 PTR => REFUSED\n2001:db8::1 PTR => REFUSED\n10.1.0.9 PTR => NOERROR | PTR 10-1-0-9.client.shop.svc.cluster.local. | PTR db-0.db.shop.svc.cluster.local."
	stop, stopped := make(chan struct{}), make(chan error)
	go func() {
		for {
			err := cases.Verify(verified.Addr, unclaimed)
			select {
			case <-stop:
			default:
				if err == nil {
					continue
				}
				<-stop
			}
			stopped <- err
			return
		}
	}()
	defer func() {
		close(stop)
		if err := <-stopped; err != nil {
			t.Errorf("under verified: %v", err)
		}
	}()

	kept, err := client.CoreV1().Services("mallory").Get(t.Context(), "kept", metav1.GetOptions{})
	if err != nil {
		t.Fatal(err)
	}
	const finalizer = "finalizers: [example.test/stay]"
	owned := fmt.Sprintf("ownerReferences: [{apiVersion: v1, kind: Service, name: kept, uid: %s, controller: true}], ", kept.UID)
	c.apply(t, forgery("bare", "kept", "192.0.2.1", "")+forgery("final", "kept", "192.0.2.2", finalizer)+forgery("owned", "kept", "192.0.2.3", owned+finalizer)+
		forgery("family", "kept", "2001:db8::1", owned+finalizer)+forgery("thief", "kept", "10.1.0.9", finalizer)+forgery("capitals", "KEPT", "192.0.2.6", ""))

	// The controller ignores a Service that is being deleted.
	dying := strings.Replace(headlessService("mallory", "dying", selects), "metadata: {", "metadata: {"+finalizer+", ", 1)
	c.apply(t, dying)
	c.remove(t, dying)
	c.apply(t, forgery("late", "dying", "192.0.2.4", ""))

	// One of the controller's own slices is edited.
	testmuster.Eventually(t, func() error {
		slices := client.DiscoveryV1().EndpointSlices("mallory")
		list, err := slices.List(t.Context(), metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=kept"})
		if err != nil {
			return err
		}
		for _, s := range list.Items {
			if s.DeletionTimestamp == nil && s.AddressType == discoveryv1.AddressType(corev1.IPv4Protocol) && len(s.Endpoints) > 1 {
				s.Endpoints = append(s.Endpoints, discoveryv1.Endpoint{Addresses: []string{"192.0.2.5"}})
				_, err = slices.Update(t.Context(), &s, metav1.UpdateOptions{})
				return err
			}
		}
		return errors.New("the controller's slice is missing")
	})

	// These come last, so a server that shows them has seen all of the above.
	c.apply(t, forgery("stolen", "manual", "10.1.0.9", "")+forgery("outside", "manual", "203.0.113.1", ""))
	const last = "\nevil.manual.mallory.svc.cluster.local A => NOERROR | A 10.1.0.9 | A 203.0.113.1\n"
	await(t, standard.Addr, last)
	await(t, standard.Addr, unclaimed+"\n203.0.113.1 PTR => REFUSED")
	await(t, verified.Addr, last+"203.0.113.1 PTR => NOERROR | PTR evil.manual.mallory.svc.cluster.local.")
	verified.AwaitLog(`slice=mallory/stolen address=10.1.0.9 claims=1 reason="a Pod in another namespace holds the address"`)

	t.Run("a forgery that is repeated", func(t *testing.T) { testRepeatedForgery(t, c, client, standard, agent) })
}

func testRepeatedForgery(t *testing.T, c cluster, client kubernetes.Interface, replica, agent *testmuster.Process) {
	expect := func(lines string) {
		t.Helper()
		await(t, replica.Addr, lines)
		await(t, agent.Addr, lines)
	}
	c.apply(t, headlessService("mallory", "again", "selector: {app: none}"))
	// forge returns once the controller has undone the forgery, and reports whether it was seen with a PTR, and without.
	forge := func(n int) (believed, refused bool) {
		name := fmt.Sprint("again-", n)
		c.apply(t, strings.Replace(forgery(name, "again", "192.0.2.7", ""), "evil", name, 1))
		forward := name + ".again.mallory.svc.cluster.local A => NOERROR | A 192.0.2.7"
		testmuster.Eventually(t, func() error {
			for _, m := range []*testmuster.Process{replica, agent} {
				believed = believed || cases.Verify(m.Addr, "192.0.2.7 PTR => NOERROR | PTR "+name+".again.mallory.svc.cluster.local.") == nil
			}
			refused = refused || cases.Verify(agent.Addr, forward+"\n192.0.2.7 PTR => REFUSED\n"+forward) == nil
			s, err := client.DiscoveryV1().EndpointSlices("mallory").Get(t.Context(), name, metav1.GetOptions{})
			if apierrors.IsNotFound(err) || err == nil && len(s.Endpoints) == 0 {
				return nil
			}
			return errors.Join(errors.New("the forgery stands"), err)
		})
		return believed, refused
	}

	// Between the forgeries, a real Pod of the same namespace flaps.
	flapping := runningPod("mallory", "own", "10.1.0.66", "")
	for n, refusals := 0, 0; refusals < 3; n++ {
		if n == 60 {
			t.Fatal("the forgery is never refused")
		}
		distrusted := strings.Contains(replica.Log(), "once they have lasted namespace=mallory")
		began := time.Now()
		believed, refused := forge(n)
		if distrusted && believed && time.Since(began) < 5*time.Second { // a controller that is further behind lets it prove itself
			t.Fatalf("forgery %d has its PTR", n)
		}
		if distrusted && refused {
			refusals++
		}
		c.apply(t, strings.Replace(flapping, `"True"`, `"False"`, 1))
		expect("10.1.0.66 PTR => REFUSED")
		c.apply(t, flapping)
		expect("10-1-0-66.kept.mallory.svc.cluster.local A => NOERROR | A 10.1.0.66")
		cases.Check(t, agent.Addr, "10.1.0.66 PTR => NOERROR | PTR 10-1-0-66.kept.mallory.svc.cluster.local.")
	}

	returning := runningPod("shop", "db-1", "10.1.0.10", "hostname: db-1, subdomain: db")
	for range 2 {
		c.apply(t, returning)
		expect("db-1.db.shop.svc.cluster.local A => NOERROR | A 10.1.0.10\n10-1-0-10.client.shop.svc.cluster.local A => NOERROR | A 10.1.0.10")
		cases.Check(t, agent.Addr, "10.1.0.10 PTR => NOERROR | PTR 10-1-0-10.client.shop.svc.cluster.local. | PTR db-1.db.shop.svc.cluster.local.")
		c.remove(t, returning)
		expect("10.1.0.10 PTR => REFUSED")
	}
}

func TestGuardModes(t *testing.T) {
	file := manifests(t, `
---
{apiVersion: v1, kind: Service, metadata: {name: lb}, spec: {clusterIP: 10.96.2.1, externalIPs: [192.0.2.54]}}
---
{apiVersion: v1, kind: Service, metadata: {name: example, namespace: com}, spec: {clusterIP: 10.96.2.2}}
---
{apiVersion: v1, kind: Service, metadata: {name: prod, namespace: svc}, spec: {clusterIP: None}}
---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: p, namespace: svc, labels: {kubernetes.io/service-name: prod}}, endpoints: [{addresses: [10.1.0.1], hostname: db}]}`)
	run := func(args ...string) *testmuster.Process {
		return testmuster.Start(t, append(args, "--manifests", file, "--service-cidr", "10.96.0.0/12")...)
	}

	off := run("--ptr-guard", "off")
	cases.Check(t, off.Addr, `
		198.51.100.7 PTR => NOERROR | PTR outside.trap.mallory.svc.cluster.local.
		10.96.9.9 PTR => NOERROR | PTR unused.trap.mallory.svc.cluster.local.
		10.96.1.10 PTR => NOERROR | PTR web.shop.svc.cluster.local.
		192.0.2.54 PTR => REFUSED
		example.com.svc.cluster.local A => NOERROR | A 10.96.2.2`)
	off.AwaitLog("namespace=com")
	off.AwaitLog("namespace=svc")

	allowed := run("--ptr-allow", "198.51.100.7, 10.0.0.0/8", "--reserved-namespaces", "COM,svc")
	cases.Check(t, allowed.Addr, `
		198.51.100.7 PTR => NOERROR | PTR outside.trap.mallory.svc.cluster.local.
		198.51.100.8 PTR => REFUSED
		10.96.9.9 PTR => NXDOMAIN
		10.244.1.21 PTR => NOERROR | PTR db-1.db.shop.svc.cluster.local.
		example.com.svc.cluster.local A => NXDOMAIN
		com.svc.cluster.local A => NXDOMAIN
		db.prod.svc.svc.cluster.local A => NXDOMAIN
		10.96.2.2 PTR => NXDOMAIN
		any.any.svc.cluster.local SRV => NXDOMAIN`)
	if allowed.AwaitLog("refusing a claim"); strings.Contains(allowed.Log(), "capture") {
		t.Error("a reserved namespace is still warned of")
	}
}
