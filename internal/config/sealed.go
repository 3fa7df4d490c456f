package config

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"musterdns.io/muster/internal/wire"
)

// NodeResolvConf names the node's upstreams, in a pod whose dnsPolicy is Default.
const NodeResolvConf = "/etc/resolv.conf"

// podFiles are all that a pod of Muster's image has, apart from its Corefile and its credentials.
var podFiles = []string{NodeResolvConf, "/etc/hosts", "/etc/ssl/certs/ca-certificates.crt"}

// LoadSealed loads what a pod of Muster's image would, given these arguments, these variables and
// this text as the file of -conf. It reads none of this process's files, variables and interfaces,
// so its errors may be shown to whoever wrote the text. To name a file that the pod lacks is an
// error, also where a server would go on without it.
func LoadSealed(args []string, env map[string]string, corefile string) (*Config, error) {
	f := &Flags{set: newFlagSet(), sealed: true}
	f, err := parseFlags(f, args, func(name string) (string, bool) {
		value, ok := env[name]
		return value, ok
	})
	switch {
	case err != nil:
		return nil, err
	case f.kubeDNSFlag() != "":
		return nil, fmt.Errorf("--%s is a flag of kube-dns, which reads files", f.kubeDNSFlag())
	case !f.usesCorefile():
		return f.Load()
	case len(corefile) > maxFileBytes:
		return nil, errors.New("the Corefile is larger than the limit of 1 MiB")
	}
	if err := f.checkCombinesWithCorefile(); err != nil {
		return nil, err
	}
	l := newLoader(f)
	l.interfaces = map[string][]netip.Addr{"lo": {netip.MustParseAddr("127.0.0.1")}, "eth0": {{}}}
	c, err := l.load("Corefile", []byte(corefile))
	if err != nil {
		return nil, err
	}
	return c, f.overlay(c)
}

// inPod stands in for a look at the file system.
func inPod(path string) error {
	if slices.Contains(podFiles, filepath.Clean(path)) {
		return nil
	}
	return fmt.Errorf("the server's pods have no file %q: write what it holds into the Corefile, or remove this", path)
}

// parseUpstream is the function of that name, which sealed flags keep from the file system.
func (f *Flags) parseUpstream(text string, hosts bool) (Upstream, error) {
	switch {
	case !f.sealed || strings.Contains(text, "://"):
		return parseUpstream(text, hosts)
	case filepath.IsAbs(text):
		return Upstream{File: text}, inPod(text)
	}
	u, err := parseUpstream("dns://"+text, hosts)
	if err != nil {
		err = errors.New(strings.Replace(err.Error(), `"dns://`, `"`, 1))
	}
	return u, err
}

func (l *loader) isFolder(path string) bool {
	if l.flags.sealed {
		return false
	}
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func (l *loader) readSearch(path string) ([]wire.Name, error) {
	if l.flags.sealed {
		return nil, nil
	}
	return ReadSearch(path)
}
