package transport

import (
	"errors"
	"log/slog"
	"net"
	"slices"
	"time"
)

// In an upgrade two agents share a node's addresses by SO_REUSEPORT. The kernel gives a socket
// its share from the moment that it is bound, and drops its queue when it is closed. So an
// agent binds late, and steps out of the group before it closes.

// handshakeTime is what a connection that has just begun gets to reach the accept queue. Its client is on this node.
const handshakeTime = 200 * time.Millisecond

// Intercept binds the intercepted addresses that are not bound yet.
func (t *Transport) Intercept() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, l := range t.listeners {
		if l.tcp != nil {
			continue
		}
		if err := l.open(l.address, l.service.Load().Sockets, shareForeignAddress); err != nil {
			return listenError(l.address.String(), err)
		}
		preferNewest(l.tcp, t.log)
		l.serve()
	}
	return nil
}

// Unbound reports whether an address still waits for [Transport.Intercept].
func (t *Transport) Unbound() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.ContainsFunc(t.listeners, func(l *listener) bool { return l.tcp == nil })
}

func (t *Transport) intercepted() []*listener {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(t.listeners), func(l *listener) bool { return !l.address.Intercepted || l.tcp == nil })
}

// RetireUDP takes no more datagrams on the intercepted addresses. Those that have come are still answered.
func (t *Transport) RetireUDP() (err error) {
	for _, l := range t.intercepted() {
		for _, socket := range l.udp {
			err = errors.Join(err, leaveGroup(socket, l.addr.Addr()))
		}
	}
	return err
}

// RetireTCP takes no more connections on the intercepted addresses. Those that have begun are still served.
func (t *Transport) RetireTCP() (err error) {
	listeners := t.intercepted()
	for _, l := range listeners {
		err = errors.Join(err, ignoreSYNs(l.tcp))
	}
	for _, l := range listeners {
		for tries := 0; tries == 0 || tries < 10 && unaccepted(l.tcp) > 0; tries++ {
			time.Sleep(handshakeTime)
		}
		l.tcp.Close()
	}
	return err
}

func preferNewest(listener *net.TCPListener, log *slog.Logger) {
	if err := steerToSecond(listener); err != nil {
		log.Warn("in an upgrade, connections will be spread over both agents", "addr", listener.Addr(), "error", err)
	}
}
