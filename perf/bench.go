package perf

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"slices"

	"musterdns.io/muster/internal/test/testcluster"
	"musterdns.io/muster/perf/load"
	"musterdns.io/muster/perf/report"
	"musterdns.io/muster/perf/synth"
)

// mixSize is enough queries to ask for each Service several times, so that no server can answer
// from a few warm cache lines.
const mixSize = 1 << 17

// bench is what the scenarios of one run share.
type bench struct {
	Options
	dir                 string // Configuration and logs, removed after the run.
	cores               []int
	serverCore, ourCore int
	// spareCores hold what must stay off the server's core. They are ours if there is no third.
	spareCores []int
	// outside is the upstream of the servers with a stock configuration.
	outside *upstream

	size         report.Size
	model        *synth.Cluster
	mix          load.Workload
	controlPlane *testcluster.Cluster
	dataLock     io.Closer
}

func (b *bench) open() (err error) {
	if err := b.check(); err != nil {
		return err
	}
	if b.Progress == nil {
		b.Progress = io.Discard
	}
	b.Sizes = slices.Compact(slices.SortedFunc(slices.Values(b.Sizes), func(x, y report.Size) int {
		return cmp.Or(y.Services-x.Services, y.Endpoints-x.Endpoints)
	}))
	if b.Muster, err = findMuster(b.Muster); err != nil {
		return err
	}
	if b.Baseline != "" {
		if b.Baseline, err = findMuster(b.Baseline); err != nil {
			return err
		}
	}
	if b.cores, err = allowedCores(); err != nil {
		return err
	}
	last := len(b.cores) - 1
	if last < 1 {
		return errors.New("two cores are needed, one for the server and one for the load")
	}
	b.ourCore, b.serverCore, b.spareCores = b.cores[0], b.cores[last], b.cores[min(1, last-1):last]
	if b.dir, err = os.MkdirTemp("", "muster-perf-"); err != nil {
		return err
	}
	for _, path := range []*string{&b.Muster, &b.Baseline} {
		if *path != "" {
			if *path, err = b.install(*path); err != nil {
				return err
			}
		}
	}
	b.outside, err = startUpstream(outsideQueries())
	return err
}

// prepare makes the model, and starts or stops the real API server.
func (b *bench) prepare(ctx context.Context, size report.Size, from source) error {
	if size != b.size || from != realAPI {
		b.stopControlPlane()
	}
	return b.onEveryCore(func() (err error) {
		if size != b.size {
			if b.model, b.mix, err = generate(synthSize(size)); err != nil {
				return err
			}
			b.size = size
		}
		if from == realAPI && b.controlPlane == nil {
			return b.startControlPlane(ctx)
		}
		return nil
	})
}

func generate(size synth.Size) (*synth.Cluster, load.Workload, error) {
	model, err := synth.Generate(size)
	if err != nil {
		return nil, load.Workload{}, err
	}
	// Eight queries for each Service, so that a larger cluster is also asked about more.
	mix, err := load.NewWorkload(model.Queries(max(mixSize, 8*size.Services)))
	return model, mix, err
}

// onEveryCore does work that is not measured, and then gives this process and the control plane their cores.
func (b *bench) onEveryCore(work func() error) error {
	if err := pin(os.Getpid(), b.cores...); err != nil {
		return err
	}
	if err := work(); err != nil {
		return err
	}
	if b.controlPlane != nil {
		for _, pid := range b.controlPlane.PIDs() {
			if err := pin(pid, b.spareCores...); err != nil {
				return err
			}
		}
	}
	return pin(os.Getpid(), b.ourCore)
}

func (b *bench) close() {
	b.stopControlPlane()
	if b.outside != nil {
		b.outside.stop()
	}
	if b.dir != "" {
		_ = os.RemoveAll(b.dir) // A leftover in the temporary folder harms nothing.
	}
}
