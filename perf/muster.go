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
	"slices"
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

// install copies a program into the run's folder, in small writes as a container runtime unpacks an image. The kernel maps
// a file in the pieces that it was written in, so a program that has just been linked shows 6 MB more RSS than in a pod.
func (b *bench) install(path string) (string, error) {
	program, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp(b.dir, "")
	if err != nil {
		return "", err
	}
	file, err := os.OpenFile(filepath.Join(dir, filepath.Base(path)), os.O_CREATE|os.O_WRONLY, 0o755)
	if err != nil {
		return "", err
	}
	for piece := range slices.Chunk(program, 32<<10) {
		if _, err = file.Write(piece); err != nil {
			break
		}
	}
	return file.Name(), errors.Join(err, file.Sync(), file.Close())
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
