package main_test

import (
	"errors"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"musterdns.io/muster/internal/test/cases"
	"musterdns.io/muster/internal/test/testmuster"
)

// flood sends a query again and again without reading, until stop returns true or the bound is reached.
func flood(t *testing.T, addr, question string, bound int, stop func() bool) {
	conn, err := net.Dial("udp", addr)
	if err != nil {
		t.Error(err)
		return
	}
	defer conn.Close()
	msg, _ := cases.Query(question).SetEdns0(65000, false).Pack()
	for i := 0; i < bound && !stop(); i++ {
		_, _ = conn.Write(msg) // loss is the point
	}
}

// One core is kept saturated by a query that costs far more to answer than to send.
func TestProbesAndFeedsWorkUnderOverload(t *testing.T) {
	t.Setenv("GOMAXPROCS", "1")
	big := bigService(2000)
	file := manifests(t, big)
	m := testmuster.Start(t, "--manifests", file)
	var done atomic.Bool
	var flooding sync.WaitGroup
	defer flooding.Wait()
	defer done.Store(true)
	flooding.Go(func() { flood(t, m.Addr, "big.default.svc.cluster.local A", 50_000_000, done.Load) })

	testmuster.Eventually(t, func() error {
		if m.Metric("muster_udp_kernel_drops_total") == 0 {
			return errors.New("the kernel has dropped nothing")
		}
		return nil
	})
	m.AwaitStatus("/health", http.StatusOK)
	writeFile(t, file, "{apiVersion: v1, kind: Service, metadata: {name: new}, spec: {clusterIP: 10.96.7.7}}\n---\n"+big)
	m.AwaitLog("manifests reloaded")
	if reply, err := cases.Exchange("tcp", m.Addr, cases.Query("new.default.svc.cluster.local A")); err != nil || len(reply.Answer) != 1 {
		t.Errorf("got %v, %v", reply, err)
	}
	m.Signal(syscall.SIGINT)
	if status := m.Wait(); status != 0 {
		t.Errorf("it exited with %d", status)
	}
}
