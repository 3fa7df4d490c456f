package forward

import (
	"syscall"
	"unsafe"
)

// A call through Go's scheduler wakes its monitor thread if the process has been idle, which costs
// more than the call itself. These sockets cannot block, and so do not need the scheduler.

func readDatagram(fd int, buf []byte) (int, error) { return rawCall(syscall.SYS_READ, fd, buf) }

func writeDatagram(fd int, msg []byte) (int, error) { return rawCall(syscall.SYS_WRITE, fd, msg) }

func rawCall(trap uintptr, fd int, data []byte) (int, error) {
	n, _, errno := syscall.RawSyscall(trap, uintptr(fd), uintptr(unsafe.Pointer(&data[0])), uintptr(len(data)))
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}
