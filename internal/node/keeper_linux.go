package node

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"musterdns.io/muster/internal/sleep"
)

const (
	// proof is how many probes in a row must pass after one has failed. Beside a frozen agent, half of them do.
	proof = 16
	// readPeriod is how often the rules are read while probes pass.
	readPeriod = time.Second
	// sweepPeriod spaces out walks of the conntrack table, should something keep deleting the rules.
	sweepPeriod = 10 * time.Second
	// blockedTime is how long an agent stands aside before it tries a firewall again, which costs a few seconds of queries.
	blockedTime = 10 * time.Minute
)

// state says whether an address is intercepted, or why not.
type state string

const (
	waiting      state = "waiting"
	intercepting state = "intercepting"
	unanswered   state = "unanswered"
	stale        state = "stale"
	blocked      state = "blocked"
)

var explanations = map[state]string{
	unanswered: "the agent does not answer its own probe",
	stale:      "the zone is old, being a snapshot or 12 s without its stream, and a central replica answers",
	blocked:    "pods' queries do not reach the agent: let the node's firewall and NetworkPolicies pass them untracked",
}

// keeper renews the lease of one address, and repairs its rules.
type keeper struct {
	target
	agent *Agent
	log   *slog.Logger

	state   state
	failure error     // of the last probe
	renewed time.Time // when the lease last was
	read    time.Time // when the rules last were
	swept   time.Time
	unswept bool   // the rules have been missing since then
	trouble string // what was last reported of a repair

	firewall     firewall
	blockedUntil atomic.Pointer[time.Time]
}

func (k *keeper) run(ctx context.Context) {
	for more := true; more; more = sleep.For(ctx, renewPeriod) {
		k.keep()
		if k.failure != nil || time.Since(k.read) >= readPeriod {
			k.inspect()
		}
		if k.unswept && time.Since(k.swept) >= sweepPeriod {
			k.unswept, k.swept = false, time.Now()
			k.agent.running.Go(func() {
				if err := k.forgetDirectFlows(); err != nil {
					k.log.Warn("cannot delete conntrack's entries from while the rules were missing", "error", err)
				}
			})
		}
	}
}

// keep renews the lease, or lets it go.
func (k *keeper) keep() {
	probes := 1
	if k.failure != nil || k.state == waiting {
		probes = proof
	}
	for k.failure = nil; probes > 0 && k.failure == nil; probes-- {
		k.failure = k.probe()
	}
	switch {
	case k.blocked() && k.agent.options.ReplicaAnswers():
		k.enter(blocked)
	case k.agent.options.Stale():
		k.enter(stale)
	default:
		if k.failure == nil {
			k.failure = k.renewLease()
		}
		if k.failure == nil {
			k.renewed = time.Now()
			k.enter(intercepting)
		} else if time.Since(k.renewed) >= leaseTime {
			k.enter(unanswered)
		}
	}
}

func (k *keeper) enter(next state) {
	if k.state == next {
		return
	}
	k.state = next
	gauge := k.agent.intercepting.WithLabelValues(k.addr.String())
	if next == intercepting {
		gauge.Set(1)
		k.log.Info("intercepting")
		return
	}
	gauge.Set(0)
	k.agent.releases.WithLabelValues(string(next)).Inc()
	if next == unanswered {
		k.log.Warn("standing aside", "reason", explanations[next], "error", k.failure)
	} else {
		k.log.Warn("standing aside", "reason", explanations[next])
	}
}

// inspect reads the rules, and repairs them. A probe needs the routes, so they are right if it has passed.
func (k *keeper) inspect() {
	k.read = time.Now()
	seen, damage := k.readRules()
	if damage == nil && k.firewall.dropsAll(seen) {
		k.blockedUntil.Store(new(time.Now().Add(blockedTime)))
	}
	if damage == nil && k.firewall.passes {
		k.blockedUntil.Store(nil)
	}
	if damage == nil && k.failure == nil {
		k.trouble = ""
		return
	}
	damage, err := k.ensure()
	switch {
	case err != nil && err.Error() != k.trouble:
		k.trouble = err.Error()
		k.log.Error("cannot repair the node's rules", "error", err)
	case err == nil && damage != nil:
		k.agent.repairs.Inc()
		if k.unswept = true; damage.Error() != k.trouble {
			k.trouble = damage.Error()
			k.log.Warn("repaired the node's rules", "found", damage)
		}
	}
}

func (k *keeper) blocked() bool {
	until := k.blockedUntil.Load()
	return until != nil && time.Now().Before(*until)
}

// firewall finds out whether pods' queries are dropped on their way from our rules to the
// sockets. The agent's own probes would not show that, since firewalls trust the loopback.
type firewall struct {
	last traffic
	// passes is set if a query has arrived since the reading before.
	passes bool
	// lost counts the queries since one last arrived, up to the reading before.
	lost uint64
}

// dropsAll takes a reading. It convicts on what the readings before it have seen, which cannot be on its way still.
func (f *firewall) dropsAll(now traffic) bool {
	const enough = 3
	last := f.last
	if f.last, f.passes = now, now.arrived > last.arrived; now.arrived != last.arrived || now.taken < last.taken {
		f.lost = 0
		return false
	}
	if f.lost >= enough {
		f.lost = 0
		return true
	}
	f.lost += now.taken - last.taken
	return false
}
