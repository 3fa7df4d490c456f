package server

import (
	"maps"
	"net"
	"net/netip"
	"runtime"
	"slices"
	"sync/atomic"

	"musterdns.io/muster/internal/config"
)

// maxDefaultSockets is where further UDP workers stop being worth their memory: each answers some 200,000 queries a second.
const maxDefaultSockets = 8

// listener is the sockets of one address.
type listener struct {
	server *Server
	label  string
	addr   netip.AddrPort
	table  atomic.Pointer[table]
	// closed tells the streams to end once they have answered what they have read.
	closed atomic.Bool
	// An intercepted address has a listener without sockets, until [Server.Intercept] replaces it.
	tcp *net.TCPListener
	udp []*udpSocket
}

// bindListeners returns a listener for each address, keeping those that exist.
func (s *Server) bindListeners(r *routing) (map[config.Listen]*listener, error) {
	listeners := map[config.Listen]*listener{}
	ours := slices.Collect(maps.Keys(s.listeners))
	overlaps := func(l config.Listen) bool {
		return l.Port != 0 && slices.ContainsFunc(ours, func(own config.Listen) bool {
			return own.Port == l.Port && (!own.Addr.IsValid() || !l.Addr.IsValid())
		})
	}
	for _, listen := range r.order {
		l := s.listeners[listen]
		if l == nil && listen.Intercepted {
			l = &listener{server: s, label: "dns://" + listen.String(), addr: netip.AddrPortFrom(listen.Addr, listen.Port)}
		} else if l == nil {
			var err error
			if l, err = s.bind(listen, r.tables[listen].sockets, !overlaps(listen)); err != nil {
				closeAbsent(listeners, s.listeners)
				return nil, listenError(listen.String(), err)
			}
		}
		listeners[listen], ours = l, append(ours, listen)
	}
	return listeners, nil
}

func (s *Server) bind(listen config.Listen, sockets int, check bool) (*listener, error) {
	l := &listener{server: s, label: "dns://" + listen.String()}
	if check {
		var err error
		if listen.Port, err = freePort(listen); err != nil {
			return nil, err
		}
	}
	return l, l.open(listen, sockets, sharePort)
}

// open makes all of the listener's sockets, or none.
func (l *listener) open(listen config.Listen, sockets int, options socketOptions) error {
	shared := sharing(options)
	tcp, err := shared.Listen(l.server.ctx, "tcp", listen.String())
	if err != nil {
		return err
	}
	l.tcp = tcp.(*net.TCPListener)
	l.addr = l.tcp.Addr().(*net.TCPAddr).AddrPort()

	if sockets == 0 {
		sockets = min(runtime.GOMAXPROCS(0), maxDefaultSockets)
	}
	sockets = min(sockets, maxSockets)
	for range sockets {
		var socket *udpSocket
		conn, err := shared.ListenPacket(l.server.ctx, "udp", listen.String())
		if err == nil {
			socket, err = newUDPSocket(conn.(*net.UDPConn), !listen.Addr.IsValid(), receiveBuffer(sockets))
		}
		if err != nil {
			l.close()
			return err
		}
		l.udp = append(l.udp, socket)
	}
	return nil
}

// serve swaps the table, and starts the loops the first time.
func (l *listener) serve(t *table) {
	if l.table.Swap(t) != nil || l.tcp == nil {
		return
	}
	for i, socket := range l.udp {
		l.server.running.Go(func() { l.serveUDP(socket, i%sharedShard) })
	}
	l.server.running.Go(l.accept)
}

func (l *listener) close() {
	l.closed.Store(true)
	if l.tcp != nil {
		l.tcp.Close()
	}
	for _, socket := range l.udp {
		socket.close()
	}
	l.server.conns.interrupt(l)
}
