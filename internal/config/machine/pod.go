package machine

import (
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"

	"musterdns.io/muster/internal/config"
)

// podFiles are all that a pod of Muster's image has, apart from its Corefile and its credentials.
var podFiles = []string{config.NodeResolvConf, "/etc/hosts", "/etc/ssl/certs/ca-certificates.crt"}

// ImagePod is a pod of Muster's image, which is known without a look at this machine.
type ImagePod struct{ samePaths }

// File is that of a [Machine].
func (ImagePod) File(path string) (Presence, error) {
	if slices.Contains(podFiles, filepath.Clean(path)) {
		return Promised, nil
	}
	return Absent, fmt.Errorf("the server's pods have no file %q: write what it holds into the Corefile, or remove this", path)
}

// Imported is that of a [Machine].
func (ImagePod) Imported(_, pattern string) ([]string, error) {
	return nil, fmt.Errorf("there is no snippet (%s) above this line, and the server's pods have no files to import: write what they hold into the Corefile, or remove this", pattern)
}

// Link is that of a [Machine].
func (ImagePod) Link(name string) ([]netip.Addr, Presence, error) {
	switch name {
	case "lo":
		return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, Promised, nil
	case "eth0":
		return []netip.Addr{{}}, Promised, nil
	}
	return nil, Absent, nil
}
