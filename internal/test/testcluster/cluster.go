// Package testcluster runs a real etcd and kube-apiserver, and on request kube-controller-manager,
// for tests and benchmarks.
//
// Every process listens on 127.0.0.1 alone and trusts only a certificate authority made for this
// run, so two clusters that race for a port can never be mistaken for each other. Missing programs
// are installed into the user's cache folder; when that is impossible, Start fails and says how to
// get them. A Cluster's methods may be called from any goroutine.
package testcluster

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"musterdns.io/muster/internal/test/testcluster/child"
)

// DefaultServiceCIDRs are the service ranges of a cluster whose Options name none.
const DefaultServiceCIDRs = "10.96.0.0/12,fd00:10:96::/112"

// Options shape a cluster. The zero value is a dual-stack API server with no controllers.
type Options struct {
	// Dir holds etcd's data, the logs and the credentials, and is kept by Stop, so that a later
	// cluster with the same Dir and Streaming has the same objects. By default it is a temporary
	// folder, which Stop removes.
	Dir string
	// ServiceCIDRs is the API server's --service-cluster-ip-range.
	ServiceCIDRs string
	// Streaming makes the API server serve streaming lists, from etcd 3.6. Otherwise it refuses them.
	Streaming bool
	// ControllerManager runs the controllers for EndpointSlices, Endpoints, mirroring, Namespaces,
	// ServiceAccounts and garbage collection. A Pod gets into a slice only if its Node exists.
	ControllerManager bool
	// APIServerFlags follow the API server's other flags, and so override them.
	APIServerFlags []string
}

// Cluster is a running control plane. It has the Service default/kubernetes, without endpoints.
type Cluster struct {
	// Kubeconfig is the path of an administrator's kubeconfig.
	Kubeconfig string
	// Config is the same administrator, with a rate limit too high to matter.
	Config *rest.Config

	opts      Options
	dir       string
	programs  programs
	authority *authority
	etcdURL   string
	apiPort   int
	objects   *dynamic.DynamicClient
	raw       *rest.RESTClient

	mu          sync.Mutex // guards the processes, and is held while the API server restarts
	etcd        *child.Process
	apiServer   *child.Process
	controllers *child.Process
}

// Start returns once the cluster accepts objects. The context bounds only the start; the cluster
// runs until Stop or, on Linux, until this process dies.
func Start(ctx context.Context, opts Options) (*Cluster, error) {
	if opts.ServiceCIDRs == "" {
		opts.ServiceCIDRs = DefaultServiceCIDRs
	}
	c := &Cluster{opts: opts}
	if err := c.start(ctx); err != nil {
		c.Stop()
		return nil, fmt.Errorf("starting a test cluster: %w", err)
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context) (err error) {
	if c.programs, err = findPrograms(ctx, c.opts); err != nil {
		return err
	}
	if err := c.makeDir(); err != nil {
		return err
	}
	if c.authority, err = newAuthority(c.dir); err != nil {
		return err
	}
	if err := child.RetryBusyPort(ctx, c.startEtcd); err != nil {
		return err
	}
	err = child.RetryBusyPort(ctx, func(ctx context.Context) error {
		if err := c.chooseAddress(); err != nil {
			return err
		}
		return c.startAPIServer(ctx)
	})
	if err != nil || !c.opts.ControllerManager {
		return err
	}
	return c.startControllers(ctx)
}

func (c *Cluster) makeDir() (err error) {
	if c.opts.Dir == "" {
		c.dir, err = os.MkdirTemp("", "muster-cluster-")
		return err
	}
	if c.dir, err = filepath.Abs(c.opts.Dir); err != nil {
		return err
	}
	return os.MkdirAll(c.dir, 0o700)
}

// chooseAddress picks the API server's port and makes the administrator's clients for it.
func (c *Cluster) chooseAddress() (err error) {
	if c.apiPort, err = child.FreePort(); err != nil {
		return err
	}
	if c.Kubeconfig, err = c.writeKubeconfig("admin.kubeconfig", "admin", "system:masters"); err != nil {
		return err
	}
	if c.Config, err = clientcmd.BuildConfigFromFlags("", c.Kubeconfig); err != nil {
		return err
	}
	c.Config.QPS, c.Config.Burst = 10_000, 20_000
	own := dynamic.ConfigFor(c.Config)
	own.WarningHandler = rest.NoWarnings{}
	if c.raw, err = rest.UnversionedRESTClientFor(own); err != nil {
		return err
	}
	c.objects, err = dynamic.NewForConfig(own)
	return err
}

// Stop ends every process and removes a temporary Dir. It may be called more than once.
func (c *Cluster) Stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.controllers.Kill()
	c.apiServer.Kill()
	if c.opts.Dir != "" {
		c.etcd.Terminate()
	} else if c.dir != "" {
		c.etcd.Kill()
		_ = os.RemoveAll(c.dir) // A leftover in the temporary folder harms nothing.
	}
}

// StopAPIServer kills the API server, as a crash would. etcd keeps the objects.
func (c *Cluster) StopAPIServer() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.apiServer.Kill()
}

// StartAPIServer starts a stopped API server again, with the same port and certificates, and
// returns once it is ready. It leaves a running one alone.
func (c *Cluster) StartAPIServer(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.etcd.Running() {
		return c.etcd.Err()
	}
	if c.apiServer.Running() {
		return nil
	}
	return child.RetryBusyPort(ctx, c.startAPIServer)
}

// RefuseStreaming makes the API server refuse streaming lists from its next start on.
func (c *Cluster) RefuseStreaming() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.opts.Streaming = false
}

// CollectGarbage has the API server collect its garbage now, and not for a second within a measurement.
func (c *Cluster) CollectGarbage(ctx context.Context) error {
	return c.raw.Get().AbsPath("/debug/pprof/heap").Param("gc", "1").Do(ctx).Error()
}

// PIDs returns the ids of the running processes, for a benchmark that must keep them off a core.
func (c *Cluster) PIDs() []int {
	c.mu.Lock()
	defer c.mu.Unlock()
	var pids []int
	for _, p := range []*child.Process{c.etcd, c.apiServer, c.controllers} {
		if p.Running() {
			pids = append(pids, p.PID())
		}
	}
	return pids
}
