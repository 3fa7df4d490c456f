package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	appsv1 "k8s.io/client-go/kubernetes/typed/apps/v1"

	"musterdns.io/muster/internal/test/testcluster"
	"musterdns.io/muster/internal/test/testcluster/child"
	"musterdns.io/muster/internal/test/testmuster"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// As from a hosted control plane: the cluster has the CRDs and the role, and no pod of the operator's.
func TestItManagesTheClusterOfItsKubeconfig(t *testing.T) {
	cluster, err := testcluster.Start(t.Context(), testcluster.Options{})
	must(t, err)
	defer cluster.Stop()
	files, err := filepath.Glob("../../deploy/crds/musterdns.io_*.yaml")
	must(t, err)
	for _, file := range append(files, "../../deploy/components/operator/role.yaml", "../../deploy/operator/clusterdns.yaml") {
		text, err := os.ReadFile(file)
		must(t, err)
		must(t, cluster.Apply(t.Context(), text))
	}
	kubeconfig, err := cluster.KubeconfigFor(t.Context(), "system:serviceaccount:kube-system:muster-operator")
	must(t, err)
	apps, err := appsv1.NewForConfig(cluster.Config)
	must(t, err)

	const image = "registry.example/muster:1"
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var address atomic.Pointer[string]
	ended := make(chan error, 1)
	go func() {
		ended <- child.RetryBusyPort(ctx, func(ctx context.Context) error {
			port, err := child.FreePort()
			if err != nil {
				return err
			}
			address.Store(new(fmt.Sprint("127.0.0.1:", port)))
			return run(ctx, []string{"--kubeconfig", kubeconfig, "--leader-elect", "--image", image, "--http", *address.Load()}, io.Discard)
		})
	}()
	testmuster.Eventually(t, func() error {
		if len(ended) > 0 {
			t.Fatalf("it has ended: %v", <-ended)
		}
		server, err := apps.Deployments("kube-system").Get(ctx, "muster", metav1.GetOptions{})
		if err == nil && server.Spec.Template.Spec.Containers[0].Image != image {
			err = fmt.Errorf("the server is %+v", server.Spec.Template.Spec.Containers[0])
		}
		return err
	})
	testmuster.Eventually(t, func() error { return checkPromises(*address.Load()) })
	stop()
	must(t, <-ended)
}
