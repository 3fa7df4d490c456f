package testcluster

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/clientcmd"
)

const shop = `
# A comment alone is an empty document.
---
{apiVersion: v1, kind: Namespace, metadata: {name: shop}}
---
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Node, metadata: {name: node-1}}
- apiVersion: v1
  kind: Service
  metadata: {name: web, namespace: shop}
  spec: {selector: {app: web}, ipFamilyPolicy: RequireDualStack, ports: [{port: 80}]}
- apiVersion: v1
  kind: Pod
  metadata: {name: web-0, namespace: shop, labels: {app: web}}
  spec: {nodeName: node-1, containers: [{name: web, image: localhost/web}]}
  status: {phase: Running, podIP: 10.244.0.7, podIPs: [{ip: 10.244.0.7}]}
`

var services = schema.GroupVersionResource{Version: "v1", Resource: "services"}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t *testing.T, opts Options) *Cluster {
	t.Helper()
	c, err := Start(t.Context(), opts)
	must(t, err)
	t.Cleanup(c.Stop)
	return c
}

func wantText(t *testing.T, c *Cluster, path, want string) {
	t.Helper()
	var body []byte
	err := wait.PollUntilContextTimeout(t.Context(), pollInterval, time.Minute, true, func(ctx context.Context) (bool, error) {
		body, _ = c.raw.Get().AbsPath(path).DoRaw(ctx)
		return strings.Contains(string(body), want), nil
	})
	if err != nil {
		t.Fatalf("%s lacks %s: %s", path, want, body)
	}
}

func streams(t *testing.T, c *Cluster) bool {
	t.Helper()
	w, err := c.objects.Resource(services).Watch(t.Context(), metav1.ListOptions{
		SendInitialEvents: new(true), AllowWatchBookmarks: true, ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan,
	})
	if err != nil {
		t.Log(err)
		return false
	}
	defer w.Stop()
	return (<-w.ResultChan()).Type == watch.Added
}

func TestDefaultCluster(t *testing.T) {
	ctx := t.Context()
	c := start(t, Options{})
	if streams(t, c) {
		t.Error("a streaming list was served")
	}

	must(t, c.Apply(ctx, []byte(shop)))
	wantText(t, c, "/api/v1/namespaces/shop/pods/web-0", `"podIP":"10.244.0.7"`)
	must(t, c.Apply(ctx, []byte(strings.ReplaceAll(shop, "port: 80", "port: 81"))))
	wantText(t, c, "/api/v1/namespaces/shop/services/web", `"ports":[{"protocol":"TCP","port":81,"targetPort":81}]`)
	if err := c.Apply(ctx, []byte(strings.ReplaceAll(shop, "port: 80", "port: 0"))); err == nil || !strings.Contains(err.Error(), "Service shop/web") {
		t.Errorf("an invalid Service gave %v", err)
	}

	path, err := c.KubeconfigFor(ctx, "reader", rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"services"}, Verbs: []string{"list"}})
	must(t, err)
	config, err := clientcmd.BuildConfigFromFlags("", path)
	must(t, err)
	reader := dynamic.NewForConfigOrDie(config).Resource(services)
	_, err = reader.List(ctx, metav1.ListOptions{})
	must(t, err)

	c.StopAPIServer()
	if _, err := reader.List(ctx, metav1.ListOptions{}); err == nil {
		t.Error("a stopped API server answered")
	}
	must(t, c.StartAPIServer(ctx))
	_, err = reader.List(ctx, metav1.ListOptions{})
	must(t, err)

	_, err = c.KubeconfigFor(ctx, "reader")
	must(t, err)
	if _, err := reader.List(ctx, metav1.ListOptions{}); !apierrors.IsForbidden(err) {
		t.Errorf("a list after its rule was taken away gave %v", err)
	}

	must(t, c.Delete(ctx, []byte("{apiVersion: v1, kind: Namespace, metadata: {name: shop}}")))
	wantText(t, c, "/api/v1/namespaces/shop", `"NotFound"`)
	wantText(t, c, "/api/v1/namespaces/shop/services/web", `"NotFound"`)
	must(t, c.Delete(ctx, []byte(shop)))

	c.Stop()
	if _, err := os.Stat(c.dir); !os.IsNotExist(err) {
		t.Errorf("the temporary folder is still there: %v", err)
	}
}

func TestStreamingWithControllersAndKeptData(t *testing.T) {
	dir := t.TempDir()
	c := start(t, Options{Dir: dir, Streaming: true, ControllerManager: true})
	if !streams(t, c) {
		t.Error("a streaming list was refused")
	}
	must(t, c.Apply(t.Context(), []byte(shop)))
	wantText(t, c, "/apis/discovery.k8s.io/v1/namespaces/shop/endpointslices", "10.244.0.7")
	must(t, c.CollectGarbage(t.Context()))
	c.StopAPIServer()
	c.RefuseStreaming()
	must(t, c.StartAPIServer(t.Context()))
	if streams(t, c) {
		t.Error("a streaming list was served after the restart")
	}
	c.Stop()

	// Now the etcd that is found is a new one, and streaming must be refused all the same.
	t.Setenv("KUBEBUILDER_ASSETS", strings.TrimSuffix(c.programs.etcd, "etcd"))
	c = start(t, Options{Dir: dir})
	wantText(t, c, "/api/v1/namespaces/shop/pods/web-0", "10.244.0.7")
	if streams(t, c) {
		t.Error("a streaming list was served")
	}
}

func TestFailedStartQuotesTheLog(t *testing.T) {
	_, err := Start(t.Context(), Options{APIServerFlags: []string{"--no-such-flag"}})
	if err == nil || !strings.Contains(err.Error(), "unknown flag: --no-such-flag") {
		t.Errorf("got %v", err)
	}
}
