package perf

import (
	"fmt"
	"math"
	"slices"
)

// Report is the outcome of a run.
type Report struct {
	Machine    string `json:"machine"`
	PagedLists bool   `json:"pagedLists"`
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

// Percentile is the latency that so many percent of the answers did not exceed.
type Percentile struct {
	Percent float64 `json:"percent"`
	Micros  float64 `json:"micros"`
}

// at returns zero for a percentile that was not measured.
func (l Latency) at(percent float64) float64 {
	if i := slices.IndexFunc(l.Percentiles, func(p Percentile) bool { return p.Percent == percent }); i >= 0 {
		return l.Percentiles[i].Micros
	}
	return 0
}

// Figure is a measurement or a ratio, which may have a bar to meet.
type Figure struct {
	Name   string  `json:"name"`
	Value  float64 `json:"value"`
	Bar    string  `json:"bar,omitempty"`
	Missed bool    `json:"missed"`
	// Absent names the peer for want of which there is no value.
	Absent string `json:"absent,omitempty"`
}

func figure(name string, value float64) Figure {
	// JSON has no way to write these.
	if math.IsNaN(value) || math.IsInf(value, 0) {
		return Figure{Name: name + " (not a number)", Missed: true}
	}
	return Figure{Name: name, Value: value}
}

func bar(name string, value float64, relation string, limit float64, met bool) Figure {
	f := figure(name, value)
	f.Bar, f.Missed = fmt.Sprintf("%s %g", relation, limit), f.Missed || !met
	return f
}

func under(name string, value, limit float64) Figure {
	return bar(name, value, "under", limit, value < limit)
}

func atMost(name string, value, limit float64) Figure {
	return bar(name, value, "at most", limit, value <= limit)
}

func atLeast(name string, value, limit float64) Figure {
	return bar(name, value, "at least", limit, value >= limit)
}

func withoutBars(figures []Figure) (plain []Figure) {
	for _, f := range figures {
		plain = append(plain, Figure{Name: f.Name, Value: f.Value, Absent: f.Absent})
	}
	return plain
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
				faults = append(faults, fmt.Sprintf("missed: %s: %s is %s, not %s", result.Scenario, f.Name, number(f.Value), f.Bar))
			}
		}
	}
	return faults
}

// sizes returns the cluster scenario's results that have rows, smallest first.
func (r Report) sizes() []Result {
	results := slices.DeleteFunc(slices.Clone(r.Results), func(r Result) bool { return r.Scenario != everySize || len(r.Rows) == 0 })
	slices.SortStableFunc(results, func(a, b Result) int { return a.Size.Services - b.Size.Services })
	return results
}

// row returns a blank one for a server that did not run.
func (r Result) row(server string) Row {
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
