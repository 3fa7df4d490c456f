// Package kubedns reads kube-dns's ConfigMap.
package kubedns

import (
	"bytes"
	"crypto/sha512"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"musterdns.io/muster/internal/config"
	"musterdns.io/muster/internal/config/machine"
	"musterdns.io/muster/internal/config/parse"
	"musterdns.io/muster/internal/userfile"
)

// Settings are what the ConfigMap can change.
type Settings struct {
	Upstreams []config.Upstream
	Stubs     []config.StubDomain
}

// maxConfigMapFiles is far more than the three keys that there are, and the kubelet's own links.
const maxConfigMapFiles = 64

// Read applies a mounted ConfigMap, which has a file for each key, and gives c its warnings and digest. One bad value fails it whole, as in kube-dns.
func (s *Settings) Read(dir string, c *config.Config) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		c.Warnings = append(c.Warnings, fmt.Sprintf("--config-dir %s does not exist yet", dir))
	} else if err != nil {
		return fmt.Errorf("--config-dir: %w", err)
	}
	if len(entries) > maxConfigMapFiles {
		return fmt.Errorf("--config-dir %s has more than the limit of %d files", dir, maxConfigMapFiles)
	}
	digest := sha512.New()
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		// The kubelet removes the link of a deleted key only after its file.
		if info, err := os.Stat(path); strings.HasPrefix(entry.Name(), ".") || errors.Is(err, fs.ErrNotExist) || err == nil && info.IsDir() {
			continue
		}
		value, err := userfile.ReadText(path, config.MaxConfigMap)
		if err != nil {
			return err
		}
		fmt.Fprintf(digest, "%q %q\n", entry.Name(), value)
		value = bytes.TrimSpace(value)
		if len(value) == 0 {
			continue
		}
		warn := func(text string) {
			if len(c.Warnings) < config.MaxWarnings {
				c.Warnings = append(c.Warnings, path+": "+text)
			}
		}
		switch strings.ToLower(entry.Name()) {
		case "stubdomains":
			err = s.readStubs(value, warn)
		case "upstreamnameservers":
			err = s.readUpstreams(value)
		case "federations":
			warn("this key has no effect: Kubernetes no longer has federation")
		default:
			warn("this key has no effect: the keys are stubDomains and upstreamNameservers")
		}
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	c.Digest = hex.EncodeToString(digest.Sum(nil))
	return nil
}

func (s *Settings) readStubs(value []byte, warn func(string)) error {
	var domains map[string][]string
	if err := json.Unmarshal(value, &domains); err != nil {
		return fmt.Errorf(`it takes JSON such as {"corp.example": ["192.0.2.53"]}: %w`, err)
	}
	if len(domains) > config.MaxStubDomains {
		return fmt.Errorf("it has %d domains, and the limit is %d", len(domains), config.MaxStubDomains)
	}
	fromFlags := s.Stubs
	s.Stubs = nil
	for _, text := range slices.Sorted(maps.Keys(domains)) {
		domain, err := parse.Domain(strings.TrimSpace(text))
		if err != nil {
			return err
		}
		upstreams, err := parseServers(domains[text], true)
		switch {
		case err != nil:
			return fmt.Errorf("%s: %w", text, err)
		case len(upstreams) == 0:
			warn(text + " has no server, and so no effect")
			continue
		case len(upstreams) > config.MaxUpstreams:
			warn(fmt.Sprintf("only the first %d servers of %s are used", config.MaxUpstreams, text))
		}
		s.Stubs = append(s.Stubs, config.StubDomain{Domain: domain, Upstreams: upstreams[:min(len(upstreams), config.MaxUpstreams)]})
	}
	for _, stub := range fromFlags {
		if !slices.ContainsFunc(s.Stubs, func(own config.StubDomain) bool { return own.Domain == stub.Domain }) {
			s.Stubs = append(s.Stubs, stub)
		}
	}
	return nil
}

func (s *Settings) readUpstreams(value []byte) error {
	var servers []string
	if err := json.Unmarshal(value, &servers); err != nil {
		return fmt.Errorf(`it takes JSON such as ["192.0.2.53", "192.0.2.54:5353"]: %w`, err)
	}
	// Taking more would work, until the rollback.
	if len(servers) > 3 {
		return fmt.Errorf("it has %d servers, and kube-dns takes 3", len(servers))
	}
	upstreams, err := parseServers(servers, false)
	if len(upstreams) > 0 {
		s.Upstreams = upstreams
	}
	return err
}

func parseServers(texts []string, hosts bool) (upstreams []config.Upstream, err error) {
	for _, text := range texts {
		u, err := parse.Upstream(machine.ImagePod{}, strings.TrimSpace(text), hosts)
		if err != nil || u.File != "" || u.TLS {
			return nil, fmt.Errorf("%q is not a server's address, such as 192.0.2.53 or 192.0.2.53:5353", text)
		}
		upstreams = append(upstreams, u)
	}
	return upstreams, nil
}
