//go:build linux

package monitoring

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"

	"musterdns.io/muster/internal/test/cases"
	"musterdns.io/muster/internal/test/testcluster"
	"musterdns.io/muster/internal/test/testdns"
	"musterdns.io/muster/internal/test/testmuster"
	"musterdns.io/muster/internal/test/testnode"
)

// nativeInCoreDNS has the histograms that are, and how many classic buckets each has there.
var nativeInCoreDNS = map[string]int{
	"coredns_dns_request_duration_seconds":                         16,
	"coredns_dns_request_size_bytes":                               14,
	"coredns_dns_response_size_bytes":                              14,
	"coredns_forward_request_duration_seconds":                     16,
	"coredns_proxy_request_duration_seconds":                       16,
	"coredns_health_request_duration_seconds":                      5,
	"coredns_kubernetes_dns_programming_duration_seconds":          20,
	"coredns_kubernetes_rest_client_rate_limiter_duration_seconds": 11,
	"coredns_kubernetes_rest_client_request_duration_seconds":      11,
}

const triggered = `
apiVersion: v1
kind: Service
metadata: {name: web, namespace: default}
spec: {clusterIP: None}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: web
  namespace: default
  labels: {kubernetes.io/service-name: web}
  annotations: {endpoints.kubernetes.io/last-change-trigger-time: %q}
addressType: IPv4
endpoints: [{addresses: [10.244.0.%d]}]
`

// scrapeProtobuf returns the first series of each histogram.
func scrapeProtobuf(t *testing.T, addr string) map[string]*dto.Histogram {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+addr+"/metrics", nil)
	must(t, err)
	request.Header.Set("Accept", string(expfmt.NewFormat(expfmt.TypeProtoDelim)))
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()
	histograms := map[string]*dto.Histogram{}
	for decoder := expfmt.NewDecoder(response.Body, expfmt.ResponseFormat(response.Header)); ; {
		var family dto.MetricFamily
		err := decoder.Decode(&family)
		if errors.Is(err, io.EOF) {
			return histograms
		}
		must(t, err)
		if family.GetType() == dto.MetricType_HISTOGRAM {
			histograms[family.GetName()] = family.GetMetric()[0].GetHistogram()
		}
	}
}

func TestHistogramsAreNativeAndClassic(t *testing.T) {
	testnode.Here(t) // which brings up loopback
	cluster, err := testcluster.Start(t.Context(), testcluster.Options{})
	must(t, err)
	defer cluster.Stop()
	metrics := freeAddr(t)
	corefile := fmt.Sprintf(".:0 {\n bind 127.0.0.1\n health 127.0.0.1:0\n prometheus %s\n kubernetes cluster.local {\n apiserver_qps 100\n }\n forward . %s\n}\n",
		metrics, testdns.Start(t, testdns.Address("192.0.2.1", 60)).Addr)
	muster := testmuster.Run(t, "-conf", writeFile(t, filepath.Join(t.TempDir(), "Corefile"), corefile), "--kubeconfig", cluster.Kubeconfig)
	muster.AwaitLog("] synced")
	muster.AwaitStatus("/health", http.StatusOK)
	cases.Check(t, muster.Addr, "nothing.default.svc.cluster.local A => NXDOMAIN\nexample.test A => NOERROR | A 192.0.2.1")
	// Only a change of a slice is timed.
	changes := 0
	testmuster.Eventually(t, func() error {
		changes++
		must(t, cluster.Apply(t.Context(), fmt.Appendf(nil, triggered, time.Now().Format(time.RFC3339Nano), 1+changes%2)))
		histograms := scrapeProtobuf(t, metrics)
		for name := range nativeInCoreDNS {
			if histograms[name].GetSampleCount() == 0 {
				return fmt.Errorf("%s is empty", name)
			}
		}
		return nil
	})

	for name, h := range scrapeProtobuf(t, metrics) {
		if strings.HasPrefix(name, "coredns_") && (h.GetSchema() != 4 || len(h.GetPositiveSpan()) == 0 || len(h.GetBucket()) != nativeInCoreDNS[name]) {
			t.Errorf("%s is %v", name, h)
		}
	}
	prom := startPrometheus(t, "", fmt.Sprintf("scrape_configs: [{job_name: muster, static_configs: [{targets: [%q]}]}]", metrics), "--enable-feature=native-histograms")
	for name := range nativeInCoreDNS {
		testmuster.Eventually(t, func() error {
			_, err := prom.query(fmt.Sprintf("histogram_count(%s) > 0 and histogram_quantile(1, %[1]s) > 0", name))
			return err
		})
	}
}
