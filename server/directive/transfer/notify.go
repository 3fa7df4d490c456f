package transfer

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/sleep"
	"musterdns.io/muster/internal/wire"
	"musterdns.io/muster/server/directive/file"
	"musterdns.io/muster/server/resolver"
)

const (
	notifyTries   = 3
	notifyTimeout = 2 * time.Second
	// maxNotifying bounds the sockets of a configuration's NOTIFYs.
	maxNotifying = 16
)

// notifier tells the secondaries of one zone file when to ask for it (RFC 1996).
type notifier struct {
	*Rule
	zone    file.OpenZone
	sockets chan struct{}
	log     *slog.Logger
}

type socketsKey struct{}

func startNotifying(b *resolver.Builder, rules Rules, zones []file.OpenZone) {
	sockets := resolver.Shared(b, socketsKey{}, func() chan struct{} { return make(chan struct{}, maxNotifying) })
	for _, z := range zones {
		if rule := rules.find([]byte(z.Origin)); rule != nil && rule.Notify && len(rule.To) > 0 {
			b.Go((&notifier{rule, z, sockets, b.Log}).run)
		}
	}
}

// run notifies at the start, and after each change of the file.
func (n *notifier) run(ctx context.Context) {
	for {
		changed := n.zone.Changed()
		if _, err := n.zone.Contents(); err == nil {
			for _, to := range n.To {
				n.notify(ctx, to)
			}
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

func (n *notifier) notify(ctx context.Context, to netip.AddrPort) {
	for try := 1; ; try++ {
		began := time.Now()
		err := n.send(ctx, to)
		if err == nil || ctx.Err() != nil {
			return
		}
		if try == notifyTries {
			n.log.Warn("a secondary has not accepted a NOTIFY", "zone", n.zone.Origin.String(), "secondary", to.String(), "error", err)
			return
		}
		sleep.For(ctx, notifyTimeout-time.Since(began))
	}
}

func (n *notifier) send(ctx context.Context, to netip.AddrPort) error {
	n.sockets <- struct{}{}
	defer func() { <-n.sockets }()
	client := dns.Client{Timeout: notifyTimeout, Dialer: new(net.Dialer)}
	if n.Source.IsValid() {
		client.Dialer.LocalAddr = net.UDPAddrFromAddrPort(netip.AddrPortFrom(n.Source, 0))
	}
	conn, err := client.DialContext(ctx, to.String())
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	reply, _, err := client.ExchangeWithConn(new(dns.Msg).SetNotify(n.zone.Origin.String()), conn)
	if err == nil && reply.Rcode != dns.RcodeSuccess {
		err = fmt.Errorf("it said %s", wire.RcodeName(reply.Rcode))
	}
	return err
}
