package diff

import (
	"strings"
	"sync/atomic"
	"testing"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/config/flags"
	"musterdns.io/muster/internal/config/machine"
	"musterdns.io/muster/internal/diff/replay"
	"musterdns.io/muster/internal/test/testdns"
)

func TestWhichForwardedAnswersAreTheSame(t *testing.T) {
	upstream := testdns.Start(t, testdns.Zone("shared.test. 1 A 192.0.2.1", "shared.test. 1 A 192.0.2.2", "cached.test. 1 A 192.0.2.1", "steady.test. 1 A 192.0.2.1"))
	old := testdns.Zone("shared.test. 1 A 192.0.2.2", "shared.test. 1 A 192.0.2.3", "cached.test. 1 A 192.0.2.9", "steady.test. 1 A 192.0.2.9")
	// The running server's cache outlasts two looks.
	var asked atomic.Int32
	running := testdns.Start(t, func(q *testdns.Query) *dns.Msg {
		if q.Name() == "cached.test." && asked.Add(1) > 2*rotationLooks {
			return testdns.Address("192.0.2.8", 1)(q)
		}
		return old(q)
	})
	pod, err := machine.NewMounts(map[string][]byte{"/Corefile": []byte("test {\nforward . " + upstream.Addr.String() + "\ncache\n}")})
	if err != nil {
		t.Fatal(err)
	}
	defer pod.Close()
	f, err := flags.ParseInPod(pod, []string{"-conf", "Corefile"}, nil)
	if err != nil {
		t.Fatal(err)
	}
	traffic, err := replay.Read(strings.NewReader("shared.test A\ncached.test A\nsteady.test A"))
	if err != nil {
		t.Fatal(err)
	}
	report, err := Run(t.Context(), Options{Flags: f, Against: Server{Addr: running.Addr.String()}, Traffic: traffic})
	if err != nil {
		t.Fatal(err)
	}
	if report.Rotating != 2 || report.Unexpected != 1 || report.Causes[0].Differences[0].Name != "steady.test." {
		report.Print(t.Output())
		t.Error("only steady.test differs")
	}
}
