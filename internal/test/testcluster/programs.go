package testcluster

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/gofrs/flock"
	"k8s.io/apimachinery/pkg/util/version"
)

const (
	kubernetesVersion = "1.34"
	// streamingEtcdVersion is the version that etcd.mod requires.
	streamingEtcdVersion = "v3.6.17"
	setupEnvtest         = "sigs.k8s.io/controller-runtime/tools/setup-envtest@v0.25.3"
)

// The module that builds etcd is embedded, so that an installed muster-perf needs no checkout.
var (
	//go:embed etcd.mod
	etcdMod []byte
	//go:embed etcd.sum
	etcdSum []byte
)

// programs are the paths of what a cluster runs.
type programs struct {
	etcd, apiServer, controllers string
	// etcdStreams is whether the API server would serve streaming lists from this etcd.
	etcdStreams bool
}

func findPrograms(ctx context.Context, opts Options) (p programs, err error) {
	if p.apiServer, err = Program(ctx, "kube-apiserver"); err != nil {
		return p, err
	}
	if opts.ControllerManager {
		if p.controllers, err = Program(ctx, "kube-controller-manager"); err != nil {
			return p, err
		}
	}
	if opts.Streaming {
		p.etcd, err = streamingEtcd(ctx)
		p.etcdStreams = true
		return p, err
	}
	if p.etcd, err = Program(ctx, "etcd"); err != nil {
		return p, err
	}
	p.etcdStreams = !tooOldToStream(ctx, p.etcd)
	return p, nil
}

// tooOldToStream reports whether etcd is known to lack the progress requests that streaming needs.
func tooOldToStream(ctx context.Context, etcd string) bool {
	out, _ := output(exec.CommandContext(ctx, etcd, "--version")) // With no version, assume a new one.
	firstLine, _, _ := strings.Cut(out, "\n")
	v, err := version.ParseGeneric(strings.TrimPrefix(firstLine, "etcd Version:"))
	return err == nil && v.LessThan(version.MustParseGeneric("3.4.31"))
}

// Install gets every program that a cluster may need, so that no test's deadline pays for it.
func Install(ctx context.Context) error {
	_, plainErr := findPrograms(ctx, Options{})
	_, streamingErr := streamingEtcd(ctx)
	return errors.Join(plainErr, streamingErr)
}

// Program returns the path of etcd or of a Kubernetes program, such as kubectl. It looks in
// KUBEBUILDER_ASSETS, on PATH and in the cache folder, and failing those installs it there.
func Program(ctx context.Context, name string) (string, error) {
	if assets := os.Getenv("KUBEBUILDER_ASSETS"); assets != "" {
		if path, err := executable(assets, name); err == nil {
			return path, nil
		}
	}
	if path, err := exec.LookPath(name); err == nil {
		return path, nil
	}
	path, err := cached(ctx, "kube", filepath.Join("bin", name), installKubernetes)
	if err != nil {
		return "", fmt.Errorf("%s is not in KUBEBUILDER_ASSETS or on PATH, and could not be installed. "+
			"Put micromamba on PATH, or set KUBEBUILDER_ASSETS to a folder with etcd and the server "+
			"programs of Kubernetes %s (https://kubernetes.io/releases/download/).\n%w", name, kubernetesVersion, err)
	}
	return path, nil
}

func installKubernetes(ctx context.Context, dir string) error {
	_, condaErr := output(exec.CommandContext(ctx, "micromamba", "create", "--yes", "--quiet", "--prefix", dir,
		"--override-channels", "--channel", "conda-forge",
		"kubernetes-server="+kubernetesVersion, "kubernetes-client="+kubernetesVersion, "etcd"))
	if condaErr == nil {
		return nil
	}
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	command := []string{"setup-envtest"}
	if _, err := exec.LookPath(command[0]); err != nil {
		command = []string{"go", "run", setupEnvtest}
	}
	command = append(command, "use", kubernetesVersion+".x", "--print", "path", "--bin-dir", dir)
	assets, err := output(exec.CommandContext(ctx, command[0], command[1:]...))
	if err != nil {
		return errors.Join(condaErr, err)
	}
	// setup-envtest leaves its folder read-only, and its files could then never be replaced.
	if err := os.Chmod(assets, 0o755); err != nil {
		return err
	}
	return os.Rename(assets, filepath.Join(dir, "bin"))
}

func streamingEtcd(ctx context.Context) (string, error) {
	path, err := cached(ctx, "etcd-"+streamingEtcdVersion, "etcd", func(ctx context.Context, dir string) error {
		err := errors.Join(os.Mkdir(dir, 0o755),
			os.WriteFile(filepath.Join(dir, "go.mod"), etcdMod, 0o644), os.WriteFile(filepath.Join(dir, "go.sum"), etcdSum, 0o644))
		if err != nil {
			return err
		}
		build := exec.CommandContext(ctx, "go", "build", "-o", filepath.Join(dir, "etcd"), "go.etcd.io/etcd/server/v3")
		build.Dir = dir
		build.Env = append(os.Environ(), "GOWORK=off", "GOOS="+runtime.GOOS, "GOARCH="+runtime.GOARCH)
		_, err = output(build)
		return err
	})
	if err != nil {
		return "", fmt.Errorf("building etcd %s: %w", streamingEtcdVersion, err)
	}
	return path, nil
}

// cached returns the program at file in one of our cache folders, and has install fill the folder
// if it is missing. The folder appears whole or not at all, and processes take turns.
func cached(ctx context.Context, folder, file string, install func(ctx context.Context, dir string) error) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "muster", folder)
	if path, err := executable(dir, file); err == nil {
		return path, nil
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return "", err
	}
	lock := flock.New(dir + ".lock")
	if _, err := lock.TryLockContext(ctx, pollInterval); err != nil {
		return "", fmt.Errorf("locking %s: %w", lock.Path(), err)
	}
	defer lock.Close()
	if path, err := executable(dir, file); err == nil {
		return path, nil
	}
	draft := dir + ".new"
	if err := os.RemoveAll(draft); err != nil {
		return "", err
	}
	defer os.RemoveAll(draft)
	fmt.Fprintf(os.Stderr, "Installing %s into %s\n", filepath.Base(file), dir)
	if err := install(ctx, draft); err != nil {
		return "", err
	}
	if _, err := executable(draft, file); err != nil {
		return "", fmt.Errorf("the installer does not supply it: %w", err)
	}
	if err := os.RemoveAll(dir); err != nil {
		return "", err
	}
	if err := os.Rename(draft, dir); err != nil {
		return "", err
	}
	return executable(dir, file)
}

func executable(dir, file string) (string, error) {
	path, err := filepath.Abs(filepath.Join(dir, file))
	if err != nil {
		return "", err
	}
	return exec.LookPath(path)
}

// output runs a command to its end. An error quotes what the command complained of.
func output(cmd *exec.Cmd) (string, error) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", strings.Join(cmd.Args, " "), err, strings.TrimSpace(stderr.String()))
	}
	return strings.TrimSpace(string(out)), nil
}
