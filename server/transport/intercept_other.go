//go:build !linux

package transport

import (
	"errors"
	"net"
	"net/netip"
	"syscall"
)

func shareForeignAddress(string, string, syscall.RawConn) error { return errors.ErrUnsupported }

func leaveGroup(*udpSocket, netip.Addr) error { return errors.ErrUnsupported }

func steerToSecond(*net.TCPListener) error { return errors.ErrUnsupported }

func ignoreSYNs(*net.TCPListener) error { return errors.ErrUnsupported }

func unaccepted(*net.TCPListener) uint32 { return 0 }
