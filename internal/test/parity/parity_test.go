package parity

import (
	"flag"
	"fmt"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"

	"musterdns.io/muster/internal/test/testmuster"
)

var (
	coreDNS   = flag.String("parity.coredns", "", "the path of CoreDNS; without it, its recorded replies stand in")
	firstSeed = flag.Uint64("parity.seed", 1, "with CoreDNS, the first scenario's seed")
	count     = flag.Uint64("parity.count", 60, "with CoreDNS, the number of scenarios")
	record    = flag.Bool("parity.record", false, "with CoreDNS, write the recording")
	recording = flag.String("parity.recording", "testdata/coredns.txt", "the recording's path")
)

// sideBySide is more than the cores, since a scenario mostly waits.
const sideBySide = 12

func TestParity(t *testing.T) {
	var scenarios []*scenario
	kubeconfig := ""
	if *coreDNS == "" {
		scenarios = readRecording(t, *recording)
	} else {
		kubeconfig = startCluster(t)
		for i := range *count {
			scenarios = append(scenarios, generate(*firstSeed+i))
		}
	}
	if len(scenarios) == 0 {
		t.Fatal("there is no scenario")
	}
	testmuster.Binary(t)

	var mu sync.Mutex
	asked, listed := 0, map[string]int{}
	var group errgroup.Group
	group.SetLimit(sideBySide)
	for _, s := range scenarios {
		group.Go(func() error {
			t.Run(fmt.Sprint("seed=", s.seed), func(t *testing.T) {
				ids := s.run(t, kubeconfig)
				mu.Lock()
				defer mu.Unlock()
				asked += len(s.questions)
				for _, id := range ids {
					listed[id]++
				}
			})
			return nil
		})
	}
	_ = group.Wait() // failures go to t
	t.Logf("%d scenarios from seed %d, %d questions; listed differences: %v", len(scenarios), scenarios[0].seed, asked, listed)
	if *record {
		writeRecording(t, scenarios)
	}
}

// run fails the test at each unlisted difference, and returns the ids of the listed ones.
func (s *scenario) run(t *testing.T, kubeconfig string) (ids []string) {
	defer func() {
		if t.Failed() {
			t.Logf("to repeat: make parity COREDNS=PATH SEED=%d COUNT=1\n%s", s.seed, s.corefile)
		}
	}()
	if *coreDNS != "" {
		theirs := newInstance(t, s.corefile, kubeconfig)
		theirs.startCoreDNS(t, *coreDNS)
		s.want = askAll(theirs.addr.String(), s.questions)
	}
	ours := newInstance(t, s.corefile, kubeconfig)
	ours.startMuster(t)
	for i, got := range askAll(ours.addr.String(), s.questions) {
		listed, left := compare(s.corefile, s.questions[i], s.want[i], got)
		if left.String() != got.String() {
			t.Errorf("%s\nCoreDNS: %s\nMuster:  %s\nAllowed: %s", s.questions[i], s.want[i], got, left)
		}
		ids = append(ids, listed...)
	}
	return ids
}

func writeRecording(t *testing.T, scenarios []*scenario) {
	version, err := exec.Command(*coreDNS, "-version").Output()
	if err != nil {
		t.Fatal(err)
	}
	var text strings.Builder
	fmt.Fprintf(&text, "The replies of %s. To write this file again: make parity COREDNS=PATH RECORD=1\n", strings.Fields(string(version))[0])
	for _, s := range scenarios {
		if s.want == nil {
			t.Fatalf("nothing is recorded, since CoreDNS did not run seed %d", s.seed)
		}
		text.WriteString(s.String())
	}
	testmuster.WriteFile(t, *recording, text.String())
}
