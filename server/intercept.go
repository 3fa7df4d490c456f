package server

import (
	"cmp"
	"errors"
	"net"
	"time"

	"musterdns.io/muster/internal/wire"
)

// In an upgrade two agents share a node's addresses by SO_REUSEPORT. The kernel gives a socket
// its share from the moment that it is bound, and drops its queue when it is closed. So an
// agent binds late, and steps out of the group before it closes.

// handshakeTime is what a connection that has just begun gets to reach the accept queue. Its client is on this node.
const handshakeTime = 200 * time.Millisecond

// Intercept binds the intercepted addresses that are not bound yet.
func (s *Server) Intercept() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for listen, waiting := range s.listeners {
		if waiting.tcp != nil {
			continue
		}
		l, t := &listener{server: s, label: waiting.label}, waiting.table.Load()
		if err := l.open(listen, t.sockets, shareForeignAddress); err != nil {
			return listenError(listen.String(), err)
		}
		s.preferNewest(l.tcp)
		l.serve(t)
		s.listeners[listen] = l
	}
	return nil
}

// unbound reports whether an address still waits for [Server.Intercept].
func (s *Server) unbound() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.listeners {
		if l.tcp == nil {
			return true
		}
	}
	return false
}

func (s *Server) intercepted() (bound []*listener) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for listen, l := range s.listeners {
		if listen.Intercepted && l.tcp != nil {
			bound = append(bound, l)
		}
	}
	return bound
}

// RetireUDP takes no more datagrams on the intercepted addresses. Those that have come are still answered.
func (s *Server) RetireUDP() (err error) {
	for _, l := range s.intercepted() {
		for _, socket := range l.udp {
			err = errors.Join(err, leaveGroup(socket, l.addr.Addr()))
		}
	}
	return err
}

// RetireTCP takes no more connections on the intercepted addresses. Those that have begun are still served.
func (s *Server) RetireTCP() (err error) {
	listeners := s.intercepted()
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

// ClusterDomain returns the first cluster domain in force, with its final dot, or "." if there is none.
func (s *Server) ClusterDomain() string { return cmp.Or(s.Domain(), wire.Root).String() }

func (s *Server) preferNewest(listener *net.TCPListener) {
	if err := steerToSecond(listener); err != nil {
		s.log.Warn("in an upgrade, connections will be spread over both agents", "addr", listener.Addr(), "error", err)
	}
}
