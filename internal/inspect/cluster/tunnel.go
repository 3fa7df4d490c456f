package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream"
)

// tunnel is a connection whose other end is a stream through the API server. It opens in the
// background, so a read or a write gives the reason why it could not, or why it has ended.
type tunnel struct {
	net.Conn
	ended  context.Context
	cancel context.CancelCauseFunc
}

func openTunnel(run func(ctx context.Context, local net.Conn) error) net.Conn {
	near, far := net.Pipe()
	t := &tunnel{Conn: near}
	t.ended, t.cancel = context.WithCancelCause(context.Background())
	go func() {
		t.cancel(cmp.Or(run(t.ended, far), io.EOF))
		far.Close()
	}()
	return t
}

func (t *tunnel) Read(p []byte) (int, error) {
	n, err := t.Conn.Read(p)
	return n, t.reason(err)
}

func (t *tunnel) Write(p []byte) (int, error) {
	n, err := t.Conn.Write(p)
	return n, t.reason(err)
}

func (t *tunnel) reason(err error) error {
	if err == nil {
		return nil
	}
	return cmp.Or(context.Cause(t.ended), err)
}

func (t *tunnel) Close() error {
	t.cancel(net.ErrClosed)
	return t.Conn.Close()
}

// needsSPDY is kubectl's own test, for an API server or a proxy that takes no WebSockets.
func needsSPDY(err error) bool {
	return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
}

// explainUpgrade goes by the text, since a refused upgrade keeps nothing else of the API server's status.
func explainUpgrade(err error, resource, namespace string) error {
	if err != nil && strings.Contains(err.Error(), "is forbidden: User") {
		return &PermissionError{"create", resource, namespace}
	}
	return err
}

// Forward connects to a TCP port on a pod's loopback, as kubectl port-forward does.
func (c *Cluster) Forward(s Server, port uint16) net.Conn {
	return c.forward(s, port, fmt.Errorf("nothing in %s listens on port %d of its loopback", s.Name, port))
}

func (c *Cluster) forward(s Server, port uint16, refused error) net.Conn {
	return openTunnel(func(ctx context.Context, local net.Conn) error {
		url := c.core.Post().Namespace(s.Namespace).Resource("pods").Name(s.Name).SubResource("portforward").URL()
		transport, upgrader, spdyErr := spdy.RoundTripperFor(c.Config)
		webSocket, err := portforward.NewSPDYOverWebsocketDialerForStreaming(url, c.Config)
		if err := errors.Join(err, spdyErr); err != nil {
			return err
		}
		plain := spdy.NewDialerForStreaming(upgrader, &http.Client{Transport: transport}, http.MethodPost, url)
		conn, _, err := portforward.NewFallbackDialerForStreaming(webSocket, plain, needsSPDY).Dial(portforward.PortForwardProtocolV1Name)
		if err != nil {
			return explainUpgrade(err, "pods/portforward", s.Namespace)
		}
		defer conn.Close()
		defer context.AfterFunc(ctx, func() { conn.Close() })()
		err = copyPort(conn, port, local)
		if err != nil && strings.Contains(strings.ToLower(err.Error()), "connection refused") {
			return refused
		}
		return err
	})
}

func copyPort(conn httpstream.Connection, port uint16, local net.Conn) error {
	open := func(kind string) (httpstream.Stream, error) {
		headers := http.Header{}
		headers.Set(corev1.StreamType, kind)
		headers.Set(corev1.PortHeader, strconv.Itoa(int(port)))
		headers.Set(corev1.PortForwardRequestIDHeader, "0")
		return conn.CreateStream(headers)
	}
	failure, err := open(corev1.StreamTypeError)
	if err != nil {
		return err
	}
	failure.Close() // for writing
	message := make(chan []byte, 1)
	go func() {
		text, _ := io.ReadAll(io.LimitReader(failure, maxMessage)) // the data's stream fails too
		message <- text
	}()
	data, err := open(corev1.StreamTypeData)
	if err != nil {
		return err
	}
	go io.Copy(data, local) //nolint:errcheck // the other direction fails too
	_, err = io.Copy(local, data)
	_ = data.Reset() // or unsent data could hold up the message
	if text := <-message; len(text) > 0 {
		return errors.New(string(text))
	}
	return err
}

// maxMessage bounds an error's text from a node.
const maxMessage = 2000

// relay connects to a Unix socket in a pod, through muster relay.
func (c *Cluster) relay(s Server, socket string) net.Conn {
	return openTunnel(func(ctx context.Context, local net.Conn) error {
		options := &corev1.PodExecOptions{Container: s.Container.Name, Command: []string{"/muster", "relay", socket}, Stdin: true, Stdout: true, Stderr: true}
		url := c.core.Post().Namespace(s.Namespace).Resource("pods").Name(s.Name).SubResource("exec").VersionedParams(options, c.parameters).URL()
		webSocket, err := remotecommand.NewWebSocketExecutor(c.Config, http.MethodGet, url.String())
		plain, spdyErr := remotecommand.NewSPDYExecutor(c.Config, http.MethodPost, url)
		if err := errors.Join(err, spdyErr); err != nil {
			return err
		}
		executor, err := remotecommand.NewFallbackExecutor(webSocket, plain, needsSPDY)
		if err != nil {
			return err
		}
		stderr := make(firstWrite, 1)
		err = executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdin: local, Stdout: local, Stderr: stderr})
		select {
		case said := <-stderr:
			if strings.Contains(said, `"relay" is not`) {
				return fmt.Errorf("%w: its image, %s, is an older release", ErrNoAdmin, s.Container.Image)
			}
			return errors.New(said)
		default:
			return explainUpgrade(err, "pods/exec", s.Namespace)
		}
	})
}

// firstWrite keeps the one line that muster prints as it fails.
type firstWrite chan string

func (w firstWrite) Write(p []byte) (int, error) {
	select {
	case w <- strings.TrimSpace(string(p[:min(len(p), maxMessage)])):
	default:
	}
	return len(p), nil
}
