//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"
)

// TestImageStarts runs the image under each name and security context that manifests give it.
func TestImageStarts(t *testing.T) {
	const (
		hardened = "allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, runAsNonRoot: true"
		kept     = ", capabilities: {drop: [ALL], add: [NET_BIND_SERVICE]}"
		version  = " linux/"
	)
	cases := []struct{ name, command, security, says string }{
		{"on-path", "coredns", kept, version},
		{"coredns", "/coredns", kept, version},
		{"kube-dns", "/kube-dns", ", runAsUser: 1001", version},
		// Linux refuses to run a program whose file capability cannot be granted. The manual says so.
		{"all-dropped", "muster", ", runAsUser: 1001, capabilities: {drop: [ALL]}", "operation not permitted"},
	}
	name := "image-" + unique()
	pod := "apiVersion: v1\nkind: Pod\nmetadata: {name: " + name + "}\nspec:\n  restartPolicy: Never\n  containers:\n"
	for _, c := range cases {
		pod += fmt.Sprintf("  - {name: %s, image: %q, imagePullPolicy: IfNotPresent, command: [%s, -version], securityContext: {%s}}\n",
			c.name, image, c.command, hardened+c.security)
	}
	_, err := kubectl(pod, "-n", namespace, "create", "-f", "-")
	must(t, err)
	_, err = kubectl("", "-n", namespace, "wait", "pod/"+name, "--for=jsonpath={.status.phase}=Failed", timeoutFlag)
	must(t, err)
	for _, c := range cases {
		if log, err := kubectl("", "-n", namespace, "logs", name, "-c", c.name); !strings.Contains(log, c.says) {
			t.Errorf("%s: got %q and %v, want %q", c.name, log, err, c.says)
		}
	}
}
