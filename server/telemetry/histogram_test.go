package telemetry

import (
	"math"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"google.golang.org/protobuf/proto"
)

func TestHistogramsHaveRoomForTheirScalesAndNoMore(t *testing.T) {
	if len(sizeScale.bounds) != sizeIntervals || len(timeScale.bounds) != timeIntervals {
		t.Errorf("the scales have %d and %d intervals", len(sizeScale.bounds), len(timeScale.bounds))
	}
}

func written(t *testing.T, metric prometheus.Metric) *dto.Histogram {
	t.Helper()
	var m dto.Metric
	if err := metric.Write(&m); err != nil {
		t.Fatal(err)
	}
	return m.GetHistogram()
}

func collected(t *testing.T, s *scale, histograms ...[]uint64) *dto.Histogram {
	t.Helper()
	out := make(chan prometheus.Metric, 1)
	s.collect(out, describe("test", ""), histograms)
	close(out)
	return written(t, <-out)
}

// sameAsTheLibrarys compares histograms with one of the kind that CoreDNS has, which is given the same values.
func sameAsTheLibrarys(t *testing.T, s *scale, values []uint64, histograms ...[]uint64) {
	t.Helper()
	oracle := prometheus.NewHistogram(prometheus.HistogramOpts{Name: "test", Buckets: s.classic, NativeHistogramBucketFactor: 1.05})
	for _, value := range values {
		oracle.Observe(float64(value) / s.perUnit)
	}
	got, want := collected(t, s, histograms...), written(t, oracle)
	if math.Abs(got.GetSampleSum()/want.GetSampleSum()-1) < 1e-9 {
		want.SampleSum = got.SampleSum
	}
	if want.CreatedTimestamp = nil; !proto.Equal(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func TestEverySizeCountsAsInCoreDNS(t *testing.T) {
	var shards [2]sizeHistogram
	var values []uint64
	for size := range math.MaxUint16 + 1 {
		shards[size%2].observe(size)
		values = append(values, uint64(size))
	}
	sameAsTheLibrarys(t, sizeScale, values, shards[0][:], shards[1][:])
}

func TestTimesAtEveryBoundCountAsInCoreDNS(t *testing.T) {
	var h timeHistogram
	values := []uint64{0}
	h.observe(1, 0)
	for _, bound := range timeScale.bounds[2 : timeIntervals-1] {
		h.observe(2, time.Duration(bound))
		h.observe(1, time.Duration(bound+1))
		values = append(values, bound, bound, bound+1)
	}
	sameAsTheLibrarys(t, timeScale, values, h[:])
}

func TestTimesBeyondTheScaleCountInItsEnds(t *testing.T) {
	var beyond, ends timeHistogram
	beyond.observe(1, time.Nanosecond)
	beyond.observe(1, time.Hour)
	ends.observe(1, 238*time.Nanosecond)
	ends.observe(1, 64*time.Second)
	got, want := collected(t, timeScale, beyond[:]), collected(t, timeScale, ends[:])
	if want.SampleSum = new(3600.000000001); !proto.Equal(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}
