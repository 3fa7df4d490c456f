package main_test

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"musterdns.io/muster/internal/test/testmuster"
)

func TestReloadAndShutdownLogAsCoreDNSDoes(t *testing.T) {
	const (
		follow   = "reload 2s\n health 127.0.0.1:0 {\n lameduck 1s\n }"
		begins   = `\[INFO\] Reloading\n`
		running  = `\[INFO\] plugin/reload: Running configuration SHA512 = [0-9a-f]{128}\n`
		complete = running + `\[INFO\] Reloading complete\n`
		signal   = `\[INFO\] SIGUSR1: Reloading\n`
		fails    = `\[ERROR\] Restart failed: .*frobnicate.*\n`
	)
	files := newConfigMap(t, "Corefile", reloadable(1, "", follow))
	m := testmuster.Run(t, "-conf", filepath.Join(files.dir, "Corefile"), "--manifests", manifests(t, ""))
	theirs, want := regexp.MustCompile(`(?m)^\[\w+\] (Reloading|Restart|SIG|plugin/).*\n`), ""
	logs := func(more string) {
		t.Helper()
		want += more
		testmuster.Eventually(t, func() error {
			if got := strings.Join(theirs.FindAllString(m.Log(), -1), ""); !regexp.MustCompile("^" + want + "$").MatchString(got) {
				return fmt.Errorf("got\n%swant %s", got, want)
			}
			return nil
		})
	}
	logs(running)

	files.set("Corefile", reloadable(2, "", follow))
	logs(begins + complete)
	digests := regexp.MustCompile(`SHA512 = (\w+)`).FindAllStringSubmatch(m.Log(), -1)
	if digests[0][1] == digests[1][1] || m.Metric("coredns_reload_version_info", `hash="sha512"`, `value="`+digests[1][1]+`"`) != 1 {
		t.Errorf("the digests are %q, and the metric has not the last", digests)
	}
	m.Signal(syscall.SIGUSR1)
	logs(signal + begins + complete)

	files.set("Corefile", reloadable(3, "", "frobnicate"))
	logs(begins + fails + `\[ERROR\] plugin/reload: Corefile changed but reload failed: .*frobnicate.*\n`)
	m.Signal(syscall.SIGUSR1)
	logs(signal + begins + fails + `\[ERROR\] SIGUSR1: .*frobnicate.*\n`)
	files.set("Corefile", reloadable(2, "", follow)) // which is still in force
	logs(begins + complete)

	m.Signal(syscall.SIGTERM)
	logs(`\[INFO\] SIGTERM: Shutting down servers then terminating.*\n\[INFO\] plugin/health: Going into lameduck mode for 1s\n`)
}
