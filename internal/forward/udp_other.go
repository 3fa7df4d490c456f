//go:build !linux

package forward

import "syscall"

var readDatagram, writeDatagram = syscall.Read, syscall.Write
