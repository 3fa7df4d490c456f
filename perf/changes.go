package perf

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"musterdns.io/muster/perf/load"
	"musterdns.io/muster/perf/report"
	"musterdns.io/muster/perf/synth"
)

const (
	// changeTimeout is far more than a watch needs, and less than a cached denial lasts.
	changeTimeout = time.Second
	changePoll    = 200 * time.Microsecond
	// After a restart a server is asked for one new name after another, so that no cached denial hides its recovery.
	recoveryNames = 600
	recoveryPoll  = 200 * time.Millisecond
)

// timeChanges times new endpoints, from before their write to the API server until their answer. Each is asked
// for once beforehand, as a client that waits for it would.
func (b *bench) timeChanges(ctx context.Context, f peerSet, watched *synth.Watched) error {
	fmt.Fprintln(b.Progress, "Timing changes")
	delays := make([][]float64, len(f))
	return b.inTurns(f.targets(), b.effort().changes, func(i int) error {
		e, write := f[i], watched.Write
		if e.row.ChangeCached {
			return nil
		} else if e.server.name == report.KubeDNS {
			write = watched.WriteV1Endpoints
		}
		time.Sleep(changePause)
		watched.ReplaceEndpoint(0)
		added := watched.NewestEndpoint(0)
		added.EDNSOptional = true
		if err := load.Await(ctx, e.server.dns, added.Denied(), 0, changeTimeout); err != nil {
			return err
		}
		began, written := time.Now(), make(chan error, 1)
		go func() { written <- write(ctx, 0) }()
		err := load.Await(ctx, e.server.dns, added, changePoll, changeTimeout)
		delays[i] = append(delays[i], 1000*time.Since(began).Seconds())
		e.row.ChangeMillis = median(delays[i])
		if errors.Is(err, context.DeadlineExceeded) && e.server.name == report.TunedCoreDNS {
			e.row.ChangeCached, e.row.ChangeMillis, err = true, 0, nil
		}
		return errors.Join(err, <-written)
	})
}

// restartAPIServer kills the API server and starts it again, and reads each server's peak RSS once that has caught up.
func (b *bench) restartAPIServer(ctx context.Context, f peerSet, watched *synth.Watched) error {
	fmt.Fprintln(b.Progress, "Restarting the API server")
	before := make([]float64, len(f))
	for i, e := range f {
		var steadyErr, peakErr, readErr error
		e.row.SteadyRSSMegabytes, steadyErr = e.server.megabytes("VmRSS")
		e.row.PeakRSSMegabytes, peakErr = e.server.megabytes("VmHWM")
		before[i], readErr = megabytesRead(e.server.watcher())
		if err := errors.Join(steadyErr, peakErr, readErr); err != nil {
			return e.server.wrapError(err)
		}
	}
	// This moves etcd past the version of every watch, as any write in a living cluster does, so that all must list again.
	if err := watched.Touch(ctx); err != nil {
		return err
	}
	b.controlPlane.StopAPIServer()
	if err := b.onEveryCore(func() error { return b.controlPlane.StartAPIServer(ctx) }); err != nil {
		return err
	}
	added, err := watched.Add(ctx, recoveryNames)
	if err != nil {
		return err
	}
	group, groupCtx := errgroup.WithContext(ctx)
	for i, e := range f {
		group.Go(func() error {
			if err := awaitAny(groupCtx, e.server, added); err != nil {
				return e.server.wrapError(fmt.Errorf("after the API server's restart: %w", err))
			}
			after, readErr := megabytesRead(e.server.watcher())
			peak, err := e.server.megabytes("VmHWM")
			e.row.RestartAPIMegabytes, e.row.RestartRSSMegabytes = after-before[i], peak
			return errors.Join(err, readErr)
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return b.saveHeapProfile(ctx, "restart-"+b.size.Name, f[0].server)
}

// awaitAny asks for one name after another, until the server knows one.
func awaitAny(ctx context.Context, s *server, queries []load.Query) (err error) {
	for _, q := range queries {
		q.EDNSOptional = true
		if err = load.Await(ctx, s.dns, q, time.Hour, recoveryPoll); err == nil || ctx.Err() != nil || !s.Running() {
			break
		}
	}
	return err
}
