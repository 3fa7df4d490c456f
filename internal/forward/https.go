package forward

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"musterdns.io/muster/internal/wire"
)

const (
	httpsPath = "/dns-query"
	mediaType = "application/dns-message"
	// maxHeaderBytes bounds the header of a response.
	maxHeaderBytes = 16 << 10
)

// httpsClient asks one upstream over HTTPS (RFC 8484). Each request has a goroutine, so their number
// is bounded as that of sockets is, and the rest wait their turn. The Forwarder's mu guards it.
type httpsClient struct {
	*upstream
	transport *http.Transport
	// host is the Host header. The URL has the address, so that nothing is looked up.
	host string

	queue           []*httpsRequest
	requests, conns int
}

func newHTTPSClient(u *upstream) *httpsClient {
	set := u.set
	c := &httpsClient{upstream: u, host: strings.TrimSuffix(net.JoinHostPort(u.serverName, strconv.Itoa(int(u.addr.Port()))), ":443")}
	// Only a server without HTTP/2 gets more than a few.
	conns := max(set.f.streams.limit/set.f.tlsWeight/2, 1)
	c.transport = &http.Transport{
		Proxy:               http.ProxyFromEnvironment, // as in CoreDNS
		DialContext:         c.dial,
		TLSClientConfig:     u.tlsConfig(),
		TLSHandshakeTimeout: max(connectTimeout, set.spec.Timeout),
		ForceAttemptHTTP2:   true,
		// A connection that a firewall has forgotten shows itself only by silence.
		HTTP2:                  &http.HTTP2Config{SendPingTimeout: set.spec.Timeout, PingTimeout: set.spec.Timeout},
		MaxConnsPerHost:        conns,
		MaxIdleConnsPerHost:    conns,
		IdleConnTimeout:        max(set.spec.IdleTimeout, time.Millisecond), // zero would keep them for ever
		MaxResponseHeaderBytes: maxHeaderBytes,
		DisableCompression:     true,
	}
	if set.spec.MaxIdleConns > 0 {
		c.transport.MaxIdleConnsPerHost = set.spec.MaxIdleConns
	}
	return c
}

// dial counts a connection against the bound on all of them, for as long as it is open.
func (c *httpsClient) dial(_ context.Context, network, addr string) (net.Conn, error) {
	set, f, room := c.set, c.set.f, false
	f.locked(func() {
		if room = f.streams.take(&set.sockets.streams, f.tlsWeight, set.sockets.ofNamespace, c.conns == 0); room {
			c.conns++
		}
	})
	if !room {
		return nil, errNoSocket
	}
	release := sync.OnceFunc(func() {
		f.locked(func() {
			c.conns--
			f.streams.release(&set.sockets.streams, f.tlsWeight)
		})
	})
	f.metrics.connMisses.WithLabelValues(proxyName, c.series, "https").Inc()
	conn, err := set.dialer().DialContext(f.ctx, network, addr)
	if err != nil {
		release()
		return nil, orNoSocket(err)
	}
	return &countedConn{conn, release, context.AfterFunc(f.ctx, func() { conn.Close() })}, nil
}

// countedConn is a connection that holds a part of a bound, and ends with the Forwarder.
type countedConn struct {
	net.Conn
	release  func()
	detached func() bool
}

func (c *countedConn) Close() error {
	c.detached()
	c.release()
	return c.Conn.Close()
}

// httpsRequest is the transport of one query.
type httpsRequest struct {
	attempt *attempt
	cancel  context.CancelFunc // nil while it waits
}

func (r *httpsRequest) wanted() bool { return r.attempt.transport == transport(r) }

func (r *httpsRequest) drop(*attempt) {
	if r.cancel != nil {
		r.cancel()
	}
}

func (c *httpsClient) send(a *attempt) {
	r := &httpsRequest{attempt: a}
	a.transport, a.id = r, 0 // RFC 8484 section 4.1
	c.queue = append(c.queue, r)
	c.startWaiting()
}

// startWaiting starts as many requests as there is room for.
func (c *httpsClient) startWaiting() {
	set, f := c.set, c.set.f
	for len(c.queue) > 0 {
		r := c.queue[0]
		room := r.wanted() && f.requests.take(&set.sockets.requests, 1, set.sockets.ofNamespace, c.requests == 0)
		if r.wanted() && !room && c.requests > 0 {
			return
		}
		c.queue[0], c.queue = nil, c.queue[1:]
		switch {
		case room:
			ctx, cancel := context.WithCancel(f.ctx)
			r.cancel, c.requests = cancel, c.requests+1
			q := r.attempt.query
			f.spawn(func() { c.run(ctx, r, &q) })
		case r.wanted():
			r.attempt.failed(errNoSocket)
		}
	}
}

// run is a request's whole life.
func (c *httpsClient) run(ctx context.Context, r *httpsRequest, q *query) {
	f, a := c.set.f, r.attempt
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) {
		if got.Reused {
			f.metrics.connHits.WithLabelValues(proxyName, c.series, "https").Inc()
		}
		f.locked(func() {
			if r.wanted() {
				a.tapQuery(got.Conn)
			}
		})
	}})
	msg, reply, err := c.exchange(ctx, q)
	if c.ctx.Err() != nil {
		c.transport.CloseIdleConnections()
	}
	f.locked(func() {
		c.requests--
		f.requests.release(&c.set.sockets.requests, 1)
		switch {
		case !r.wanted():
		case hungUp(err):
			a.resend(err, c.lastReply.After(a.began))
		case err != nil:
			a.failed(err)
		default:
			a.tapReply(msg)
			a.receive(reply)
		}
		c.startWaiting()
	})
}

// hungUp reports whether the upstream closed a request's connection. net/http repeats only some of those requests.
func hungUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET)
}

// exchange follows no redirect: only the configuration says who is asked. As in CoreDNS, a reply counts whatever its status.
func (c *httpsClient) exchange(ctx context.Context, q *query) (msg []byte, r *reply, err error) {
	defer c.set.f.recoverPanic(&err)
	request, err := c.newRequest(ctx, q.append(nil, 0))
	if err != nil {
		return nil, nil, err
	}
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return nil, nil, err
	}
	defer response.Body.Close()
	if msg, err = io.ReadAll(io.LimitReader(response.Body, wire.MaxMessage+1)); err != nil {
		return nil, nil, err
	}
	err = errMismatch
	if len(msg) >= wire.HeaderLen && len(msg) <= wire.MaxMessage {
		r, err = c.set.f.parseReply(q.question, msg)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("HTTP status %d: %w", response.StatusCode, err)
	}
	return msg, r, nil
}

func (c *httpsClient) newRequest(ctx context.Context, msg []byte) (*http.Request, error) {
	url := "https://" + netip.AddrPortFrom(c.addr.Addr().WithZone(""), c.addr.Port()).String() + httpsPath
	method, body := http.MethodPost, io.Reader(bytes.NewReader(msg))
	if c.set.spec.HTTPSGet {
		method, url, body = http.MethodGet, url+"?dns="+base64.RawURLEncoding.EncodeToString(msg), nil
	}
	request, err := http.NewRequestWithContext(ctx, method, url, body)
	if err != nil {
		return nil, err
	}
	// An empty Idempotency-Key is not sent. It has a POST repeated if the server has closed an idle connection.
	request.Host, request.Header = c.host, http.Header{"Accept": {mediaType}, "Content-Type": {mediaType}, "Idempotency-Key": nil}
	return request, nil
}
