package perf

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"musterdns.io/muster/perf/load"
	"musterdns.io/muster/perf/report"
)

func TestTheMemoryControllerIsFoundInEitherVersion(t *testing.T) {
	for membership, want := range map[string]struct {
		dir string
		v2  bool
	}{
		"0::/user.slice/a:b.scope\n":         {"/sys/fs/cgroup/user.slice/a:b.scope", true},
		"5:cpu:/\n4:memory:/jobs/a\n0::/b\n": {"/sys/fs/cgroup/memory/jobs/a", false},
		"0::/b\n4:memory:/\n":                {"/sys/fs/cgroup/memory", false},
	} {
		if dir, v2 := ownCgroup(membership); dir != want.dir || v2 != want.v2 {
			t.Errorf("%q gives %s, and version 2 is %t", membership, dir, v2)
		}
	}
}

func TestAProgramStartsInsideTheCgroup(t *testing.T) {
	group, err := newCgroup(podMiB<<20, []int{os.Getpid()})
	if err != nil {
		t.Skipf("no memory cgroup can be made here, so muster-perf would fall back to GOMEMLIMIT: %v", err)
	}
	command := append(group.launcher(), "cat", "/proc/self/cgroup")
	membership, err := exec.Command(command[0], command[1:]...).Output()
	dir, v2 := ownCgroup(string(membership))
	limit, _ := os.ReadFile(filepath.Join(dir, map[bool]string{false: "memory.limit_in_bytes", true: "memory.max"}[v2]))
	if err != nil || dir != group.dir || string(limit) != "178257920\n" {
		t.Errorf("it ran in %s, within %q: %v", dir, limit, err)
	}
	must(t, group.remove())
	if _, err := os.Stat(group.dir); err == nil {
		t.Errorf("%s is left", group.dir)
	}
}

func TestAnyLossMissesTheBarOfMusterAlone(t *testing.T) {
	faults := func(server string, got load.Outcome) []string {
		return report.Report{Results: []report.Result{{Figures: lossFigures(server, 100, got)}}}.Faults()
	}
	if got := faults(report.Muster, load.Outcome{Sent: 100}); len(got) > 0 {
		t.Errorf("without loss: %q", got)
	}
	for _, outcome := range []load.Outcome{{Sent: 97}, {Sent: 100, TimedOut: 1}, {Sent: 100, Shed: 1}, {Sent: 100, Closed: 1}} {
		if ours, theirs := faults(report.Muster, outcome), faults(report.CoreDNS, outcome); len(ours) != 1 || len(theirs) != 0 {
			t.Errorf("%+v gives %q and %q", outcome, ours, theirs)
		}
	}
}

func TestTheStreamUpstreamAnswersInOrder(t *testing.T) {
	queries := outsideQueries()[:200] // More than a dns.Server takes on a connection by default.
	u, err := startStreamUpstream(queries, 0, nil)
	must(t, err)
	defer u.stop()
	conn, err := dns.Dial("tcp4", u.address.String())
	must(t, err)
	defer conn.Close()
	for _, q := range queries {
		must(t, conn.WriteMsg(new(dns.Msg).SetQuestion(q.Name, q.Type).SetEdns0(1232, false)))
	}
	for _, q := range queries {
		reply, err := conn.ReadMsgHeader(nil)
		must(t, err)
		must(t, q.Check(reply))
	}
}

func TestAForwardingCorefileReplacesOnlyTheForwardLine(t *testing.T) {
	s := instance{dir: t.TempDir()}
	args, err := (&bench{outside: &upstream{}}).writeCorefile(s, forwardingCorefile("tls://127.0.0.1:853", "tls /a%d.pem", "force_tcp"), "")
	must(t, err)
	text, err := os.ReadFile(args[1])
	if want := "forward . tls://127.0.0.1:853 {\n        tls /a%d.pem\n        force_tcp\n    }\n    cache 30 {"; err != nil || !strings.Contains(string(text), want) || strings.Contains(string(text), "%!") {
		t.Errorf("got %s, %v", text, err)
	}
}
