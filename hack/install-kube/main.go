// Command install-kube installs etcd and the Kubernetes programs that the tests run. The tests
// would do it themselves, but the first of them would spend minutes of its deadline on it.
package main

import (
	"context"
	"fmt"
	"os"

	"musterdns.io/muster/internal/test/testcluster"
)

func main() {
	if err := testcluster.Install(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
