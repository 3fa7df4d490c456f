package server

import (
	"encoding/binary"
	"os"
	"runtime"
	runtimemetrics "runtime/metrics"
	"syscall"

	"golang.org/x/sys/unix"
)

// turns lets a saturated worker share its core.
//
// runtime.Gosched runs only goroutines that are ready. One whose data has come, such
// as a watch's, is made ready by the netpoller, which the scheduler asks when nothing
// can run and otherwise only every 10 ms. So the worker also waits there, for an
// event that it has just sent itself.
type turns struct {
	file *os.File // an eventfd; nil if there is none to be had
	conn syscall.RawConn
	wait func(fd uintptr) bool
	// ready counts the goroutines that wait for a core.
	ready [1]runtimemetrics.Sample
}

func newTurns() *turns {
	fd, err := unix.Eventfd(0, unix.EFD_NONBLOCK|unix.EFD_CLOEXEC)
	if err != nil {
		return new(turns)
	}
	t, sent := &turns{file: os.NewFile(uintptr(fd), "eventfd")}, false
	t.ready[0].Name = "/sched/goroutines/runnable:goroutines"
	t.conn, _ = t.file.SyscallConn() // it fails only for a nil file
	// The poller is edge-triggered, so each write is an event and the counter need not be read.
	var one [8]byte
	binary.NativeEndian.PutUint64(one[:], 1)
	t.wait = func(fd uintptr) (done bool) {
		if !sent {
			_, err := unix.Write(int(fd), one[:])
			sent = err == nil
			return !sent
		}
		sent = false
		return true
	}
	return t
}

func (t *turns) yield() {
	runtime.Gosched()
	// While others are busy, the worker would wait behind all of them.
	if t.file != nil && !t.othersReady() {
		_ = t.conn.Read(t.wait) // at worst it did not wait
		runtime.Gosched()       // those that were woken with the worker go first
	}
}

func (t *turns) othersReady() bool {
	runtimemetrics.Read(t.ready[:])
	return t.ready[0].Value.Uint64() > 0
}

func (t *turns) close() {
	if t.file != nil {
		_ = t.file.Close()
	}
}
