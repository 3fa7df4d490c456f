package load

import (
	"errors"
	"os"
	"sync"
	"time"

	"github.com/miekg/dns"
)

// Outcome is what became of queries that were each sent once, and whose every answer was checked.
type Outcome struct {
	Sent int
	// TimedOut had no reply in the five seconds that a resolver waits, Shed got SERVFAIL or REFUSED, and Closed lost their connection.
	TimedOut, Shed, Closed int
	// Millis has each right answer's latency.
	Millis []float64
}

// Lost counts the queries that did not get their answer.
func (o Outcome) Lost() int { return o.TimedOut + o.Shed + o.Closed }

var errClosed = errors.New("the connection failed")

// rcodeError is an answer with the wrong code.
type rcodeError struct{ got, want int }

func (e rcodeError) Error() string {
	return "got " + dns.RcodeToString[e.got] + " instead of " + dns.RcodeToString[e.want]
}

// recorder builds an Outcome, from any goroutine.
type recorder struct {
	mu sync.Mutex
	Outcome
}

// record counts a query by its error, and returns one that is no loss, such as a wrong answer.
func (r *recorder) record(asked time.Time, err error) error {
	took := time.Since(asked)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.Sent++
	var code rcodeError
	switch {
	case err == nil:
		r.Millis = append(r.Millis, 1000*took.Seconds())
	case errors.Is(err, os.ErrDeadlineExceeded):
		r.TimedOut++
	case errors.As(err, &code) && (code.got == dns.RcodeServerFailure || code.got == dns.RcodeRefused):
		r.Shed++
	case errors.Is(err, errClosed):
		r.Closed++
	default:
		return err
	}
	return nil
}
