package perf

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"musterdns.io/muster/internal/testcluster/child"
)

// readyInterval is the precision of the time to ready.
const readyInterval = 10 * time.Millisecond

// site is where one start of a server lives.
type site struct {
	dir              string
	dns, http, admin netip.AddrPort
}

// program describes a server to measure.
type program struct {
	name string
	// path is the executable, or its name on PATH. versionFlag makes it print its version.
	path, versionFlag string
	// configure writes any files that the server needs, and returns its arguments.
	configure func(site) ([]string, error)
	// ready passes once the server answers from all of its data.
	ready func(context.Context, site) error
}

// server is a running program.
type server struct {
	site
	*child.Process
	name, version string
	timeToReady   time.Duration
}

// start runs the program on the server's core, and waits until it is ready.
func (b *bench) start(ctx context.Context, p program) (*server, error) {
	path, err := findProgram(p.path)
	if err != nil {
		return nil, err
	}
	s := &server{name: p.name, version: versionOf(ctx, path, p.versionFlag)}
	err = child.RetryBusyPort(ctx, func(ctx context.Context) (err error) {
		if s.site, err = newSite(b.dir); err != nil {
			return err
		}
		args, err := p.configure(s.site)
		if err != nil {
			return err
		}
		// Pinned from its first instruction, a server sizes its threads for one core.
		cmd := exec.Command("taskset", append([]string{"--cpu-list", strconv.Itoa(b.serverCore), path}, args...)...)
		// Muster reads its flags from the environment too, and the user's might name an upstream.
		cmd.Env = slices.DeleteFunc(os.Environ(), func(setting string) bool { return strings.HasPrefix(setting, "MUSTER_") })
		began := time.Now()
		if s.Process, err = child.Start(p.name, cmd, filepath.Join(s.dir, "log")); err != nil {
			return err
		}
		err = s.Await(ctx, readyInterval, func(ctx context.Context) error { return p.ready(ctx, s.site) })
		s.timeToReady = time.Since(began)
		return err
	})
	if err != nil {
		return nil, err
	}
	// Knot moves its workers to cores of its own choice.
	if err := pin(s.PID(), b.serverCore); err != nil {
		s.Kill()
		return nil, err
	}
	return s, nil
}

// blame names the server in an error, and adds its last words if it has died.
func (s *server) blame(err error) error {
	return errors.Join(fmt.Errorf("%s: %w", s.name, err), s.Err())
}

func newSite(parent string) (s site, err error) {
	for _, address := range []*netip.AddrPort{&s.dns, &s.http, &s.admin} {
		if *address, err = freeAddress(); err != nil {
			return s, err
		}
	}
	s.dir, err = os.MkdirTemp(parent, "")
	return s, err
}

func freeAddress() (netip.AddrPort, error) {
	port, err := child.FreePort()
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), uint16(port)), err
}

func findProgram(name string) (string, error) {
	// Debian keeps servers in a folder that only root has on PATH.
	for _, candidate := range []string{name, filepath.Join("/usr/sbin", name)} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s was not found: `make setup` installs it, or says how to", name)
}

// versionOf returns the first word that is like a version in what the program prints, if there is one.
func versionOf(ctx context.Context, path, flag string) string {
	if flag == "" {
		return ""
	}
	out, _ := exec.CommandContext(ctx, path, flag).Output() // Only a label.
	for word := range strings.FieldsSeq(string(out)) {
		if strings.IndexAny(strings.TrimPrefix(word, "v"), "0123456789") == 0 {
			return word
		}
	}
	return ""
}
