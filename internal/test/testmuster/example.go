package testmuster

import (
	"fmt"
	"net"
	"slices"
	"testing"
)

// Example stands in for the test that an Example function lacks, as far as [Start] needs one.
// A failure panics. The zero value is ready for use, and must be closed.
type Example struct {
	testing.TB
	cleanups []func()
}

// Close ends what was started.
func (e *Example) Close() {
	for _, cleanup := range slices.Backward(e.cleanups) {
		cleanup()
	}
}

// SilentUpstream returns the address of a DNS server that never answers.
func (e *Example) SilentUpstream() string {
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		e.Fatal(err)
	}
	e.Cleanup(func() { conn.Close() })
	return conn.LocalAddr().String()
}

// Cleanup adds to what Close does.
func (e *Example) Cleanup(cleanup func()) { e.cleanups = append(e.cleanups, cleanup) }

// Helper does nothing.
func (*Example) Helper() {}

// Failed is false, since a failure has panicked.
func (*Example) Failed() bool { return false }

// Fatal panics.
func (*Example) Fatal(args ...any) { panic(fmt.Sprint(args...)) }

// Fatalf panics.
func (*Example) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }

// Errorf panics.
func (e *Example) Errorf(format string, args ...any) { e.Fatalf(format, args...) }
