package transport

import (
	"encoding/binary"
	"os"
	"runtime"
	runtimemetrics "runtime/metrics"
	"syscall"

	"golang.org/x/sys/unix"
)

// yielder lets a saturated worker share its core.
//
// runtime.Gosched runs only goroutines that are ready. One whose data has come, such
// as a watch's, is made ready by the netpoller, which the scheduler asks when nothing
// can run and otherwise only every 10 ms. So the worker also waits there, for an
// event that it has just sent itself.
type yielder struct {
	file *os.File // an eventfd; nil if there is none to be had
	conn syscall.RawConn
	wait func(fd uintptr) bool
	// ready counts the goroutines that wait for a core.
	ready [1]runtimemetrics.Sample
}

func newYielder() *yielder {
	fd, err := unix.Eventfd(0, unix.EFD_NONBLOCK|unix.EFD_CLOEXEC)
	if err != nil {
		return new(yielder)
	}
	y, sent := &yielder{file: os.NewFile(uintptr(fd), "eventfd")}, false
	y.ready[0].Name = "/sched/goroutines/runnable:goroutines"
	y.conn, _ = y.file.SyscallConn() // it fails only for a nil file
	// The poller is edge-triggered, so each write is an event and the counter need not be read.
	var one [8]byte
	binary.NativeEndian.PutUint64(one[:], 1)
	y.wait = func(fd uintptr) (done bool) {
		if !sent {
			_, err := unix.Write(int(fd), one[:])
			sent = err == nil
			return !sent
		}
		sent = false
		return true
	}
	return y
}

func (y *yielder) yield() {
	runtime.Gosched()
	// While others are busy, the worker would wait behind all of them.
	if y.file != nil && !y.othersReady() {
		_ = y.conn.Read(y.wait) // at worst it did not wait
		runtime.Gosched()       // those that were woken with the worker go first
	}
}

func (y *yielder) othersReady() bool {
	runtimemetrics.Read(y.ready[:])
	return y.ready[0].Value.Uint64() > 0
}

func (y *yielder) close() {
	if y.file != nil {
		_ = y.file.Close()
	}
}
