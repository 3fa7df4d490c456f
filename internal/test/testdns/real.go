package testdns

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/test/testcluster/child"
)

// Real is a dnsmasq or an Unbound that answers from its own data alone.
type Real struct {
	Addr netip.AddrPort
	// TLSAddr and CAFile are as in [Upstream]. Only Unbound has them, and HTTPSAddr.
	TLSAddr, HTTPSAddr netip.AddrPort
	CAFile             string

	process *child.Process
}

// Stop ends the server before its test does.
func (r *Real) Stop() { r.process.Kill() }

// Dnsmasq starts a dnsmasq with those A, AAAA and CNAME records. Other names
// under test. get NXDOMAIN, without an SOA, and the rest are refused.
func Dnsmasq(t testing.TB, records ...string) *Real {
	t.Helper()
	var data strings.Builder
	for _, rr := range RRs(records...) {
		name, ttl := strings.TrimSuffix(rr.Header().Name, "."), rr.Header().Ttl
		switch rr := rr.(type) {
		case *dns.A:
			fmt.Fprintf(&data, "host-record=%s,%s,%d\n", name, rr.A, ttl)
		case *dns.AAAA:
			fmt.Fprintf(&data, "host-record=%s,%s,%d\n", name, rr.AAAA, ttl)
		case *dns.CNAME:
			fmt.Fprintf(&data, "cname=%s,%s,%d\n", name, strings.TrimSuffix(rr.Target, "."), ttl)
		default:
			t.Fatalf("dnsmasq is given only A, AAAA and CNAME records, not %q", rr)
		}
	}
	return startReal(t, "dnsmasq", func(r *Real, file string) ([]string, string) {
		// Staying root, if we are, keeps the signal that ends it with the test.
		return []string{"--keep-in-foreground", "--conf-file=" + file}, fmt.Sprintf(
			"port=%d\nlisten-address=127.0.0.1\nbind-interfaces\nno-resolv\nno-hosts\nno-poll\npid-file=\n"+
				"user=root\ngroup=root\nlog-facility=-\nlocal=/test/\n%s", r.Addr.Port(), &data)
	})
}

// Unbound starts an Unbound with those records. Other names get NXDOMAIN, under
// test. with an SOA of 60 seconds. The root is a local zone, so it never recurses.
func Unbound(t testing.TB, records ...string) *Real {
	t.Helper()
	var data strings.Builder
	for _, rr := range RRs(append([]string{"test. 60 SOA ns.test. admin.test. 1 7200 1800 86400 60"}, records...)...) {
		fmt.Fprintf(&data, "  local-data: '%s'\n", rr)
	}
	_, cert, key := newCertificate(t)
	return startReal(t, "unbound", func(r *Real, file string) ([]string, string) {
		r.TLSAddr, r.HTTPSAddr, r.CAFile = freeAddr(t), freeAddr(t), cert
		return []string{"-d", "-c", file}, fmt.Sprintf(`server:
  interface: 127.0.0.1@%d
  interface: 127.0.0.1@%d
  tls-port: %[2]d
  interface: 127.0.0.1@%d
  https-port: %[3]d
  tls-service-pem: %q
  tls-service-key: %q
  outgoing-interface: 127.0.0.1
  do-ip6: no
  so-reuseport: no
  username: ""
  chroot: ""
  directory: ""
  pidfile: ""
  use-syslog: no
  module-config: "iterator"
  access-control: 127.0.0.0/8 allow
  local-zone: "." static
  local-zone: "test." static
%s`, r.Addr.Port(), r.TLSAddr.Port(), r.HTTPSAddr.Port(), cert, key, &data)
	})
}

func startReal(t testing.TB, name string, configure func(r *Real, file string) (args []string, conf string)) *Real {
	t.Helper()
	program, err := exec.LookPath(name)
	if err != nil {
		// A user's PATH often lacks it.
		if program, err = exec.LookPath("/usr/sbin/" + name); err != nil {
			t.Fatalf("this test needs %s: install the package of that name", name)
		}
	}
	r, dir := &Real{}, t.TempDir()
	t.Cleanup(r.Stop)
	err = child.RetryBusyPort(t.Context(), func(ctx context.Context) error {
		r.Addr = freeAddr(t)
		file := filepath.Join(dir, name+".conf")
		args, conf := configure(r, file)
		if err := os.WriteFile(file, []byte(conf), 0o600); err != nil {
			return err
		}
		if r.process, err = child.Start(name, exec.Command(program, args...), filepath.Join(dir, name+".log")); err != nil {
			return err
		}
		return r.process.Await(ctx, 20*time.Millisecond, func(ctx context.Context) error {
			_, err := dns.ExchangeContext(ctx, new(dns.Msg).SetQuestion("test.", dns.TypeSOA), r.Addr.String())
			return err
		})
	})
	if err != nil {
		t.Fatal(err)
	}
	return r
}
