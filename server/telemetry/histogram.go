package telemetry

import (
	"math"
	"math/bits"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
)

// A histogram is exported with classic buckets and with native ones, yet an observation adds to one
// counter only. The bounds of both kinds cut the values into intervals, each of which lies within one
// bucket of either kind, and a scrape adds the intervals up.

const (
	// NativeFactor is the most that CoreDNS lets native buckets grow by. It gives nativeSchema.
	NativeFactor = 1.05
	nativeSchema = 4
	perDoubling  = 1 << nativeSchema

	// These are the numbers of intervals in sizeScale and timeScale.
	sizeIntervals = 220
	timeIntervals = 466

	// FirstTimeBound is that of the first classic bucket of a duration.
	FirstTimeBound = 250 * time.Microsecond
)

// The classic buckets are CoreDNS's, 8291 included. The native ones reach from a byte to 64 KiB, and from 238 ns to 64 s.
var (
	sizeScale = newScale(1, 0, 16, []float64{0, 100, 200, 300, 400, 511, 1023, 2047, 4095, 8291, 16000, 32000, 48000, 64000})
	timeScale = newScale(float64(time.Second), -22, 6, prometheus.ExponentialBuckets(FirstTimeBound.Seconds(), 2, 16))
)

// scale divides whole values, such as bytes or nanoseconds, into intervals. It is read-only.
type scale struct {
	perUnit float64   // values in the exported unit
	classic []float64 // the classic buckets' bounds, in the exported unit
	bounds  []uint64  // each interval's greatest value. The first interval is the native zero bucket
	native  []int     // each interval's native bucket
	first   []uint16  // the first interval that a value can be in, by its [leadingBits]
}

// newScale has the native buckets from 2**lowest to 2**highest units. Values beyond them count in the nearest.
func newScale(perUnit float64, lowest, highest int, classic []float64) *scale {
	s := &scale{perUnit: perUnit, classic: classic, bounds: []uint64{0}}
	var native []uint64
	for bucket := lowest * perDoubling; bucket <= highest*perDoubling; bucket++ {
		native = append(native, uint64(math.Exp2(float64(bucket)/perDoubling)*perUnit))
	}
	for _, bound := range classic {
		s.bounds = append(s.bounds, s.whole(bound))
	}
	s.bounds = slices.Compact(slices.Sorted(slices.Values(append(s.bounds, native...))))
	for interval, bound := range s.bounds {
		at, _ := slices.BinarySearch(native, bound)
		s.native = append(s.native, lowest*perDoubling+at)
		for len(s.first) <= leadingBits(bound) {
			s.first = append(s.first, uint16(interval))
		}
	}
	return s
}

func (s *scale) whole(bound float64) uint64 { return uint64(math.Round(bound * s.perUnit)) }

// leadingBits numbers values by their length and their first eight bits. It never falls as the value grows.
func leadingBits(value uint64) int {
	dropped := bits.Len64(value >> 8)
	return dropped<<7 + int(value>>dropped)
}

func (s *scale) interval(value uint64) int {
	value = min(value, s.bounds[len(s.bounds)-1])
	at := int(s.first[leadingBits(value)])
	for value > s.bounds[at] {
		at++
	}
	return at
}

// A histogram is the sum of its values, and then the count of each interval.
type (
	sizeHistogram [1 + sizeIntervals]uint64
	timeHistogram [1 + timeIntervals]uint64
)

// usualSizes has the intervals of the sizes that nearly every message has, since each query looks up two.
var usualSizes = func() (intervals [2048]uint8) {
	for size := range intervals {
		intervals[size] = uint8(sizeScale.interval(uint64(size)))
	}
	return intervals
}()

func (h *sizeHistogram) observe(size int) {
	h[0] += uint64(size)
	if size < len(usualSizes) {
		h[1+usualSizes[size]]++
	} else {
		h[1+sizeScale.interval(uint64(size))]++
	}
}

func (h *timeHistogram) observe(times uint64, d time.Duration) {
	h[0] += times * uint64(d)
	h[1+timeScale.interval(uint64(d))] += times
}

// collect sends the total of some histograms of this scale, unless they are empty.
func (s *scale) collect(out chan<- prometheus.Metric, desc *prometheus.Desc, histograms [][]uint64, labels ...string) {
	var sum uint64
	counts := make([]uint64, len(s.bounds))
	for _, h := range histograms {
		sum += h[0]
		for interval := range counts {
			counts[interval] += h[1+interval]
		}
	}
	var count uint64
	var classic []*dto.Bucket
	native := map[int]int64{}
	for interval, n := range counts {
		count += n
		if n > 0 && interval > 0 {
			native[s.native[interval]] += int64(n)
		}
		if next := len(classic); next < len(s.classic) && s.bounds[interval] == s.whole(s.classic[next]) {
			classic = append(classic, &dto.Bucket{UpperBound: new(s.classic[next]), CumulativeCount: new(count)})
		}
	}
	if count > 0 {
		out <- withClassic{prometheus.MustNewConstNativeHistogram(desc, count, float64(sum)/s.perUnit, native, nil, counts[0],
			nativeSchema, prometheus.DefNativeHistogramZeroThreshold, time.Time{}, labels...), classic}
	}
}

// withClassic is a constant histogram with both kinds of bucket, for which the library has no constructor.
type withClassic struct {
	prometheus.Metric
	buckets []*dto.Bucket
}

func (h withClassic) Write(out *dto.Metric) error {
	if err := h.Metric.Write(out); err != nil {
		return err
	}
	out.Histogram.Bucket, out.Histogram.CreatedTimestamp = h.buckets, nil
	return nil
}
