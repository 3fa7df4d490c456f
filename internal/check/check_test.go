package check_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"musterdns.io/muster/internal/check"
	"musterdns.io/muster/internal/config/flags"
	"musterdns.io/muster/internal/config/machine"
)

// run checks /etc/coredns/Corefile. The files are names in that folder, and their texts.
func run(t *testing.T, env map[string]string, namesAndTexts ...string) *check.Report {
	t.Helper()
	files := map[string][]byte{}
	for file := range slices.Chunk(namesAndTexts, 2) {
		files["/etc/coredns/"+file[0]] = []byte(file[1])
	}
	pod, err := machine.NewMounts(files)
	if err != nil {
		t.Fatal(err)
	}
	defer pod.Close()
	f, err := flags.ParseInPod(pod, []string{"-conf", "/etc/coredns/Corefile"}, env)
	if err != nil {
		t.Fatal(err)
	}
	return check.Run(f)
}

func TestEveryErrorIsReportedOnce(t *testing.T) {
	report := run(t, nil, "Corefile", `(shared) {
    proxy . 192.0.2.1
}
. {
    kubernetes cluster.local {
        ttl soon
        pods maybe
    }
    forward
    forward a.test __PILLAR__DNS__
    forward b.test __PILLAR__OTHER__
    hosts {
        ttl never
        reload sometimes
    }
    import shared
    import missing
}
tls://a.test {
    cahce
}
b.test {
    import shared
}
b.test {
}
b.test {
}
import *.server
`, "z.server", "z.test {\n file /etc/coredns/z.db\n}", "z.db", "@ 60 A 192.0.2.1")
	var got []string
	for _, e := range report.Errors {
		got = append(got, fmt.Sprint(strings.TrimPrefix(e.File, "/etc/coredns/"), ":", e.Line))
	}
	want := strings.Fields("Corefile:2 Corefile:6 Corefile:7 Corefile:9 Corefile:10 Corefile:11 Corefile:13 Corefile:14 Corefile:17 Corefile:19 Corefile:20 Corefile:25 Corefile:27 z.server:2")
	if !slices.Equal(got, want) || report.Err() == nil || len(report.Differences) > 0 {
		t.Fatalf("got %v, want %v", report.Errors, want)
	}
	if last := report.Errors[len(got)-1].Text; last != "file: /etc/coredns/z.db has no SOA record for z.test." {
		t.Errorf("the last is %s", last)
	}
}

func TestErrorsAreBounded(t *testing.T) {
	errors := run(t, nil, "Corefile", ". {\n"+strings.Repeat("nonsense\n", 5000)+"}").Errors
	if len(errors) != 101 || !strings.Contains(errors[100].Text, "the check ends here") {
		t.Errorf("there are %d errors", len(errors))
	}
}

func TestAPodsFilesAreNeverThisMachines(t *testing.T) {
	here, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	report := run(t, nil, "Corefile", fmt.Sprintf(". {\nfile %s a.test\nfile ../../../../..%[1]s b.test\nimport ../../../../..%[1]s*\nforward . /etc/resolv.conf\n}", here))
	if len(report.Errors) > 0 || len(report.NotChecked) != 3 {
		t.Errorf("got %v and %v", report.Errors, report.NotChecked)
	}
}

func TestOnlyTheDifferencesThatAFileCanMeet(t *testing.T) {
	stock, err := os.ReadFile("../config/corefile/testdata/distributions/kubeadm.Corefile")
	if err != nil {
		t.Fatal(err)
	}
	risks := func(report *check.Report) (texts []string) {
		for i, d := range report.Differences {
			if d.Risk && i > len(texts) {
				t.Errorf("%s comes after a lesser difference", d.Text)
			} else if d.Risk {
				texts = append(texts, d.Text)
			}
		}
		return texts
	}
	report := run(t, nil, "Corefile", string(stock))
	if got := risks(report); len(got) != 1 || !strings.Contains(got[0], "PTR guard") || len(report.Differences) > 12 {
		t.Errorf("a stock Corefile has %v", report.Differences)
	}
	report = run(t, map[string]string{"MUSTER_PTR_GUARD": "off", "MUSTER_POD_CIDR": "10.244.0.0/16"}, "Corefile", strings.Replace(string(stock), "errors", "ERRORS", 1))
	if got := risks(report); len(got) != 2 || !strings.Contains(got[0], "--pod-cidr") || !strings.Contains(got[1], "capitals") {
		t.Errorf("with flags and capitals it has the risks %q", got)
	}
	if got := run(t, nil, "Corefile", ". {\nwhoami\n}").Differences; len(got) > 0 {
		t.Errorf("whoami alone has %v", got)
	}
}
