package xds_test

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	_ "google.golang.org/grpc/xds"

	_ "musterdns.io/muster/grpcapi/client"
	"musterdns.io/muster/internal/test/testmuster"
)

// startBackend serves gRPC at the host's port 5432, names the host in each reply, and counts the connections that end.
func startBackend(t *testing.T, host string, disconnects *atomic.Int64) {
	listener, err := net.Listen("tcp", net.JoinHostPort(host, "5432"))
	must(t, err)
	server := grpc.NewServer(grpc.UnaryInterceptor(func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		if err := grpc.SetHeader(ctx, metadata.Pairs("backend", host)); err != nil {
			return nil, err
		}
		return next(ctx, req)
	}))
	healthpb.RegisterHealthServer(server, health.NewServer())
	go server.Serve(countingListener{listener, disconnects}) //nolint:errcheck // calls would fail
	t.Cleanup(server.Stop)
}

type countingListener struct {
	net.Listener
	closed *atomic.Int64
}

func (l countingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return countingConn{conn, l.closed}, err
}

type countingConn struct {
	net.Conn
	closed *atomic.Int64
}

func (c countingConn) Close() error {
	c.closed.Add(1)
	return c.Conn.Close()
}

// failed is the outcome of a call that no backend answered. Any other outcome is a backend's host.
const failed = "error"

type call struct {
	at              time.Time
	outcome, detail string
}

// caller is a client that makes one call after another until its test ends.
type caller struct {
	name  string
	mu    sync.Mutex
	calls []call
}

func (c *caller) record(line string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	outcome, detail, _ := strings.Cut(line, " ")
	c.calls = append(c.calls, call{time.Now(), outcome, detail})
}

func (c *caller) since(start time.Time) []call {
	c.mu.Lock()
	defer c.mu.Unlock()
	first, _ := slices.BinarySearchFunc(c.calls, start, func(c call, at time.Time) int { return c.at.Compare(at) })
	return slices.Clone(c.calls[first:])
}

// await waits until calls since start have had each of the outcomes, and returns how long that took.
func (c *caller) await(t *testing.T, start time.Time, outcomes ...string) (took time.Duration) {
	t.Helper()
	testmuster.Eventually(t, func() error {
		calls := c.since(start)
		for _, outcome := range outcomes {
			i := slices.IndexFunc(calls, func(c call) bool { return c.outcome == outcome })
			if i < 0 {
				return fmt.Errorf("%s: none of %d calls gave %s; the last: %v", c.name, len(calls), outcome, calls[max(0, len(calls)-1):])
			}
			took = max(took, calls[i].at.Sub(start))
		}
		return nil
	})
	return took.Round(time.Millisecond)
}

// settle waits for a run of 100 calls that have all of the outcomes, and no other.
func (c *caller) settle(t *testing.T, start time.Time, outcomes ...string) {
	t.Helper()
	const run = 100
	testmuster.Eventually(t, func() error {
		calls := c.since(start)
		var got []string
		for _, c := range calls[max(0, len(calls)-run):] {
			got = append(got, c.outcome)
		}
		slices.Sort(got)
		if got = slices.Compact(got); len(calls) < run || !slices.Equal(got, outcomes) {
			return fmt.Errorf("%s: the last of %d calls gave %s, want %s", c.name, len(calls), got, outcomes)
		}
		return nil
	})
}

func goCaller(t *testing.T, target string, options ...grpc.DialOption) *caller {
	conn, err := grpc.NewClient(target, append(options, grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	must(t, err)
	c, done := &caller{name: "grpc-go " + target}, make(chan struct{})
	go func() {
		defer close(done)
		defer conn.Close()
		for ; t.Context().Err() == nil; time.Sleep(5 * time.Millisecond) {
			var header metadata.MD
			if _, err := healthpb.NewHealthClient(conn).Check(t.Context(), &healthpb.HealthCheckRequest{}, grpc.Header(&header)); err != nil {
				c.record(failed + " " + err.Error())
			} else {
				c.record(header.Get("backend")[0])
			}
		}
	}()
	t.Cleanup(func() { <-done })
	return c
}

func nodeCaller(t *testing.T, target string) *caller {
	cmd := exec.CommandContext(t.Context(), "node", "testdata/node/client.js", target)
	cmd.Stderr = os.Stderr
	_, err := cmd.StdinPipe() // which closes if this process dies
	must(t, err)
	out, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	c, done := &caller{name: "Node " + target}, make(chan struct{})
	go func() {
		defer close(done)
		for lines := bufio.NewScanner(out); lines.Scan(); {
			c.record(lines.Text())
		}
		_ = cmd.Wait() // the test's end kills it
	}()
	t.Cleanup(func() { <-done })
	return c
}
