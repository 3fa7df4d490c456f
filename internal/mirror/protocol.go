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

// versions is a range of the stream's versions. A release that adds one keeps
// speaking the one before, so centre and nodes can be upgraded in either order.
type versions struct{ oldest, newest uint64 }

var spoken = versions{1, 1}

func (v versions) agree(other versions) (uint64, error) {
	if best := min(v.newest, other.newest); best >= max(v.oldest, other.oldest) {
		return best, nil
	}
	return 0, fmt.Errorf("the centre speaks versions %d to %d of the stream, and the node %d to %d: keep them within one release",
		v.oldest, v.newest, other.oldest, other.newest)
}

// protocolName is agreed by ALPN.
const protocolName = "muster-mirror"

// timing holds the periods and bounds of a stream, which tests change.
type timing struct {
	// Each side sends a heartbeat every beat, and gives up on a peer that is silent, or does not read, for the time of silence.
	beat, silence time.Duration
	// retry is the first pause between a node's attempts, and longestRetry the last.
	retry, longestRetry time.Duration
	// logBytes is the least that the centre keeps of past changes. It keeps at most twice that.
	logBytes int
}

var usualTiming = timing{beat: 3 * time.Second, silence: 10 * time.Second, retry: 100 * time.Millisecond, longestRetry: 5 * time.Second, logBytes: 2 << 20}

// position is a place in one centre's changes. The zero value is none.
type position struct {
	// epoch is random. It changes with the process, and with its zone.
	epoch  uint64
	offset uint64
}

func (b body) position(p position) body { return b.number(p.epoch).number(p.offset) }
func (f *fields) position() position    { return position{f.number(), f.number()} }

// hello is what a node says first.
type hello struct {
	versions
	node string
	from position
}

func (h hello) record() []byte {
	return body(nil).number(h.oldest).number(h.newest).text(h.node).position(h.from).record(nil, kindHello)
}

func (f *fields) hello() hello {
	return hello{versions{f.number(), f.number()}, f.text(), f.position()}
}

// heartbeat is what the centre says while there is nothing to say. A node's is empty.
type heartbeat struct {
	// age is how long ago the centre last knew its own zone to be up to date.
	age time.Duration
	// spread is the time over which its nodes should come back if it goes.
	spread time.Duration
}

func (h heartbeat) record() []byte {
	return body(nil).count(int(max(h.age, 0).Milliseconds())).count(int(h.spread.Milliseconds())).record(nil, kindHeartbeat)
}

func (f *fields) heartbeat() heartbeat {
	millis := func() time.Duration { return time.Duration(min(f.number(), 1<<40)) * time.Millisecond }
	return heartbeat{millis(), millis()}
}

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

var errNotReading = errors.New("the peer does not read")

func (l *link) send(b []byte) error {
	_ = l.conn.SetWriteDeadline(time.Now().Add(l.silence)) // it fails only if the write will
	_, err := l.conn.Write(b)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return errNotReading
	}
	return err
}

// socketBuffer bounds what the kernel holds for a node that does not read, which counts against the centre's memory.
const socketBuffer = 64 << 10

func limitBuffer(conn net.Conn) {
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetWriteBuffer(socketBuffer) // the default works too
	}
}
