package parity

import (
	"strings"
	"testing"
	"time"

	"musterdns.io/muster/internal/test/cases"
	"musterdns.io/muster/internal/test/testmuster"
)

// These come from public bug reports and Corefiles. In each, CoreDNS gives the answer that is wanted here.

// serve runs Muster on a Corefile in the words of [instance], and returns its address.
func serve(t *testing.T, corefile string) string {
	t.Parallel()
	s := newInstance(t, corefile, "")
	s.startMuster(t)
	return s.addr.String()
}

// checkThroughLoopProbes checks the lines for as long as a server looks for loops after its start.
func checkThroughLoopProbes(t *testing.T, addr, lines string) {
	for end := time.Now().Add(4 * time.Second); time.Now().Before(end) && !t.Failed(); time.Sleep(200 * time.Millisecond) {
		cases.Check(t, addr, lines)
	}
}

// The upstream rewrote the name and did not restore it. musl and nginx use such a record.
func TestAnswerUnderAnotherName(t *testing.T) {
	addr := serve(t, `.:$PORT {
		forward . $UP(plain,1)
		cache 30
	}`)
	reply, err := cases.Exchange("udp", addr, cases.Query("renamed.example.test A"))
	if err != nil || cases.Summary(reply) != "NOERROR | A 192.0.2.1" {
		t.Errorf("got %v, %v", reply, err)
	}
	cases.Check(t, addr, "inner.test A => NXDOMAIN")
}

// The second zone is a public domain, with TXT records of its own.
func TestApexTXTFallsThrough(t *testing.T) {
	addr := serve(t, `.:$PORT {
		kubernetes cluster.local k8s.example.test {
			fallthrough
		}
		forward . $UP(plain,1)
	}`)
	cases.Check(t, addr, `k8s.example.test TXT => NOERROR | TXT "outside"`)
}

func TestEmptyBlockRefuses(t *testing.T) {
	corefile := testmuster.WriteFile(t, t.TempDir()+"/Corefile", "off.example.test:0 {\n}\n")
	addr := testmuster.Run(t, "-conf", corefile).Addr
	cases.Check(t, "127.0.0.1"+addr[strings.LastIndex(addr, ":"):], "a.off.example.test A => REFUSED")
}

// musl drops a good A answer when the AAAA beside it is SERVFAIL.
func TestExternalNameWhoseAAAAFails(t *testing.T) {
	addr := serve(t, `.:$PORT {
		kubernetes cluster.local
		forward . $UP(plain,1)
	}`)
	cases.Check(t, addr, `
		pay.shop.svc.cluster.local A => NOERROR | A 192.0.2.1 | CNAME aaaa-fails.example.test.
		pay.shop.svc.cluster.local AAAA => NOERROR | CNAME aaaa-fails.example.test.`)
}

// In a cluster the second block rewrites to a Service, and forwards to the DNS Service.
func TestRewriteThenForwardToSelf(t *testing.T) {
	addr := serve(t, `.:$PORT {
		hosts /dev/null {
			192.0.2.30 cart.inner.test
			fallthrough
		}
		forward . $UP(plain,1)
	}
	apps.example.test:$PORT {
		rewrite name suffix .apps.example.test .inner.test answer auto
		forward . 127.0.0.2:$PORT
	}`)
	checkThroughLoopProbes(t, addr, "cart.apps.example.test A => NOERROR | A 192.0.2.30")
}

// The first resolver is slow but well. The second knows only public addresses.
func TestSlowPrivateResolver(t *testing.T) {
	addr := serve(t, `.:$PORT {
		forward . $UP(slow,1) $UP(plain,2) {
			policy sequential
		}
		cache 300
	}`)
	cases.Check(t, addr, `
		www.example.test A => NOERROR | A 192.0.2.1
		nas.lan A => NOERROR | A 192.0.2.9`)
}

// The stub server owns its zone, and sends other names to cluster DNS, as any pod does. That is no loop.
func TestStubServerAsksBack(t *testing.T) {
	addr := serve(t, `.:$PORT {
		forward . $UP(plain,1)
		loop
	}
	corp.test:$PORT {
		forward . $UP(asks-back,2)
		loop
	}`)
	checkThroughLoopProbes(t, addr, `
		www.example.test A => NOERROR | A 192.0.2.1
		db.corp.test A => NOERROR | A 192.0.2.22`)
}

func TestUpstreamCutsItsDatagram(t *testing.T) {
	addr := serve(t, `.:$PORT {
		forward . $UP(cuts,1)
		cache 30
	}`)
	if got := ask(addr, "many.example.test. IN A"); got.code != "NOERROR" || len(got.answer) != 1 || !strings.HasPrefix(got.answer[0].data, "60#") {
		t.Errorf("got %s, want 60 addresses", got)
	}
}

func TestUpstreamDropsEDNS(t *testing.T) {
	addr := serve(t, `.:$PORT {
		forward . $UP(edns-dropped,1)
		cache 30
	}`)
	cases.Check(t, addr, "www.example.test A => NOERROR | A 192.0.2.1")
}
