package perf

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"musterdns.io/muster/internal/test/testcluster"
	"musterdns.io/muster/perf/synth"
)

// startControlPlane starts an API server that holds the model. It creates only the objects that no
// earlier run left in the data folder.
func (b *bench) startControlPlane(ctx context.Context) error {
	fingerprint, err := b.model.Fingerprint()
	if err != nil {
		return err
	}
	opts := testcluster.Options{Dir: filepath.Join(b.DataDir, fingerprint), ServiceCIDRs: synth.ServiceCIDR, Streaming: true}
	if err := os.MkdirAll(opts.Dir, 0o700); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(opts.Dir, "perf.lock"))
	if locked, err := lock.TryLock(); !locked {
		return cmp.Or(err, fmt.Errorf("another run is using %s", opts.Dir))
	}
	b.dataLock = lock
	fmt.Fprintf(b.Progress, "Starting the API server, with its data in %s\n", opts.Dir)
	if b.controlPlane, err = testcluster.Start(ctx, opts); err == nil {
		err = b.complete(ctx)
	}
	if err != nil {
		b.stopControlPlane()
		return fmt.Errorf("%w (to fill it afresh, remove %s)", err, opts.Dir)
	}
	return nil
}

func (b *bench) complete(ctx context.Context) error {
	// An interrupted scenario may have left its own Services.
	if err := removeWatched(ctx, b.controlPlane); err != nil {
		return err
	}
	if err := b.model.Confirm(ctx, b.controlPlane.Config); !errors.Is(err, synth.ErrCount) {
		return err
	}
	if err := b.model.Fill(ctx, b.controlPlane.Config, b.Progress); err != nil {
		return err
	}
	return b.model.Confirm(ctx, b.controlPlane.Config)
}

func (b *bench) stopControlPlane() {
	if b.controlPlane != nil {
		b.controlPlane.Stop()
	}
	if b.dataLock != nil {
		b.dataLock.Close()
	}
	b.controlPlane, b.dataLock = nil, nil
}
