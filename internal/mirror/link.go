package mirror

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"time"
)

// link is a connection on which every read and write has a deadline.
type link struct {
	conn    *tls.Conn
	silence time.Duration
	records recordReader
}

func newLink(conn *tls.Conn, silence time.Duration, buffer int, limit uint64) *link {
	l := &link{conn: conn, silence: silence}
	l.records = recordReader{in: bufio.NewReaderSize(l, buffer), limit: limit}
	return l
}

func (l *link) Read(b []byte) (int, error) {
	_ = l.conn.SetReadDeadline(time.Now().Add(l.silence)) // it fails only if the read will
	n, err := l.conn.Read(b)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = fmt.Errorf("the peer has been silent for %s", l.silence)
	}
	return n, err
}

// close does not say goodbye in TLS, which could wait for a peer that does not read.
func (l *link) close() { l.conn.NetConn().Close() }

var errNotReading = errors.New("the peer does not read")

func (l *link) send(b []byte) error {
	_ = l.conn.SetWriteDeadline(time.Now().Add(l.silence)) // it fails only if the write will
	_, err := l.conn.Write(b)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return errNotReading
	}
	return err
}

// socketBuffer bounds what the kernel holds for an agent that does not read, which counts against the replica's memory.
const socketBuffer = 64 << 10

func limitBuffer(conn net.Conn) {
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetWriteBuffer(socketBuffer) // the default works too
	}
}

// maxHandshake bounds a handshake and a hello together. crypto/tls would keep 256 KiB of anyone's certificates.
const maxHandshake = 32 << 10

var errLongHandshake = errors.New("it has sent more than 32 KiB before its hello")

// limitedConn is a connection from which only so much more may be read.
type limitedConn struct {
	net.Conn
	left int
}

func (r *limitedConn) Read(b []byte) (int, error) {
	if r.left == 0 {
		return 0, errLongHandshake
	}
	n, err := r.Conn.Read(b[:min(len(b), r.left)])
	r.left -= n
	return n, err
}
