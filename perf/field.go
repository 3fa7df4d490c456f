package perf

import (
	"context"
	"fmt"
	"slices"
	"time"

	"musterdns.io/muster/perf/load"
)

// The servers' names in a report.
const (
	musterName   = "Muster"
	baselineName = "Baseline Muster"
	coreDNSName  = "CoreDNS"
	tunedName    = "CoreDNS, tuned"
	kubeDNSName  = "kube-dns with dnsmasq"
	knotName     = "Knot"
	echoName     = "UDP echo"
)

// entry is a server of the cluster scenario, before it starts.
type entry struct {
	program
	mix load.Workload
	// live means that it follows the API server and forwards outside names, as a cluster's DNS does.
	live bool
}

type peer struct {
	key   string
	needs []string // From Programs.
	enter func(*bench) (entry, error)
}

var peers = []peer{
	{"coredns", []string{"coredns"}, func(b *bench) (entry, error) {
		return entry{b.coreDNS(coreDNSName, stockCorefile, b.controlPlane.Config), b.mix, true}, nil
	}},
	{"coredns-tuned", []string{"coredns"}, func(b *bench) (entry, error) {
		return entry{b.coreDNS(tunedName, tunedCorefile, b.controlPlane.Config), b.mix, true}, nil
	}},
	{"kube-dns", []string{"kube-dns", "dnsmasq"}, func(b *bench) (entry, error) {
		mix, err := load.NewWorkload(b.model.KubeDNSQueries(mixSize))
		return entry{kubeDNS(b.controlPlane.Config, b.world.address, mix), mix, true}, err
	}},
	{"knot", []string{"knotd"}, func(b *bench) (entry, error) { return entry{knot(b.model), b.mix, false}, nil }},
	{"echo", nil, func(b *bench) (entry, error) {
		p, err := echo(b.mix.Echoed())
		return entry{p, b.mix.Echoed(), false}, err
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

// entrant is a running server of the cluster scenario, and its figures so far.
type entrant struct {
	contender
	live bool
	row  *Row
	// readyTimes are seconds, one for each start.
	readyTimes []float64
}

// field is Muster, and then the peers.
type field []*entrant

// startField starts every server. Those whose time to ready is judged start several times, in turns.
func (b *bench) startField(ctx context.Context, starts int) (f field, err error) {
	entries := []entry{{b.stockMuster(b.controlPlane.Config), b.mix, true}}
	if b.Baseline != "" {
		entries = append(entries, entry{b.asBaseline(entries[0].program), b.mix, true})
	}
	for _, p := range peers {
		if slices.Contains(b.Peers, p.key) {
			e, err := p.enter(b)
			if err != nil {
				return nil, err
			}
			entries = append(entries, e)
		}
	}
	for _, e := range entries {
		f = append(f, &entrant{contender: contender{workload: e.mix, label: "cluster"}, live: e.live})
	}
	for left := starts; left > 0; left-- {
		for i, e := range entries {
			if left > 1 && e.name != musterName && e.name != coreDNSName {
				continue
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

func (f field) kill() {
	for _, e := range f {
		if e.server != nil {
			e.server.Kill()
		}
	}
}

func (f field) contenders() []contender {
	var all []contender
	for _, e := range f {
		all = append(all, e.contender)
	}
	return all
}

func (f field) live() field {
	return slices.DeleteFunc(slices.Clone(f), func(e *entrant) bool { return !e.live })
}
