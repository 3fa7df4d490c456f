package forward

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/miekg/dns"

	"musterdns.io/muster/internal/sleep"
	"musterdns.io/muster/internal/wire"
)

// A query that comes back to its own upstream set joins its own flight, and so never multiplies. It would
// wait there until the timeout, and nobody would learn why. So each upstream is probed.
//
// One that sends the probe back may well answer other names itself, and stays in use. The early repeat of
// a query to it is marked by the case of its letters, which relays keep. If that joins its own flight, the attempt has failed.

// startProbes is how often a first probe is sent without a reply. It may be lost
// only because our own listener, at the loop's end, is not open yet.
const startProbes = 3

const loopAdvice = "name the real upstream servers instead; if this one is systemd-resolved's stub (127.0.0.53), " +
	"set the kubelet's resolvConf to /run/systemd/resolve/resolv.conf"

// ErrLoop is the cause of a lookup that came back to the rule that sent it.
var ErrLoop = errors.New("forwarding loop: the upstream sends this query back to this server")

// mark puts every second letter of a name in upper case.
func mark(name []byte) {
	upper := false
	for i, c := range name {
		if 'a' <= c && c <= 'z' {
			if upper {
				name[i] -= 'a' - 'A'
			}
			upper = !upper
		}
	}
}

func isMarked(name []byte) bool {
	var buf [wire.MaxName]byte
	lower := wire.AppendLower(buf[:0], name)
	if slices.Equal(lower, name) {
		return false
	}
	mark(lower)
	return slices.Equal(lower, name)
}

// cameBack reports whether a query that would join the flight is the flight's own. If so, that attempt has failed.
func (fl *flight) cameBack(spelled []byte) bool {
	if fl.marked == nil || !isMarked(spelled) {
		return false
	}
	if fl.marked.listener != nil {
		fl.marked.end(outcome{err: ErrLoop, replied: true})
	}
	return true
}

// maxLoopFailures bounds an upstream set's memory of them.
const maxLoopFailures = 4096

// rememberFailure has a question fail at once for a while, if an upstream loops. In a loop through two lines
// or replicas, the other's next attempt would start a new flight here, and so on for ever.
func (fl *flight) rememberFailure() {
	set := fl.set
	if !slices.ContainsFunc(fl.order, func(u target) bool { return u.looped.Load() }) {
		return
	}
	if set.loopFailures == nil || len(set.loopFailures) == maxLoopFailures {
		set.loopFailures = map[string]time.Time{}
	}
	set.loopFailures[fl.key.entry] = time.Now().Add(set.spec.Timeout)
}

func (set *upstreamSet) hasJustLooped(key []byte) bool {
	until, ok := set.loopFailures[string(key)]
	return ok && time.Now().Before(until)
}

// loopProbes are the probes under way. A probe goes straight to one upstream, under a name
// that nobody can guess, so seeing it on the upstream set that sent it proves a loop.
type loopProbes struct {
	// prefix is this process's own.
	prefix string

	mu     sync.Mutex
	active map[wire.Name]loopProbe // by name
}

type loopProbe struct {
	from     *upstreamSet
	returned context.CancelCauseFunc
}

func newLoopProbes() *loopProbes {
	return &loopProbes{prefix: "muster-loop-" + strings.ToLower(rand.Text()[:8]), active: map[wire.Name]loopProbe{}}
}

// recognise reports whether name is a probe that is back on its own upstream set, and tells its
// sender. Anywhere else, rewritten, or after its end, a probe is a name like any other.
func (p *loopProbes) recognise(name []byte, on *upstreamSet) bool {
	if len(name) <= len(p.prefix) || string(name[1:1+len(p.prefix)]) != p.prefix {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	probe := p.active[wire.Name(name)]
	if probe.from == on {
		probe.returned(ErrLoop)
	}
	return probe.from == on
}

// probe reports whether a query to u comes back to its upstream set, and else whether u replied.
func (p *loopProbes) probe(u *upstream) (looped, replied bool) {
	label := p.prefix + strings.ToLower(rand.Text())
	name := wire.Name(wire.AppendLabel(nil, label)) + u.set.spec.From
	if len(name) > wire.MaxName {
		return false, true
	}
	ctx, cancel := context.WithCancelCause(u.ctx)
	p.mu.Lock()
	p.active[name] = loopProbe{u.set, cancel}
	p.mu.Unlock()
	err := u.probe(ctx, probeQuery(name, dns.TypeHINFO, true), u.set.spec.Timeout)
	p.mu.Lock()
	delete(p.active, name)
	p.mu.Unlock()
	cancel(nil)
	return errors.Is(context.Cause(ctx), ErrLoop), err == nil
}

// watchLoop probes at the start, after a failure, and for as long as the upstream loops.
func (u *upstream) watchLoop() {
	f := u.set.f
	for tries, lost := 1, 0; ; tries++ {
		looped, replied := f.probes.probe(u)
		if u.ctx.Err() != nil {
			return
		}
		// Behind a Service, a probe may go round among the other replicas.
		if lost++; looped || replied {
			lost = 0
		} else if lost < startProbes {
			looped = u.looped.Load()
		}
		switch was := u.looped.Swap(looped); {
		case looped && !was:
			u.logState(slog.LevelError, "forwarding loop: an upstream sends queries back to us, and the names that it sends back will fail", "fix", loopAdvice)
		case was && !looped:
			u.logState(slog.LevelInfo, "an upstream no longer loops")
		}
		if replied {
			tries = startProbes
		}
		if !sleep.For(u.ctx, f.options.LoopRecheck) {
			return
		}
		if looped || tries < startProbes {
			continue
		}
		select {
		case <-u.ctx.Done():
			return
		case <-u.checkLoop:
		}
	}
}
