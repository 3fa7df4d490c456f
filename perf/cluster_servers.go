package perf

import (
	"context"
	"fmt"
	"slices"
	"time"

	"musterdns.io/muster/perf/load"
	"musterdns.io/muster/perf/report"
)

// peerSpec is a server of the cluster scenario, before it starts.
type peerSpec struct {
	program
	mix load.Workload
	// live means that it follows the API server and forwards outside names, as a cluster's DNS does.
	live bool
}

type peer struct {
	key   string
	needs []string // From Programs.
	spec  func(*bench) (peerSpec, error)
}

var peers = []peer{
	{"coredns", []string{"coredns"}, func(b *bench) (peerSpec, error) {
		return peerSpec{b.coreDNS(report.CoreDNS, stockCorefile, b.controlPlane.Config), b.mix, true}, nil
	}},
	{"coredns-tuned", []string{"coredns"}, func(b *bench) (peerSpec, error) {
		return peerSpec{b.coreDNS(report.TunedCoreDNS, tunedCorefile, b.controlPlane.Config), b.mix, true}, nil
	}},
	{"kube-dns", []string{"kube-dns", "dnsmasq"}, func(b *bench) (peerSpec, error) {
		mix, err := load.NewWorkload(b.model.KubeDNSQueries(mixSize))
		return peerSpec{kubeDNS(b.controlPlane.Config, b.outside.address, mix), mix, true}, err
	}},
	{"knot", []string{"knotd"}, func(b *bench) (peerSpec, error) { return peerSpec{knot(b.model), b.mix, false}, nil }},
	{"echo", nil, func(b *bench) (peerSpec, error) {
		p, err := echo(b.mix.Echoed())
		return peerSpec{p, b.mix.Echoed(), false}, err
	}},
}

// Peers returns the names of the cluster scenario's peers.
func Peers() []string {
	var keys []string
	for _, p := range peers {
		keys = append(keys, p.key)
	}
	return keys
}

// Programs returns the names of the programs that peers are.
func Programs() []string { return []string{"coredns", "kube-dns", "knotd", "dnsmasq", "unbound"} }

// dropMissingPeers goes on without the chosen peers that are not installed, and says why for each.
func (b *bench) dropMissingPeers() (missing []string) {
	var found []string
	for _, p := range peers {
		if !slices.Contains(b.Peers, p.key) {
			continue
		}
		var err error
		for _, name := range p.needs {
			if _, err = b.findProgram(name); err != nil {
				missing = append(missing, fmt.Sprintf("the peer %s: %v", p.key, err))
				break
			}
		}
		if err == nil {
			found = append(found, p.key)
		}
	}
	b.Peers = found
	return missing
}

// runningPeer is a running server of the cluster scenario, and its figures so far.
type runningPeer struct {
	target
	live bool
	row  *report.Row
	// readyTimes are seconds, one for each start.
	readyTimes []float64
}

// peerSet is Muster, and then the peers.
type peerSet []*runningPeer

// startPeers starts every server. Those whose time to ready is judged start several times, in turns.
func (b *bench) startPeers(ctx context.Context, starts int) (f peerSet, err error) {
	specs := []peerSpec{{b.stockMuster(b.controlPlane.Config), b.mix, true}}
	if b.Baseline != "" {
		specs = append(specs, peerSpec{b.asBaseline(specs[0].program), b.mix, true})
	}
	for _, p := range peers {
		if slices.Contains(b.Peers, p.key) {
			e, err := p.spec(b)
			if err != nil {
				return nil, err
			}
			specs = append(specs, e)
		}
	}
	for _, e := range specs {
		f = append(f, &runningPeer{target: target{workload: e.mix, label: "cluster"}, live: e.live})
	}
	for left := starts; left > 0; left-- {
		for i, e := range specs {
			if left > 1 && e.name != report.Muster && e.name != report.CoreDNS {
				continue
			}
			if err := b.controlPlane.CollectGarbage(ctx); err != nil { // See timeStarts.
				f.kill()
				return nil, err
			}
			s, err := b.start(ctx, e.program)
			if err != nil {
				f.kill()
				return nil, err
			}
			fmt.Fprintf(b.Progress, "%s was ready in %v\n", s.name, s.timeToReady.Round(time.Millisecond))
			f[i].server, f[i].readyTimes = s, append(f[i].readyTimes, s.timeToReady.Seconds())
			if left > 1 {
				s.Kill()
			}
		}
	}
	return f, nil
}

func (f peerSet) kill() {
	for _, e := range f {
		if e.server != nil {
			e.server.Kill()
		}
	}
}

func (f peerSet) targets() []target {
	var all []target
	for _, e := range f {
		all = append(all, e.target)
	}
	return all
}

func (f peerSet) live() peerSet {
	return slices.DeleteFunc(slices.Clone(f), func(e *runningPeer) bool { return !e.live })
}
