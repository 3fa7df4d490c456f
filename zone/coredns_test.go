package zone

import (
	"testing"

	"musterdns.io/muster/internal/wire"
)

func addClusterIP(z *Zone, namespace, name, addr string, port uint16) {
	z.SetService(must(NewService(ServiceSpec{
		Namespace: namespace, Name: name, ClusterIPs: addrs(addr), Ports: []Port{{"p", "TCP", port}}, Selects: true,
	})))
}

func TestWhatCoreDNSDeniesFallsThrough(t *testing.T) {
	a := newAuthority()
	a.Fallthrough, a.PassRanges = []wire.Name{wire.Root}, true
	a.Zone.SetServiceRange(ServiceRange{"r", ranges("10.96.0.0/12")})
	addClusterIP(a.Zone, "a", "web", "10.96.0.1", 80)
	check(t, a, `
		cluster.local TXT => PASSED
		cluster.local MX => NOERROR
		svc.cluster.local TXT => PASSED
		a.svc.cluster.local TXT => PASSED
		a.svc.cluster.local A => NOERROR
		dns.cluster.local A => PASSED
		ns.dns.cluster.local TXT => PASSED
		ns.dns.cluster.local PTR => PASSED
		dns-version.cluster.local A => PASSED
		_tcp.web.a.svc.cluster.local SRV => PASSED
		web.a.svc.cluster.local TXT => NOERROR
		nope.a.svc.cluster.local SOA => NOERROR
		10.96.0.1 PTR => NOERROR | PTR web.a.svc.cluster.local.
		10.96.0.1 TXT => PASSED
		10.96.0.2 PTR => PASSED
		0.96.10.in-addr.arpa PTR => PASSED`)
}

func TestTheNameServerIsTheServiceInFrontOfThisServer(t *testing.T) {
	const question = "ns.dns.cluster.local A => NOERROR | A "
	a := newAuthority()
	a.Own = addrs("10.1.0.9")
	addClusterIP(a.Zone, "kube-system", "metrics", "10.96.0.11", 9153)
	a.Zone.SetSlice(slice("kube-system", "metrics", "metrics", "10.1.0.9"))
	a.Zone.SetService(must(NewService(ServiceSpec{Namespace: "a", Name: "forged", ClusterIPs: addrs("10.96.0.66"), Ports: portPool})))
	a.Zone.SetSlice(slice("a", "forged", "forged", "10.1.0.9"))
	check(t, a, question+"10.1.0.9")

	addClusterIP(a.Zone, "kube-system", "kube-dns", "10.96.0.10", 53)
	check(t, a, question+"10.96.0.10")

	addClusterIP(a.Zone, "kube-system", "coredns", "10.96.0.3", 53)
	a.Zone.SetSlice(slice("kube-system", "coredns", "coredns", "10.1.0.9"))
	check(t, a, question+"10.96.0.3")
}

func TestAClusterIPIsAnsweredBeforeTheFirstSyncUnlessTenancyHidesNames(t *testing.T) {
	a := newAuthority()
	a.Zone = New()
	addClusterIP(a.Zone, "a", "web", "10.96.0.1", 80)
	check(t, a, "web.a.svc.cluster.local A => NOERROR | A 10.96.0.1\n10.96.0.1 PTR => NOERROR | PTR web.a.svc.cluster.local.")
	a.Tenancy = TenancyEnforce
	check(t, a, "web.a.svc.cluster.local A => SERVFAIL")
}
