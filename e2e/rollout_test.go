//go:build e2e

package e2e

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// checkRollingRestart replaces every pod under load, and expects no query to be lost.
func checkRollingRestart(t *testing.T, deployment string) {
	t.Helper()
	before := replicas(t)
	finish := startLoad(t)
	system(t, "rollout", "restart", "deployment/"+deployment)
	awaitRollout(t, deployment)
	time.Sleep(2 * time.Second) // A flow that still leads to an old pod must have time to show.
	finish()
	for _, pod := range replicas(t) {
		if slices.ContainsFunc(before, func(old corev1.Pod) bool { return old.UID == pod.UID }) {
			t.Errorf("%s was not replaced", pod.Name)
		}
	}
}
