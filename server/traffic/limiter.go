package traffic

import "time"

// limiter lets through so many queries a second, and shares them fairly. It is a token bucket, in which a client
// must leave one token for each two that it has taken in this second. So a flood never empties it for the others.
type limiter struct {
	tokens         float64
	filled, second time.Time
	// taken is by a hash of the client. Its failures have an account apart from its other queries.
	taken [1024]uint32
}

func (l *limiter) allow(rate int, q *Query, client uint32) bool {
	now := q.Start.Add(q.Waited)
	if passed := now.Sub(l.filled); passed > 0 {
		l.tokens, l.filled = min(l.tokens+passed.Seconds()*float64(rate), float64(rate)), now
	}
	if now.Sub(l.second) >= time.Second {
		l.second, l.taken = now, [len(l.taken)]uint32{}
	}
	account := client * 2
	if q.class() < searched {
		account++
	}
	taken := &l.taken[account%uint32(len(l.taken))]
	if l.tokens < float64(1+*taken/2) {
		return false
	}
	l.tokens--
	*taken++
	return true
}
