package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"musterdns.io/muster/internal/kube"
	"musterdns.io/muster/watch/convert"
)

// maxMadeUpEndpoints bounds the product of Services and the Pods that they select.
const maxMadeUpEndpoints = 250_000

// addEndpoints does the work of the workloads' controllers, the kubelet and the EndpointSlice controller,
// for the Services whose endpoints the files leave open.
func (l *Loader) addEndpoints(all *objects, services []located[*kube.Service]) {
	services = all.lackingEndpoints(services)
	if len(services) == 0 {
		return
	}
	all.pods = selected(l, all.pods, "")
	madeUp := l.workloadPods(all)
	index := indexPods(slices.Concat(all.pods, madeUp))

	selection := make([][]located[*kube.Pod], len(services))
	var needs []assignment
	lacking, endpoints := map[string]*kube.Pod{}, 0
	for i, s := range services {
		pods := index.selectedBy(s.object)
		if endpoints+len(pods) > maxMadeUpEndpoints {
			l.skip("services", s.key(), s.where.errorf("the %d Pods that it selects are past the limit of %d for all Services", len(pods), maxMadeUpEndpoints))
			continue
		}
		selection[i], endpoints = pods, endpoints+len(pods)
		for _, pod := range pods {
			if len(convert.PodIPs(pod.object)) == 0 && isPlanned(pod.object) && !fromCluster(s.object) {
				lacking[pod.key()] = pod.object
				for _, family := range families(s.object) {
					needs = append(needs, assignment{pod.key(), family})
				}
			}
		}
	}
	l.assignPodIPs(needs, lacking, all.podAddresses())
	all.pods = append(all.pods, madeUp...) // those with no address are dropped, as in a cluster
	for i, s := range services {
		for _, slice := range slicesOf(s.object, selection[i]) {
			all.slices = append(all.slices, located[*kube.EndpointSlice]{slice, s.where})
		}
	}
}

// lackingEndpoints returns the Services that select Pods, and have neither slices nor Endpoints.
// If a dump has any of those, it has all that its Services have.
func (all *objects) lackingEndpoints(services []located[*kube.Service]) (lacking []located[*kube.Service]) {
	given, dumped := map[string]bool{}, false
	for _, s := range all.slices {
		given[serviceOf(s.object)], dumped = true, dumped || fromCluster(s.object)
	}
	for _, e := range all.endpoints {
		given[e.key()], dumped = true, dumped || fromCluster(e.object)
	}
	for _, s := range services {
		settled := given[s.key()] || dumped && fromCluster(s.object)
		if !settled && len(s.object.Spec.Selector) > 0 && !convert.IsExternalName(s.object) {
			lacking = append(lacking, s)
		}
	}
	return lacking
}

// serviceOf returns the key of a slice's Service.
func serviceOf(s *kube.EndpointSlice) string {
	return strings.ToLower(s.Namespace + "/" + s.Labels[kube.LabelServiceName])
}

// podAddresses returns the addresses that the files give to Pods and endpoints.
func (all *objects) podAddresses() map[netip.Addr]bool {
	taken := map[netip.Addr]bool{}
	take := func(texts ...string) {
		addrs, _ := convert.ParseAddrs(texts) // the object's conversion reports a bad one
		for _, addr := range addrs {
			taken[addr] = true
		}
	}
	for _, pod := range all.pods {
		take(convert.PodIPs(pod.object)...)
	}
	for _, s := range all.slices {
		for i := range s.object.Endpoints {
			take(s.object.Endpoints[i].Addresses...)
		}
	}
	for _, e := range all.endpoints {
		for _, subset := range e.object.Subsets {
			for _, a := range slices.Concat(subset.Addresses, subset.NotReadyAddresses) {
				take(a.IP)
			}
		}
	}
	return taken
}

func (l *Loader) assignPodIPs(needs []assignment, pods map[string]*kube.Pod, taken map[netip.Addr]bool) {
	l.podAddrs.assign(needs, taken)
	var unmet []assignment
	for _, need := range needs {
		status := &pods[need.object].Status
		if addr, ok := l.podAddrs.assigned[need]; !ok {
			unmet = append(unmet, need)
		} else if ip := (kube.PodIP{IP: addr.String()}); !slices.Contains(status.PodIPs, ip) {
			status.PodIPs = append(status.PodIPs, ip)
		}
	}
	if len(unmet) > 0 {
		l.skip("pods", unmet[0].object, fmt.Errorf("%s has no address left for it and the Pods after it: give a larger --pod-cidr", l.podAddrs.ranges[unmet[0].family]))
	}
	if len(pods) > 0 {
		l.log.Info("made up addresses for the Pods that Services select", "pods", len(pods))
	}
}

type podLabel struct{ namespace, key, value string }

// podIndex finds Pods by label.
type podIndex map[podLabel][]located[*kube.Pod]

func indexPods(pods []located[*kube.Pod]) podIndex {
	index := podIndex{}
	for _, pod := range pods {
		for key, value := range pod.object.Labels {
			label := podLabel{pod.object.Namespace, key, value}
			index[label] = append(index[label], pod)
		}
	}
	return index
}

// selectedBy returns the Pods that a Service with a selector selects, and that have not finished.
func (index podIndex) selectedBy(s *kube.Service) (pods []located[*kube.Pod]) {
	var candidates [][]located[*kube.Pod]
	for key, value := range s.Spec.Selector {
		candidates = append(candidates, index[podLabel{s.Namespace, key, value}])
	}
	selector := labels.SelectorFromValidatedSet(s.Spec.Selector)
	for _, pod := range slices.MinFunc(candidates, func(a, b []located[*kube.Pod]) int { return len(a) - len(b) }) {
		if selector.Matches(labels.Set(pod.object.Labels)) && !convert.HasFinished(pod.object.Status.Phase) {
			pods = append(pods, pod)
		}
	}
	return pods
}

// slicesOf returns a Service's slices: one for each family and set of ports, since a named target port can differ between Pods.
func slicesOf(s *kube.Service, pods []located[*kube.Pod]) []*kube.EndpointSlice {
	sliceLabels := labels.Merge(s.Labels, labels.Set{kube.LabelServiceName: s.Name, kube.LabelManagedBy: convert.SliceController})
	groups, wanted := map[string]*kube.EndpointSlice{}, families(s)
	for _, pod := range pods {
		addrs, _ := convert.ParseAddrs(convert.PodIPs(pod.object))
		numbers := targetPorts(s, pod.object)
		for _, addr := range addrs {
			if !slices.Contains(wanted, familyOf(addr)) {
				continue
			}
			group := fmt.Sprint(familyOf(addr), numbers)
			if groups[group] == nil {
				groups[group] = &kube.EndpointSlice{ // no slice in a file can have a slash in its name
					ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Labels: sliceLabels, Name: fmt.Sprintf("%s/%d", s.Name, len(groups))},
					Ports:      endpointPorts(s, numbers),
				}
			}
			groups[group].Endpoints = append(groups[group].Endpoints, endpointOf(s, pod.object, addr))
		}
	}
	return slices.Collect(maps.Values(groups))
}

// targetPorts returns the number that each of a Service's ports has on a Pod, or zero if the Pod has no port of that name.
func targetPorts(s *kube.Service, pod *kube.Pod) []int32 {
	numbers := make([]int32, len(s.Spec.Ports))
	for i, port := range s.Spec.Ports {
		if port.TargetPort.Type == intstr.Int || port.TargetPort.StrVal == "" {
			numbers[i] = cmp.Or(port.TargetPort.IntVal, port.Port)
			continue
		}
		for _, own := range pod.Spec.Containers[0].Ports { // see prunedPodSpec
			if own.Name == port.TargetPort.StrVal && cmp.Or(own.Protocol, kube.ProtocolTCP) == cmp.Or(port.Protocol, kube.ProtocolTCP) {
				numbers[i] = cmp.Or(numbers[i], own.ContainerPort)
			}
		}
	}
	return numbers
}

func endpointPorts(s *kube.Service, numbers []int32) (ports []kube.EndpointPort) {
	for i, number := range numbers {
		if port := &s.Spec.Ports[i]; number != 0 {
			ports = append(ports, kube.EndpointPort{Name: port.Name, Protocol: port.Protocol, Port: &number})
		}
	}
	return ports
}

func endpointOf(s *kube.Service, pod *kube.Pod, addr netip.Addr) kube.Endpoint {
	// A Pod that was written by hand is ready unless it says otherwise.
	ready := !fromCluster(pod) && pod.Status.Phase != kube.PodPending
	for _, condition := range pod.Status.Conditions { // see prune
		ready = condition.Status == kube.ConditionTrue
	}
	ready = s.Spec.PublishNotReadyAddresses || ready && pod.DeletionTimestamp == nil
	e := kube.Endpoint{
		Addresses: []string{addr.String()}, Conditions: kube.EndpointConditions{Ready: &ready},
		TargetRef: &kube.ObjectReference{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name},
	}
	if pod.Spec.Hostname != "" && pod.Spec.Subdomain == s.Name {
		e.Hostname = pod.Spec.Hostname
	}
	return e
}
