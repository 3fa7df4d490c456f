package perf

import (
	"strings"

	"musterdns.io/muster/perf/load"
)

// inSecondView is the stock Corefile with a view, behind one that takes none of the queries and has no Services. No block comes
// after them, so a query that gets the wrong view gets a wrong answer.
func inSecondView(pods, declines, takes string) string {
	first := ".:%[1]d {\nbind 127.0.0.1\nmetadata\nkubernetes cluster.local {\n%[6]s\n" + pods + "\nnamespaces none\n}\nview first {\nexpr " + declines + "\n}\n}\n"
	return first + strings.NewReplacer("pods insecure", pods, "errors", "errors\nmetadata\nview second {\nexpr "+takes+"\n}").Replace(stockCorefile)
}

var (
	addressViews = inSecondView("pods insecure", "incidr(client_ip(), '192.0.2.0/24')", "incidr(client_ip(), '127.0.0.0/8') && type() in ['A', 'AAAA', 'SRV']")
	podViews     = inSecondView("pods verified", "metadata('kubernetes/client-namespace') == 'staging'", "metadata('kubernetes/client-label/app.kubernetes.io/name') != ''")
)

// fromPods asks the ordinary mix, each query from a Pod chosen at random.
func fromPods(corefile string) setUp {
	return func(c *featureCluster) (string, []load.Query, error) {
		tenants, err := c.tenants()
		if err != nil {
			return "", nil, err
		}
		return corefile, tenants.FromAnyPod(c.model.ForwardQueries(mixSize)), nil
	}
}
