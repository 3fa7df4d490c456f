package perf

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"musterdns.io/muster/internal/certs"
	"musterdns.io/muster/perf/load"
	"musterdns.io/muster/perf/stub"
	"musterdns.io/muster/perf/synth"
)

const (
	nodeMegabytes = 50
	nodeLagMillis = 20
	// lagChanges gives the p99 one change to spare.
	lagChanges   = 100
	mirrorProbes = 200 * time.Microsecond
	// mirrorChecks is how many of the mix's queries a node must answer rightly after each sync.
	mirrorChecks = 2000
)

// mirrorRig is a central replica on a stub, and one real node.
type mirrorRig struct {
	*bench
	api          *stub.Server
	stores       []*synth.Store
	changes      int
	certs        string
	address      netip.AddrPort
	centre, node *server
}

// mirrorScenario weighs a node, times its answers behind the centre's, and finds what many nodes cost the centre.
func mirrorScenario(ctx context.Context, b *bench) (Result, error) {
	api, err := b.startStub(b.model)
	if err != nil {
		return Result{}, err
	}
	defer api.Stop()
	r := &mirrorRig{bench: b, api: api, certs: filepath.Join(b.dir, "mirror")}
	if err := r.open(); err != nil {
		return Result{}, err
	}
	if err := r.startCentre(ctx); err != nil {
		return Result{}, err
	}
	defer func() { r.centre.Kill() }()
	if r.node, err = b.start(ctx, r.nodeProgram()); err != nil {
		return Result{}, err
	}
	defer r.node.Kill()

	var figures []Figure
	for _, step := range []func(context.Context) ([]Figure, error){
		func(ctx context.Context) ([]Figure, error) { return r.weigh(ctx, "after its first sync") },
		func(ctx context.Context) ([]Figure, error) { return r.lag(ctx, "A change on the only node") },
		r.feedMany,
		func(ctx context.Context) ([]Figure, error) { return r.resync(ctx, "after a resync") },
		func(ctx context.Context) ([]Figure, error) {
			// The stub's Pods have loopback addresses, so a verified guard would refuse the PTRs of the mix.
			return r.resync(ctx, "with every Pod's address, for --pods verified", "--pods", "verified", "--ptr-guard", "standard")
		},
	} {
		more, err := step(ctx)
		if err != nil {
			return Result{Figures: figures}, errors.Join(err, r.centre.Err(), r.node.Err())
		}
		for _, f := range more {
			fmt.Fprintf(b.Progress, "  %s: %.3g\n", f.Name, f.Value)
		}
		figures = append(figures, more...)
	}
	return Result{Figures: figures}, b.saveHeapProfile(ctx, "mirror", r.node)
}

func (r *mirrorRig) open() (err error) {
	for number, members := range []int{smallMembers, largeMembers} {
		store, err := r.model.LoadStore(r.api, number, members)
		if err != nil {
			return err
		}
		r.stores = append(r.stores, store)
	}
	if err := r.onEveryCore(func() error { _, err := r.model.LoadTenants(r.api, 0); return err }); err != nil {
		return err
	}
	if r.address, err = freeAddress(); err != nil {
		return err
	}
	ca, err := certs.NewAuthority(time.Now())
	if err != nil {
		return err
	}
	return ca.WriteDir(r.certs, time.Now(), certs.PairLifetime)
}

func (r *mirrorRig) program(name string, flags func(site) ([]string, error)) program {
	return program{
		name: name, path: r.Muster, versionFlag: "--version", ready: r.muster().ready,
		configure: func(s site) ([]string, error) {
			own, err := flags(s)
			return append(own, "--mirror-certs", r.certs, "--listen", s.dns.String(), "--http", s.http.String(), "--admin", s.admin.String()), err
		},
	}
}

func (r *mirrorRig) startCentre(ctx context.Context, flags ...string) error {
	centre, err := r.start(ctx, r.program("The centre", func(s site) ([]string, error) {
		kubeconfig, err := writeKubeconfig(s, r.api.Config)
		return append(flags, "--kubeconfig", kubeconfig, "--mirror-listen", r.address.String()), err
	}))
	if err == nil {
		r.centre = centre
	}
	return err
}

func (r *mirrorRig) nodeProgram() program {
	return r.program("The node", func(s site) ([]string, error) {
		return []string{"--mirror", r.address.String(), "--node-name", synth.FirstNode(), "--snapshot", filepath.Join(s.dir, "snapshot")}, nil
	})
}

// nextChange replaces a member of the small Service and of the large one in turn.
func (r *mirrorRig) nextChange() (load.Change, error) {
	r.changes++
	return r.stores[r.changes%len(r.stores)].ReplaceMember()
}

func (r *mirrorRig) weigh(ctx context.Context, when string) ([]Figure, error) {
	if err := load.Verify(ctx, r.node.dns, r.mix, mirrorChecks); err != nil {
		return nil, r.node.blame(err)
	}
	peak, err := r.node.megabytes("VmHWM")
	return []Figure{atMost("A node's peak RSS "+when+", MB", peak, nodeMegabytes)}, err
}

// resync replaces the centre with a new process.
func (r *mirrorRig) resync(ctx context.Context, when string, flags ...string) ([]Figure, error) {
	const resyncs = `muster_mirror_syncs_total{by="resync"}`
	fmt.Fprintln(r.Progress, "Replacing the centre")
	before, err := r.node.metric(ctx, resyncs)
	if err != nil {
		return nil, err
	}
	r.centre.Kill()
	if err := r.startCentre(ctx, flags...); err != nil {
		return nil, err
	}
	if err := r.node.Await(ctx, 10*readyInterval, func(ctx context.Context) error {
		if now, err := r.node.metric(ctx, resyncs); err != nil || now == before {
			return errors.Join(err, errors.New("it has not resynced"))
		}
		return nil
	}); err != nil {
		return nil, err
	}
	return r.weigh(ctx, when)
}

// lag times how much later than the centre the node answers for a new member.
func (r *mirrorRig) lag(ctx context.Context, name string) ([]Figure, error) {
	var millis []float64
	for range lagChanges {
		change, err := r.nextChange()
		if err != nil {
			return nil, err
		}
		time.Sleep(changePause)
		var answered [2]time.Time
		var group errgroup.Group
		for i, s := range []*server{r.centre, r.node} {
			group.Go(func() error {
				defer func() { answered[i] = time.Now() }()
				return load.Await(ctx, s.dns, change.Query, mirrorProbes, 10*time.Second)
			})
		}
		change.Make()
		if err := group.Wait(); err != nil {
			return nil, err
		}
		millis = append(millis, max(0, 1000*answered[1].Sub(answered[0]).Seconds()))
	}
	return []Figure{
		figure(name+", behind the centre: median, ms", percentile(millis, 50)),
		atMost(name+", behind the centre: p99, ms", percentile(millis, 99), nodeLagMillis),
	}, nil
}

// metric returns one series, which is named as /metrics spells it.
func (s *server) metric(ctx context.Context, series string) (float64, error) {
	page, err := get(ctx, s.http, "/metrics")
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(string(page)) {
		if value, ok := strings.CutPrefix(line, series+" "); ok {
			return strconv.ParseFloat(strings.TrimSpace(value), 64)
		}
	}
	return 0, fmt.Errorf("%s has no metric %s", s.name, series)
}
