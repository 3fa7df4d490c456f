package transfer

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"musterdns.io/muster/internal/wire"
)

const (
	maxTransfers       = 16
	maxTransfersOfAddr = 8
	// longestTransfer ends one whose client reads just fast enough for each write.
	longestTransfer = 10 * time.Minute

	// messageBytes is the size of a message's records before compression, whose pointers reach about as far afterwards.
	messageBytes = 32 << 10
	// pause follows each message, so that the scheduler looks for queries.
	pause = 100 * time.Microsecond
)

type sendFunc = func(ctx context.Context, answers []wire.Record) error

var errTooSlow = fmt.Errorf("it has taken more than %s", longestTransfer)

// write sends all but the closing SOA, and counts the records.
func (c *contents) write(ctx context.Context, send sendFunc) (records int, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, longestTransfer, errTooSlow)
	defer cancel()
	answers, bytes := []wire.Record{c.soa}, c.soa.Len()
	flush := func() error {
		err := send(ctx, answers)
		records, answers, bytes = records+len(answers), answers[:0], 0
		time.Sleep(pause)
		return err
	}
	err = c.walk(ctx, func(r wire.Record) error {
		if bytes+r.Len() > messageBytes {
			if err := flush(); err != nil {
				return err
			}
		}
		answers, bytes = append(answers, r), bytes+r.Len()
		return nil
	})
	if err == nil {
		err = flush()
	}
	return records, err
}

// slots bounds the transfers under way, in all blocks and across reloads.
type slots struct {
	mu      sync.Mutex
	clients []netip.Addr // one for each transfer
}

type slotsKey struct{}

func (s *slots) take(client netip.Addr) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	own := 0
	for _, other := range s.clients {
		if other == client {
			own++
		}
	}
	if len(s.clients) == maxTransfers || own == maxTransfersOfAddr {
		return false
	}
	s.clients = append(s.clients, client)
	return true
}

func (s *slots) release(client netip.Addr) {
	s.mu.Lock()
	defer s.mu.Unlock()
	at := slices.Index(s.clients, client)
	s.clients = slices.Delete(s.clients, at, at+1)
}
