package load

import (
	"context"
	"fmt"
	"net/netip"

	"golang.org/x/sys/unix"
)

// Echo sends every datagram back until the context ends. It does nothing else, so its cost is the
// least that a server on an ordinary socket can have.
func Echo(ctx context.Context, address netip.AddrPort) error {
	if err := requireLoopback(address); err != nil {
		return err
	}
	fd, err := openSocket(unix.Bind, sockaddr(address))
	if err != nil {
		return fmt.Errorf("listening on %v: %w", address, err)
	}
	defer unix.Close(fd)
	// The timeout lets an idle loop see its context.
	if err := unix.SetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_RCVTIMEO, &unix.Timeval{Usec: 100_000}); err != nil {
		return err
	}
	b := newBatch(true)
	for ctx.Err() == nil {
		n, err := b.receive(fd, unix.MSG_WAITFORONE)
		if err != nil {
			return err
		}
		for i := range n {
			b.setLength(i, len(b.received(i)))
		}
		if err := b.send(fd, n); err != nil {
			return err
		}
		for i := range n {
			b.setLength(i, ednsSize)
		}
	}
	return nil
}

func sockaddr(address netip.AddrPort) *unix.SockaddrInet4 {
	return &unix.SockaddrInet4{Addr: address.Addr().As4(), Port: int(address.Port())}
}
