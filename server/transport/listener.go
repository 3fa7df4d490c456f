package transport

import (
	"context"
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
	transport *Transport
	// address is as configured, and addr has the port that was bound.
	address config.Listen
	addr    netip.AddrPort
	service atomic.Pointer[Service]
	// closed tells the connections to end once they have answered what they have read.
	closed atomic.Bool
	// An intercepted address has no sockets until [Transport.Intercept].
	tcp *net.TCPListener
	udp []*udpSocket
}

// Apply serves these services in place of those before, and keeps the sockets of the addresses that stay. Once the
// new addresses are bound it calls confirm. After an error, also one from confirm, nothing has changed.
func (t *Transport) Apply(services []Service, confirm func() error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	next, err := t.bind(services)
	if err == nil {
		err = confirm()
	}
	if err != nil {
		closeOthers(next, t.listeners)
		return err
	}
	for i, l := range next {
		if l.service.Swap(&services[i]) == nil && l.tcp != nil {
			l.serve()
		}
	}
	closeOthers(t.listeners, next)
	t.listeners = next
	return nil
}

// closeOthers closes the listeners that are not kept.
func closeOthers(listeners, kept []*listener) {
	for _, l := range listeners {
		if !slices.Contains(kept, l) {
			l.close()
		}
	}
}

// bind returns a listener for each service, or beside an error those so far.
func (t *Transport) bind(services []Service) (next []*listener, _ error) {
	for _, service := range services {
		address := service.Address
		if at := slices.IndexFunc(t.listeners, func(l *listener) bool { return l.address == address }); at >= 0 {
			next = append(next, t.listeners[at])
			continue
		}
		l := &listener{transport: t, address: address, addr: netip.AddrPortFrom(address.Addr, address.Port)}
		portIsOurs := slices.ContainsFunc(slices.Concat(t.listeners, next), func(own *listener) bool {
			return address.Port != 0 && own.address.Port == address.Port && (!own.address.Addr.IsValid() || !address.Addr.IsValid())
		})
		var err error
		if !address.Intercepted && !portIsOurs {
			address.Port, err = freePort(address)
		}
		if !address.Intercepted && err == nil {
			err = l.open(address, service.Sockets, sharePort)
		}
		if err != nil {
			return next, listenError(service.Address.String(), err)
		}
		next = append(next, l)
	}
	return next, nil
}

// open makes all of the listener's sockets, or none.
func (l *listener) open(address config.Listen, count int, options socketOptions) error {
	shared := sharing(options)
	tcp, err := shared.Listen(context.Background(), "tcp", address.String())
	if err != nil {
		return err
	}
	if count == 0 {
		count = min(runtime.GOMAXPROCS(0), maxDefaultSockets)
	}
	count = min(count, maxSockets)
	var sockets []*udpSocket
	for range count {
		var socket *udpSocket
		conn, err := shared.ListenPacket(context.Background(), "udp", address.String())
		if err == nil {
			socket, err = newUDPSocket(conn.(*net.UDPConn), !address.Addr.IsValid(), receiveBuffer(count))
		}
		if err != nil {
			closeSockets(tcp, sockets)
			return err
		}
		sockets = append(sockets, socket)
	}
	l.tcp, l.udp, l.addr = tcp.(*net.TCPListener), sockets, tcp.Addr().(*net.TCPAddr).AddrPort()
	return nil
}

func closeSockets(tcp net.Listener, udp []*udpSocket) {
	tcp.Close()
	for _, socket := range udp {
		socket.close()
	}
}

// serve starts the loops.
func (l *listener) serve() {
	for i, socket := range l.udp {
		l.transport.running.Go(func() { l.serveUDP(socket, i) })
	}
	l.transport.running.Go(l.accept)
}

func (l *listener) close() {
	l.closed.Store(true)
	if l.tcp != nil {
		closeSockets(l.tcp, l.udp)
	}
	l.transport.conns.interrupt(l)
}
