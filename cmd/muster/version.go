package main

import (
	"runtime"

	"github.com/prometheus/client_golang/prometheus"

	"musterdns.io/muster/internal/build"
)

// version is set by the linker for a release.
var version string

func buildCollector(b build.Info) prometheus.Collector {
	return prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "coredns_build_info", Help: "The version of Muster.",
		ConstLabels: prometheus.Labels{"version": "muster-" + b.Version, "revision": b.Revision, "goversion": runtime.Version()},
	}, func() float64 { return 1 })
}
