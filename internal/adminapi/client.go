package adminapi

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"
)

const (
	maxDocument = 16 << 20
	maxEvent    = 64 << 10
)

// ErrNoRoute means that the server is of a release that lacks the route, or is not Muster.
var ErrNoRoute = errors.New("it does not serve this route")

// Dial opens a connection to one admin port.
type Dial func(ctx context.Context) (net.Conn, error)

// IsSocket reports whether a value of --admin is the path of a Unix socket.
func IsSocket(addr string) bool { return strings.HasPrefix(addr, "/") }

// Direct returns the Dial for HOST:PORT, or for the path of a Unix socket.
func Direct(addr string) (Dial, error) {
	network := "unix"
	if !IsSocket(addr) {
		host, port, err := net.SplitHostPort(addr)
		if err != nil {
			return nil, fmt.Errorf("%q is not HOST:PORT, or the path of a socket", addr)
		}
		network, addr = "tcp", net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port)
	}
	return func(ctx context.Context) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, network, addr) }, nil
}

// Client asks one server, through no proxy. It keeps its connection until it is closed.
type Client struct{ transport *http.Transport }

// NewClient connects when it is first used.
func NewClient(dial Dial) *Client {
	return &Client{&http.Transport{
		DialContext:     func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
		IdleConnTimeout: 20 * time.Second, // before the server's
	}}
}

// Close closes the connections that are not in use. The client can be used again.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

func (c *Client) get(ctx context.Context, path string, parameters url.Values) (io.ReadCloser, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://muster"+path+"?"+parameters.Encode(), nil)
	if err != nil {
		return nil, err
	}
	resp, err := c.transport.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode == http.StatusOK {
		return resp.Body, nil
	}
	defer resp.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(resp.Body, 1000)) // the status says enough without it
	switch resp.StatusCode {
	case http.StatusNotFound:
		return nil, fmt.Errorf("%w: %s", ErrNoRoute, path)
	case http.StatusBadRequest:
		return nil, RequestError(strings.TrimSpace(string(text)))
	}
	return nil, fmt.Errorf("%s gives %s: %s", path, resp.Status, strings.TrimSpace(string(text)))
}

// RequestError is a server's reason for not taking a request's parameters.
type RequestError string

func (e RequestError) Error() string { return string(e) }

func fetch[T Status | Top | Explanation | Audit](ctx context.Context, c *Client, path string, parameters url.Values) (*T, error) {
	body, err := c.get(ctx, path, parameters)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	text, err := io.ReadAll(io.LimitReader(body, maxDocument))
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", path, err)
	}
	document := new(T)
	if json.Unmarshal(text, document) != nil {
		return nil, fmt.Errorf("%w: %s gives something else", ErrNoRoute, path)
	}
	return document, nil
}

// Status asks for /status.
func (c *Client) Status(ctx context.Context) (*Status, error) {
	return fetch[Status](ctx, c, StatusPath, nil)
}

// Top asks for /top.
func (c *Client) Top(ctx context.Context, by string) (*Top, error) {
	return fetch[Top](ctx, c, TopPath, url.Values{"by": {by}})
}

// clientsAtOnce are as many addresses of IPv6 as fit in a request.
const clientsAtOnce = 100

// SearchDots asks /top for those of some clients.
func (c *Client) SearchDots(ctx context.Context, clients []netip.Addr) (rows []Row, err error) {
	for some := range slices.Chunk(clients, clientsAtOnce) {
		var texts []string
		for _, client := range some {
			texts = append(texts, client.String())
		}
		top, err := fetch[Top](ctx, c, TopPath, url.Values{"by": {BySearch}, "clients": {strings.Join(texts, ",")}})
		if err != nil {
			return nil, err
		}
		rows = append(rows, top.Rows...)
	}
	return rows, nil
}

// Explain asks for /explain.
func (c *Client) Explain(ctx context.Context, name, qtype, from string) (*Explanation, error) {
	return fetch[Explanation](ctx, c, ExplainPath, url.Values{"name": {name}, "type": {qtype}, "from": {from}})
}

// Queries reads /queries, and returns when the stream or ctx ends. The filter's terms are those of --query-log-filter.
func (c *Client) Queries(ctx context.Context, filter []string, since time.Duration, follow bool, each func(Event)) error {
	body, err := c.get(ctx, QueriesPath, url.Values{"filter": {strings.Join(filter, ",")}, "since": {since.String()}, "follow": {fmt.Sprint(follow)}})
	if err != nil {
		return err
	}
	defer body.Close()
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, maxEvent)
	for lines.Scan() {
		var event Event
		if err := json.Unmarshal(lines.Bytes(), &event); err != nil {
			return fmt.Errorf("reading %s: %w", QueriesPath, cmp.Or(lines.Err(), err))
		}
		each(event)
	}
	return lines.Err()
}
