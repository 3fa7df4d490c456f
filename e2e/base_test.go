//go:build e2e

package e2e

import (
	"strings"
	"testing"
)

func TestFreshInstall(t *testing.T) {
	install(t, system(t, "kustomize", "../deploy"), "muster")
	pods := replicas(t)
	if len(pods) != 2 {
		t.Fatalf("%d replicas run", len(pods))
	}
	checkServesPods(t)
	checkUndisturbed(t, pods)
	system(t, "wait", "poddisruptionbudget/muster", "--for=jsonpath={.status.disruptionsAllowed}=1", timeoutFlag)
	for _, pod := range pods {
		log := system(t, "logs", pod.Name)
		if !strings.Contains(log, "limit_mib=170") {
			t.Errorf("%s has not found its memory limit:\n%s", pod.Name, log)
		}
		metrics, err := inClient("wget", "-qO-", "http://"+pod.Status.PodIP+":9153/metrics")
		must(t, err)
		if !strings.Contains(metrics, `rest_client_requests_total{code="200"`) || strings.Contains(metrics, `code="403"`) {
			t.Errorf("the role does not cover what %s asks for:\n%s", pod.Name, log)
		}
	}
	checkRollingRestart(t, "muster")
}
