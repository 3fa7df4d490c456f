package perf

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"musterdns.io/muster/internal/testcluster"
	"musterdns.io/muster/perf/internal/synth"
)

// startControlPlane returns an API server that holds the model. It fills one only if no earlier run
// left the same objects under dataDir.
func startControlPlane(ctx context.Context, model *synth.Cluster, dataDir string, pagedLists bool, progress io.Writer) (*testcluster.Cluster, error) {
	fingerprint, err := model.Fingerprint()
	if err != nil {
		return nil, err
	}
	opts := testcluster.Options{Dir: filepath.Join(dataDir, fingerprint), ServiceCIDRs: synth.ServiceCIDR, Streaming: true}
	if pagedLists {
		// The same etcd either way, so that both kinds of run share their data.
		opts.APIServerFlags = []string{"--feature-gates=WatchList=false"}
	}
	marker := filepath.Join(opts.Dir, "filled")
	_, err = os.Stat(marker)
	empty := errors.Is(err, fs.ErrNotExist)
	if empty {
		err = os.RemoveAll(opts.Dir) // What an interrupted fill left.
	}
	if err != nil {
		return nil, err
	}

	fmt.Fprintf(progress, "Starting the API server, with its data in %s\n", opts.Dir)
	cluster, err := testcluster.Start(ctx, opts)
	if err != nil {
		return nil, err
	}
	if empty {
		if err = model.Fill(ctx, cluster.Config, progress); err == nil {
			err = os.WriteFile(marker, nil, 0o644)
		}
	} else {
		err = removeWatched(ctx, cluster) // What an interrupted push scenario left.
	}
	if err == nil {
		if err = model.Confirm(ctx, cluster.Config); err != nil {
			err = fmt.Errorf("%w (to fill it afresh, remove %s)", err, opts.Dir)
		}
	}
	if err != nil {
		cluster.Stop()
		return nil, err
	}
	return cluster, nil
}
