// Package report holds the results of a run of muster-perf, and writes them as JSON, tables and charts.
//
// It measures nothing, and needs neither Linux nor a cluster. Every table and chart can be made again from the JSON.
package report

import (
	"fmt"
	"slices"
)

// The servers' names in a report.
const (
	Muster       = "Muster"
	Baseline     = "Baseline Muster"
	CoreDNS      = "CoreDNS"
	TunedCoreDNS = "CoreDNS, tuned"
	KubeDNS      = "kube-dns with dnsmasq"
	Knot         = "Knot"
	Echo         = "UDP echo"
)

// ClusterScenario is the one scenario that runs at each size. The others run at the largest.
const ClusterScenario = "cluster"

// The figures of that scenario that describe the API server.
const (
	ProtobufFigure = "The API server's lists as protobuf, MB"
	JSONFigure     = "The API server's lists as JSON, MB"
)

// Size is how large a cluster is.
type Size struct {
	Name      string `json:"name"`
	Services  int    `json:"services"`
	Endpoints int    `json:"endpoints"`
}

// BarSize is the size for which the cluster scenario's bars are set.
var BarSize = Size{"5000-nodes", 16_000, 150_000}

func (s Size) String() string {
	return fmt.Sprintf("%s (%s Services, %s endpoints)", s.Name, Number(float64(s.Services)), Number(float64(s.Endpoints)))
}

// Report is the outcome of a run.
type Report struct {
	Machine string `json:"machine"`
	// Missing names each peer that was asked for and is not installed.
	Missing []string `json:"missing,omitempty"`
	Results []Result `json:"results"`
}

// Result is the outcome of one scenario at one size.
type Result struct {
	Scenario string `json:"scenario"`
	Size     Size   `json:"size"`
	// Stub means that the API server was a stub, and not the real one.
	Stub bool `json:"stub"`
	// Seconds is how long the scenario took.
	Seconds float64 `json:"seconds"`
	// StolenPercent is the share of the cores' time that a hypervisor took meanwhile.
	StolenPercent float64 `json:"stolenPercent"`
	// Error says why the scenario failed, if it did. Its figures are then incomplete.
	Error string `json:"error,omitempty"`
	// Note says how the run fell short of the method, if it did.
	Note    string   `json:"note,omitempty"`
	Rows    []Row    `json:"rows,omitempty"`
	Figures []Figure `json:"figures"`
	// RSSMegabytes is Muster's RSS at each second, if the scenario follows it.
	RSSMegabytes []float64 `json:"rssMegabytes,omitempty"`
}

// Row is one server under one workload.
type Row struct {
	Server   string `json:"server"`
	Version  string `json:"version,omitempty"`
	Workload string `json:"workload"`
	// CPUMicros is the CPU time per answered query: the median of RoundCPUMicros.
	CPUMicros      float64   `json:"cpuMicros"`
	RoundCPUMicros []float64 `json:"roundCPUMicros"`
	// QueriesPerSecond is the rate when saturated in a closed loop.
	QueriesPerSecond float64 `json:"queriesPerSecond"`
	// GeneratorLimited means that the server might have answered more.
	GeneratorLimited bool `json:"generatorLimited"`
	// BusyPercent is how much of its core the server used.
	BusyPercent float64 `json:"busyPercent"`
	LossPercent float64 `json:"lossPercent"`
	// Checked is how many answers under load were compared in full with the truth.
	Checked            int     `json:"checked"`
	SteadyRSSMegabytes float64 `json:"steadyRSSMegabytes"`
	PeakRSSMegabytes   float64 `json:"peakRSSMegabytes"`
	ReadySeconds       float64 `json:"readySeconds"`

	// Only the cluster scenario has the rest, each for the servers to which it applies.

	// Highest is the highest open-loop rate at under 1% loss.
	Highest   Rate    `json:"highest,omitzero"`
	TCP       Rate    `json:"tcp,omitzero"`
	CacheHits Rate    `json:"cacheHits,omitzero"`
	Latency   Latency `json:"latency,omitzero"`
	// ChangeMillis is the median time from a write to the API server until its answer.
	ChangeMillis float64 `json:"changeMillis,omitzero"`
	// ChangeCached means that a cached denial hid the change for over a second.
	ChangeCached bool `json:"changeCached,omitzero"`
	// APIMegabytes is what the server read until it was ready, and RestartAPIMegabytes after the API server's restart.
	APIMegabytes        float64 `json:"apiMegabytes,omitzero"`
	RestartAPIMegabytes float64 `json:"restartAPIMegabytes,omitzero"`
	// RestartRSSMegabytes is the peak from the start until the server had caught up with that restart.
	RestartRSSMegabytes float64 `json:"restartRSSMegabytes,omitzero"`
}

// Rate is a number of answers a second.
type Rate struct {
	PerSecond float64 `json:"perSecond"`
	// GeneratorLimited means that the server might have answered more.
	GeneratorLimited bool `json:"generatorLimited"`
}

// Latency is how soon a server answered under an open-loop load.
type Latency struct {
	PerSecond   float64      `json:"perSecond"`
	LossPercent float64      `json:"lossPercent"`
	Percentiles []Percentile `json:"percentiles"`
}

// Percentiles are those that a Latency has.
var Percentiles = []float64{50, 90, 95, 98, 99, 99.9}

// Percentile is the latency that so many percent of the answers did not exceed.
type Percentile struct {
	Percent float64 `json:"percent"`
	Micros  float64 `json:"micros"`
}

// At returns zero for a percentile that was not measured.
func (l Latency) At(percent float64) float64 {
	if i := slices.IndexFunc(l.Percentiles, func(p Percentile) bool { return p.Percent == percent }); i >= 0 {
		return l.Percentiles[i].Micros
	}
	return 0
}

// Faults returns a line for each missing peer, failed scenario and missed bar.
func (r Report) Faults() []string {
	var faults []string
	for _, missing := range r.Missing {
		faults = append(faults, "not measured: "+missing)
	}
	for _, result := range r.Results {
		if result.Error != "" {
			faults = append(faults, fmt.Sprintf("failed: %s, %s: %s", result.Scenario, result.Size.Name, result.Error))
		}
		for _, f := range result.Figures {
			if f.Missed {
				faults = append(faults, fmt.Sprintf("missed: %s: %s is %s, not %s", result.Scenario, f.Name, Number(f.Value), f.Bar))
			}
		}
	}
	return faults
}

// sizes returns the cluster scenario's results that have rows, smallest first.
func (r Report) sizes() []Result {
	results := slices.DeleteFunc(slices.Clone(r.Results), func(r Result) bool { return r.Scenario != ClusterScenario || len(r.Rows) == 0 })
	slices.SortStableFunc(results, func(a, b Result) int { return a.Size.Services - b.Size.Services })
	return results
}

// Row returns a blank one for a server that did not run.
func (r Result) Row(server string) Row {
	if i := slices.IndexFunc(r.Rows, func(row Row) bool { return row.Server == server }); i >= 0 {
		return r.Rows[i]
	}
	return Row{}
}

func (r Result) value(figure string) float64 {
	if i := slices.IndexFunc(r.Figures, func(f Figure) bool { return f.Name == figure }); i >= 0 {
		return r.Figures[i].Value
	}
	return 0
}
