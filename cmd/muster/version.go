package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/prometheus/client_golang/prometheus"
)

// version is set by the linker for a release.
var version string

type build struct{ version, revision string }

func readBuild() build {
	b := build{version: version}
	if info, ok := debug.ReadBuildInfo(); ok {
		if info.Main.Version != "(devel)" {
			b.version = cmp.Or(b.version, info.Main.Version)
		}
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				b.revision = setting.Value
			}
		}
	}
	b.version = cmp.Or(b.version, "dev")
	return b
}

func (b build) String() string {
	return fmt.Sprintf("muster %s %s/%s %s", b.version, runtime.GOOS, runtime.GOARCH, runtime.Version())
}

func (b build) collector() prometheus.Collector {
	return prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "coredns_build_info", Help: "The version of Muster.",
		ConstLabels: prometheus.Labels{"version": "muster-" + b.version, "revision": b.revision, "goversion": runtime.Version()},
	}, func() float64 { return 1 })
}
