// Package admin serves HTTP: the probes, the metrics, pprof, and the diagnostic API that package adminapi describes.
//
// Several endpoints may share an address. A reload swaps the address's handler and keeps its socket, so probes see no gap.
package admin
