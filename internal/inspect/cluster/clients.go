package cluster

import (
	"context"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"musterdns.io/muster/watch/convert"
)

// Client is what is kept of a Pod that may ask.
type Client struct {
	Namespace, Name, Node string
	// Workload is its controller, as in deployment/web.
	Workload string
	Addrs    []netip.Addr
	Created  time.Time
	// HostNetwork means that the addresses are the node's.
	HostNetwork bool
	// Ndots is that of its resolv.conf, and OwnSearches is set if it adds to the kubelet's search list.
	Ndots       int
	OwnSearches bool

	terminating bool
}

// NewClient returns what is kept of a Pod.
func NewClient(pod *corev1.Pod) *Client {
	c := &Client{
		Namespace: pod.Namespace, Name: pod.Name, Node: pod.Spec.NodeName, Workload: workloadOf(pod), Created: pod.CreationTimestamp.Time,
		HostNetwork: pod.Spec.HostNetwork, Ndots: 5, terminating: pod.DeletionTimestamp != nil,
	}
	for _, ip := range pod.Status.PodIPs {
		if addr, err := netip.ParseAddr(ip.IP); err == nil {
			c.Addrs = append(c.Addrs, addr)
		}
	}
	if pod.Spec.DNSPolicy == corev1.DNSNone {
		c.Ndots = 1
	}
	if config := pod.Spec.DNSConfig; config != nil {
		c.OwnSearches = len(config.Searches) > 0
		for _, option := range config.Options {
			if option.Name == "ndots" && option.Value != nil {
				c.Ndots, _ = strconv.Atoi(*option.Value) // the C libraries also read anything else as 0
				c.Ndots = min(max(c.Ndots, 0), 15)
			}
		}
	}
	return c
}

// scheduledRun is the suffix that a CronJob gives its Jobs.
var scheduledRun = regexp.MustCompile(`-\d{8,}$`)

// workloadOf goes by names, so that it needs no permission beyond Pods.
func workloadOf(pod *corev1.Pod) string {
	owner := metav1.GetControllerOf(pod)
	switch {
	case owner == nil || owner.Kind == "Node":
		return "pod/" + pod.Name
	case owner.Kind == "ReplicaSet" && pod.Labels["pod-template-hash"] != "":
		return "deployment/" + strings.TrimSuffix(owner.Name, "-"+pod.Labels["pod-template-hash"])
	case owner.Kind == "Job" && scheduledRun.MatchString(owner.Name):
		return "cronjob/" + scheduledRun.ReplaceAllString(owner.Name, "")
	}
	return strings.ToLower(owner.Kind) + "/" + owner.Name
}

// Clients returns the Pods that have an address, in one namespace or with none in all. The selector is one of fields.
func (c *Cluster) Clients(ctx context.Context, namespace, selector string) (clients []*Client, err error) {
	err = each(ctx, c, c.core, "pods", namespace, metav1.ListOptions{FieldSelector: selector}, func(pod *corev1.Pod) {
		if len(pod.Status.PodIPs) > 0 && !convert.HasFinished(string(pod.Status.Phase)) {
			clients = append(clients, NewClient(pod))
		}
	})
	return clients, err
}

// Directory tells which Pod has an address. One caller uses it at a time.
type Directory struct {
	// Cluster may be nil. Then only what was added is known.
	Cluster *Cluster
	// clients has nil for an address that is no Pod's.
	clients map[netip.Addr]*Client
	since   time.Time
	// listed is set once all Pods have been read.
	listed bool
	// byNamespace has what [Directory.In] has read.
	byNamespace map[string][]*Client
}

const (
	directoryAge = time.Minute
	// fewAddrs are asked for one by one. For more, all Pods are listed.
	fewAddrs = 32
)

// At returns the Pod at an address that was looked up or added, or nil.
func (d *Directory) At(addr netip.Addr) *Client { return d.clients[addr] }

// In returns the Pods of a namespace, which it reads unless it has done so lately. It comes after an Add or a LookUp.
func (d *Directory) In(ctx context.Context, namespace string) (clients []*Client, err error) {
	clients, known := d.byNamespace[namespace]
	if known || d.Cluster == nil {
		return clients, nil
	}
	if clients, err = d.Cluster.Clients(ctx, namespace, ""); err != nil {
		return nil, err
	}
	d.byNamespace[namespace] = clients
	return clients, nil
}

// Add takes Pods that the caller has read.
func (d *Directory) Add(clients []*Client) {
	d.expire()
	for _, c := range clients {
		for _, addr := range c.Addrs {
			if other := d.clients[addr]; other == nil || other.terminating || !c.terminating && c.Created.After(other.Created) {
				d.clients[addr] = c
			}
		}
	}
}

func (d *Directory) expire() {
	if time.Since(d.since) > directoryAge {
		d.clients, d.since, d.listed = map[netip.Addr]*Client{}, time.Now(), false
		d.byNamespace = map[string][]*Client{}
	}
}

// LookUp reads the Pods at some addresses, unless it has done so lately.
func (d *Directory) LookUp(ctx context.Context, addrs []netip.Addr) error {
	d.expire()
	var unknown []netip.Addr
	for _, addr := range addrs {
		if _, known := d.clients[addr]; !known {
			d.clients[addr], unknown = nil, append(unknown, addr)
		}
	}
	var selectors []string
	switch {
	case d.Cluster == nil || d.listed && len(unknown) > fewAddrs:
	case len(unknown) > fewAddrs:
		selectors, d.listed = []string{""}, true
	default:
		for _, addr := range unknown {
			selectors = append(selectors, "status.podIP="+addr.String())
		}
	}
	var mu sync.Mutex
	var found []*Client
	var group errgroup.Group
	group.SetLimit(4)
	for _, selector := range selectors {
		group.Go(func() error {
			clients, err := d.Cluster.Clients(ctx, "", selector)
			mu.Lock()
			defer mu.Unlock()
			found = slices.Concat(found, clients)
			return err
		})
	}
	err := group.Wait()
	d.Add(found)
	return err
}
