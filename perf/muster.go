package perf

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"musterdns.io/muster/perf/report"
)

const profileSeconds = 10

func findMuster(given string) (string, error) {
	if given != "" {
		return exec.LookPath(given)
	}
	if self, err := os.Executable(); err == nil {
		if path, err := exec.LookPath(filepath.Join(filepath.Dir(self), "muster")); err == nil {
			return path, nil
		}
	}
	if path, err := exec.LookPath("muster"); err == nil {
		return path, nil
	}
	return "", errors.New("muster is not beside this program or on PATH: run `make build`, or give --muster")
}

// muster runs with its default settings, and the given flags.
func (b *bench) muster(flags ...string) program {
	return program{
		name: report.Muster, path: b.Muster, versionFlag: "--version",
		configure: func(s instance) ([]string, error) {
			return append([]string{
				"--kubeconfig", b.controlPlane.Kubeconfig,
				"--listen", s.dns.String(), "--http", s.http.String(), "--admin", s.admin.String(),
			}, flags...), nil
		},
		ready: func(ctx context.Context, s instance) error {
			_, err := get(ctx, s.http, "/ready")
			return err
		},
	}
}

// profile saves Muster's profiles, if they were asked for, from a round of load that is not counted.
func (b *bench) profile(ctx context.Context, scenario string, c target) error {
	if b.ProfileDir == "" {
		return nil
	}
	fmt.Fprintf(b.Progress, "Saving profiles in %s\n", b.ProfileDir)
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error {
		_, err := c.measure(groupCtx, profileSeconds*time.Second)
		return err
	})
	group.Go(func() error {
		return b.saveProfile(groupCtx, c.server, scenario+"-cpu", fmt.Sprintf("profile?seconds=%d", profileSeconds))
	})
	if err := group.Wait(); err != nil {
		return err
	}
	return b.saveHeapProfile(ctx, scenario, c.server)
}

func (b *bench) saveHeapProfile(ctx context.Context, scenario string, muster *server) error {
	if b.ProfileDir == "" {
		return nil
	}
	return b.saveProfile(ctx, muster, scenario+"-heap", "heap?gc=1")
}

func (b *bench) saveProfile(ctx context.Context, muster *server, name, query string) error {
	profile, err := get(ctx, muster.admin, "/debug/pprof/"+query)
	if err != nil {
		return muster.wrapError(err)
	}
	if err := os.MkdirAll(b.ProfileDir, 0o755); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(b.ProfileDir, name+".prof"), profile, 0o644)
}

func get(ctx context.Context, address netip.AddrPort, path string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address.String()+path, nil)
	if err != nil {
		return nil, err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", path, resp.Status)
	}
	return io.ReadAll(resp.Body)
}
