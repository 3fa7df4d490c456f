package soak

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// proxy passes TCP connections to its backends in turn.
type proxy struct {
	addr string
	// dials counts the connections. Each is counted before any of its bytes pass.
	dials atomic.Int64
	// refusing makes it close new connections at once.
	refusing atomic.Bool

	mu   sync.Mutex
	open map[*atomic.Bool]net.Conn // whether each client's connection is silent
}

func startProxy(t *testing.T, host string, backends ...string) *proxy {
	listener, err := net.Listen("tcp", host+":0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	p := &proxy{addr: listener.Addr().String(), open: map[*atomic.Bool]net.Conn{}}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.pass(client, backends[int(p.dials.Add(1))%len(backends)])
		}
	}()
	return p
}

func (p *proxy) pass(client net.Conn, backend string) {
	defer client.Close()
	if p.refusing.Load() {
		return
	}
	server, err := net.Dial("tcp", backend)
	if err != nil {
		return
	}
	defer server.Close()
	silent := new(atomic.Bool)
	p.mu.Lock()
	p.open[silent] = client
	p.mu.Unlock()
	go func() {
		if relay(client, server, silent); !silent.Load() {
			client.Close()
		}
	}()
	relay(server, client, silent)
	p.mu.Lock()
	delete(p.open, silent)
	p.mu.Unlock()
}

// relay returns when its source has ended.
func relay(to, from net.Conn, silent *atomic.Bool) {
	buf := make([]byte, 16<<10)
	for {
		n, err := from.Read(buf)
		if !silent.Load() {
			_, _ = to.Write(buf[:n]) // the other direction's read fails too
		}
		if err != nil {
			return
		}
	}
}

// silence makes the open connections pass nothing ever again, not even the server's close. It returns how many there are.
func (p *proxy) silence() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	for silent := range p.open {
		silent.Store(true)
	}
	return len(p.open)
}

// hangUp closes the open connections.
func (p *proxy) hangUp() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, client := range p.open {
		client.Close()
	}
}

// hasSilent reports whether a client still holds a connection that was silenced.
func (p *proxy) hasSilent() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for silent := range p.open {
		if silent.Load() {
			return true
		}
	}
	return false
}
