package node

import (
	"errors"
	"net/netip"
	"syscall"
	"time"

	"github.com/google/nftables"
	"golang.org/x/sys/unix"
)

// Reconcile does for a Service's address what an agent does at its start, or in a repair.
func Reconcile(addr netip.Addr, rewrite bool) error {
	t := target{addr: addr}
	if rewrite {
		return t.writeRules()
	}
	_, err := t.ensure()
	return err
}

// WriteRulesUnheard writes an address's rules through a socket for which the kernel drops most replies, and does not say so.
func WriteRulesUnheard(addr netip.Addr) error {
	defer func(usual time.Duration) { netlinkTimeout = usual }(netlinkTimeout)
	netlinkTimeout = time.Second
	return target{addr: addr}.writeRules(nftables.WithSockOptions(deafen))
}

func deafen[Socket syscall.Conn](s Socket) error {
	conn, err := s.SyscallConn()
	if err != nil {
		return err
	}
	failed := conn.Control(func(fd uintptr) {
		err = errors.Join(unix.SetsockoptInt(int(fd), unix.SOL_NETLINK, unix.NETLINK_NO_ENOBUFS, 1), unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RCVBUF, 1))
	})
	return errors.Join(failed, err)
}

// ForgetDirectFlows is what follows a repair.
func ForgetDirectFlows(addr netip.Addr) error { return target{addr: addr}.forgetDirectFlows() }

// FindConflict returns the state that an agent would have on this node, or nothing if it would intercept.
func FindConflict() (string, error) {
	c, err := findConflict()
	return string(c.state), err
}
