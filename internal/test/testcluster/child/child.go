// Package child runs a server as a child process that logs to a file, cannot outlive its parent on
// Linux, and explains a failure with the end of its log. A Process may be used from any goroutine.
package child

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"
)

const (
	// These are generous because tests share the machine with compilers and with each other.
	readyTimeout = 5 * time.Minute
	checkTimeout = 10 * time.Second
	exitTimeout  = 30 * time.Second

	tailBytes = 8 << 10
	tailLines = 20
)

// Process is a started program. Kill, Terminate and Running accept nil, as a process that is gone.
type Process struct {
	name    string
	logPath string
	cmd     *exec.Cmd
	exited  chan struct{}
}

// Start runs cmd with its output in the file logPath, which it empties first. Errors call it name.
func Start(name string, cmd *exec.Cmd, logPath string) (*Process, error) {
	log, err := os.Create(logPath)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = dieWithParent()
	p := &Process{name: name, logPath: logPath, cmd: cmd, exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		// The parent-death signal follows the thread that forked, so that thread must outlast the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // Err reports the exit status.
			close(p.exited)
		}
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("starting %s: %w", name, err)
	}
	return p, nil
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Running reports whether the process has yet to exit.
func (p *Process) Running() bool {
	if p == nil {
		return false
	}
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Err returns nil while the process runs, and then its exit status with the end of its log.
func (p *Process) Err() error {
	if p.Running() {
		return nil
	}
	return p.explain(fmt.Errorf("exited (%s)", p.cmd.ProcessState))
}

// Await calls ready at each interval until it passes. If the process exits or time runs out first,
// Await leaves the process dead and returns the cause with the end of its log.
func (p *Process) Await(ctx context.Context, interval time.Duration, ready func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	for {
		checkCtx, cancelCheck := context.WithTimeout(ctx, checkTimeout)
		err := ready(checkCtx)
		cancelCheck()
		if err == nil {
			return p.Err()
		}
		select {
		case <-p.exited:
			return p.Err()
		case <-ctx.Done():
			p.Kill()
			return p.explain(fmt.Errorf("was not ready: %w (last check: %w)", ctx.Err(), err))
		case <-time.After(interval):
		}
	}
}

// Kill ends the process at once, and waits until it is gone.
func (p *Process) Kill() {
	if p.Running() {
		_ = p.cmd.Process.Kill() // It fails only if the process has just exited.
		<-p.exited
	}
}

// Terminate asks the process to exit, and kills it if it does not.
func (p *Process) Terminate() {
	if p.Running() {
		_ = p.cmd.Process.Signal(syscall.SIGTERM) // Kill follows in any case.
		select {
		case <-p.exited:
		case <-time.After(exitTimeout):
			p.Kill()
		}
	}
}

func (p *Process) explain(cause error) error {
	tail, err := readTail(p.logPath)
	if err != nil {
		return errors.Join(fmt.Errorf("%s %w", p.name, cause), err)
	}
	return fmt.Errorf("%s %w; its log ends:\n%s", p.name, cause, tail)
}

func readTail(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	_, _ = f.Seek(-tailBytes, io.SeekEnd) // This fails for a short log, which is then read whole.
	data, err := io.ReadAll(f)
	lines := strings.Split(strings.TrimSpace(string(data)), "\n")
	return strings.Join(lines[max(0, len(lines)-tailLines):], "\n"), err
}
