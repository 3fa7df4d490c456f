package perf

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"syscall"

	"musterdns.io/muster/perf/report"
)

// NamespaceCommand is the one argument with which Run starts this same program in a network namespace. The program must then call [RunInNamespace].
const NamespaceCommand = "in-namespace"

// inNamespace has a copy of this program run a scenario, as root of a new user and network namespace.
func (b *bench) inNamespace(ctx context.Context, scenario string) (result report.Result, _ error) {
	opts := b.Options
	opts.Scenarios, opts.Sizes, opts.Progress = []string{scenario}, []report.Size{b.size}, nil
	request, requestErr := json.Marshal(opts)
	self, selfErr := os.Executable()
	if err := errors.Join(requestErr, selfErr); err != nil {
		return result, err
	}
	cmd := exec.CommandContext(ctx, "unshare", "--map-root-user", "--net", self, NamespaceCommand)
	cmd.Stdin = bytes.NewReader(request)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) } // It has servers to end, and files to remove.
	err := b.onEveryCore(func() error {
		out, err := output(cmd)
		if err != nil {
			return err
		}
		return json.Unmarshal(out, &result)
	})
	return result, err
}

// RunInNamespace reads the Options of one scenario at one size, and writes its result. It refuses a network that is in use.
func RunInNamespace(ctx context.Context, in io.Reader, out io.Writer) error {
	links, err := net.Interfaces()
	if err != nil {
		return err
	}
	if slices.ContainsFunc(links, func(link net.Interface) bool { return link.Flags&net.FlagUp != 0 }) {
		return fmt.Errorf("%s is only for a new network namespace", NamespaceCommand)
	}
	b := new(bench)
	defer b.close()
	if err := json.NewDecoder(in).Decode(&b.Options); err != nil {
		return err
	}
	ip, err := b.findProgram("ip")
	if err != nil {
		return errors.New("ip is not on PATH: install iproute2")
	}
	if _, err := output(exec.CommandContext(ctx, ip, "link", "set", "lo", "up")); err != nil {
		return err
	}
	if err := b.open(); err != nil {
		return err
	}
	s := scenarios[slices.IndexFunc(scenarios, func(s scenario) bool { return b.chosen(s.name) })]
	s.source = stubAPI
	result, err := b.run(ctx, s, b.Sizes[0])
	if err != nil {
		return err
	}
	return json.NewEncoder(out).Encode(result)
}
