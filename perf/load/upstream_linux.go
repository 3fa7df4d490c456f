package load

import (
	"context"
	"encoding/binary"
	"fmt"
	"net/netip"
	"sync"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/sys/unix"

	"musterdns.io/muster/internal/sleep"
)

// idlePoll is how often an Upstream looks for queries between loads, which are the servers' probes.
const idlePoll = 10 * time.Millisecond

// Upstream answers the names of [NewNames], from the generator's own loop. A generator polls, so
// another thread on its core would answer late, and every server's latency would be that thread's.
type Upstream struct {
	Address netip.AddrPort

	stop    context.CancelFunc
	polling sync.WaitGroup
	mu      sync.Mutex
	fd      int
	batch   *batch
	// asked counts the queries for an address.
	asked int
}

// StartUpstream listens on loopback until [Upstream.Stop].
func StartUpstream() (*Upstream, error) {
	loopback := netip.AddrFrom4([4]byte{127, 0, 0, 1})
	fd, err := openSocket(unix.Bind, sockaddr(netip.AddrPortFrom(loopback, 0)))
	if err != nil {
		return nil, err
	}
	bound, err := unix.Getsockname(fd)
	if err != nil {
		unix.Close(fd)
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	u := &Upstream{Address: netip.AddrPortFrom(loopback, uint16(bound.(*unix.SockaddrInet4).Port)), stop: stop, fd: fd, batch: newBatch(true)}
	u.polling.Go(func() {
		for sleep.For(ctx, idlePoll) {
			u.answer()
		}
	})
	return u, nil
}

// Stop closes the socket.
func (u *Upstream) Stop() {
	u.stop()
	u.polling.Wait()
	unix.Close(u.fd)
}

// answer replies to the queries that wait. One that fails shows as a query that the server could not answer. The receiver may be nil.
func (u *Upstream) answer() {
	if u == nil {
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	n, _ := u.batch.receive(u.fd, unix.MSG_DONTWAIT)
	for i := range n {
		u.batch.setLength(i, len(u.replyOver(u.batch.received(i))))
	}
	_ = u.batch.send(u.fd, n)
	for i := range n {
		u.batch.setLength(i, ednsSize)
	}
}

// replyOver turns a query into its reply, in place. Any type but A gets no record.
func (u *Upstream) replyOver(msg []byte) []byte {
	_, end, err := dns.UnpackDomainName(msg, headerSize)
	if err != nil || end+4 > len(msg) {
		return nil
	}
	name, qtype, edns := msg[headerSize:end], binary.BigEndian.Uint16(msg[end:]), msg[11] > 0
	msg = msg[:end+4]
	msg[2], msg[3] = msg[2]|0x80, 0x80 // QR and RA
	clear(msg[6:headerSize])
	if qtype == dns.TypeA {
		const ttl = 3600
		address := addressOf(name)
		msg = append(msg, 0xc0, headerSize, 0, byte(dns.TypeA), 0, dns.ClassINET, 0, 0, ttl>>8, ttl&0xff, 0, 4)
		msg = append(msg, address[:]...)
		msg[7] = 1
		u.asked++
	}
	if edns {
		msg = append(msg, 0, 0, byte(dns.TypeOPT), ednsSize>>8, ednsSize&0xff, 0, 0, 0, 0, 0, 0)
		msg[11] = 1
	}
	return msg
}

// confirmMisses fails if over 1% of the answers since its last call did not come from here. The receiver may be nil.
func (u *Upstream) confirmMisses(answered int) error {
	if u == nil {
		return nil
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	asked := u.asked
	if u.asked = 0; asked < answered*99/100 {
		return fmt.Errorf("only %d of %d answers came from the upstream", asked, answered)
	}
	return nil
}
