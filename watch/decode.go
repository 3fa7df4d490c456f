package watch

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "sigs.k8s.io/json"

	"musterdns.io/muster/internal/kube"
	"musterdns.io/muster/watch/convert"
	"musterdns.io/muster/watch/ingress"
)

// decoder decodes the objects of one response, each over the one before, so that its lists and maps are used again.
//
// Of protobuf it reads only the fields that this package uses, by their numbers in Kubernetes' generated.proto files.
type decoder struct {
	fieldReader
	source    *Source
	labelKeys []string
	object    metav1.Object
	// texts is where strings are cut from. It is never written over, but one that is kept for long should be cloned.
	texts strings.Builder
}

const textChunk = 4 << 10

var annotationKeys = []string{
	metav1.InitialEventsAnnotationKey, kube.EndpointsLastChangeTriggerTime, convert.TolerateUnreadyAnnotation,
	ingress.ClassAnnotation, kube.AnnotationIsDefaultIngressClass,
}

// newDecoder takes a pointer to the type of the objects.
func newDecoder(source *Source, objectType reflect.Type) *decoder {
	d := &decoder{source: source, object: reflect.New(objectType.Elem()).Interface().(metav1.Object)}
	if _, all := d.object.(*kube.Namespace); !all {
		d.labelKeys = append(source.PodLabelKeys(), kube.LabelServiceName, kube.LabelManagedBy, convert.ImportLabel, convert.ClusterLabel, convert.SharedLabel)
	}
	return d
}

// decode returns an object that lasts until the next call.
func (d *decoder) decode(e encoded) (metav1.Object, error) {
	if e.isJSON {
		reflect.ValueOf(d.object).Elem().SetZero()
		return d.object, kjson.UnmarshalCaseSensitivePreserveInts(e.data, d.object)
	}
	d.err = nil
	switch o := d.object.(type) {
	case *kube.Service:
		d.service(o, e.data)
	case *kube.EndpointSlice:
		d.slice(o, e.data)
	case *kube.Endpoints:
		d.endpoints(o, e.data)
	case *kube.Pod:
		d.pod(o, e.data)
	case *kube.Ingress:
		d.ingress(o, e.data)
	case *kube.ServiceCIDR:
		d.serviceCIDR(o, e.data)
	case *kube.Namespace:
		d.metadata(&o.ObjectMeta, e.data)
	case *kube.IngressClass:
		d.metadata(&o.ObjectMeta, e.data)
	default: // custom resources come only as JSON
		d.err = errMalformed
	}
	return d.object, d.err
}

func (d *decoder) text(value []byte) string {
	if len(value) > d.texts.Cap()-d.texts.Len() {
		d.texts.Reset()
		d.texts.Grow(max(len(value), textChunk))
	}
	start := d.texts.Len()
	d.texts.Write(value)
	return d.texts.String()[start:]
}

// textAt returns one field of a message.
func (d *decoder) textAt(wanted uint64, msg []byte) (text string) {
	for number, value := range d.fields(msg) {
		if number == wanted {
			text = d.text(value)
		}
	}
	return text
}

// entry adds to a map, if the key is one of those given or none are.
func (d *decoder) entry(all *map[string]string, keys []string, msg []byte) {
	key, value := d.pair(msg)
	if keys != nil && !slices.ContainsFunc(keys, func(kept string) bool { return kept == string(key) }) {
		return
	}
	if *all == nil {
		*all = map[string]string{}
	}
	(*all)[d.text(key)] = d.text(value)
}

// metadata reads field 1 of an object.
func (d *decoder) metadata(m *metav1.ObjectMeta, object []byte) {
	clear(m.Labels)
	clear(m.Annotations)
	*m = metav1.ObjectMeta{Labels: m.Labels, Annotations: m.Annotations}
	var msg []byte
	for number, value := range d.fields(object) {
		if number == 1 {
			msg = value
			break
		}
	}
	for number, value := range d.fields(msg) {
		switch number {
		case 1:
			m.Name = d.text(value)
		case 3:
			m.Namespace = d.text(value)
		case 6:
			m.ResourceVersion = d.text(value)
		case 8:
			d.err = cmp.Or(d.err, m.CreationTimestamp.Unmarshal(value))
		case 9:
			m.DeletionTimestamp = new(metav1.Time)
			d.err = cmp.Or(d.err, m.DeletionTimestamp.Unmarshal(value))
		case 11:
			d.entry(&m.Labels, d.labelKeys, value)
		case 12:
			d.entry(&m.Annotations, annotationKeys, value)
		}
	}
}

// port reads a port's name, and its protocol and number, which each kind puts in an order of its own.
func (d *decoder) port(msg []byte) (name, protocol string, port int32, hasPort bool) {
	for number, value := range d.fields(msg) {
		switch number {
		case 1:
			name = d.text(value)
		case 2, 3:
			protocol = d.text(value)
		case 2 + varint, 3 + varint:
			port, hasPort = toInt32(value), true
		}
	}
	return name, protocol, port, hasPort
}

func (d *decoder) service(s *kube.Service, msg []byte) {
	d.metadata(&s.ObjectMeta, msg)
	clear(s.Spec.Selector)
	s.Spec = kube.ServiceSpec{Ports: s.Spec.Ports[:0], Selector: s.Spec.Selector, ClusterIPs: s.Spec.ClusterIPs[:0]}
	s.Status = kube.ServiceStatus{}
	for number, value := range d.fields(msg) {
		switch {
		case number == 2:
			d.serviceSpec(&s.Spec, value)
		case number == 3 && d.source.ExternalAddrs:
			loadBalancer, _ := d.pair(value)
			for number, value := range d.fields(loadBalancer) {
				if number == 1 {
					ip, hostname := d.pair(value)
					s.Status.LoadBalancer.Ingress = append(s.Status.LoadBalancer.Ingress, kube.LoadBalancerIngress{IP: d.text(ip), Hostname: d.text(hostname)})
				}
			}
		}
	}
}

func (d *decoder) serviceSpec(spec *kube.ServiceSpec, msg []byte) {
	for number, value := range d.fields(msg) {
		switch number {
		case 1:
			name, protocol, port, _ := d.port(value)
			spec.Ports = append(spec.Ports, kube.ServicePort{Name: name, Protocol: protocol, Port: port})
		case 2:
			if len(spec.Selector) == 0 { // it matters only whether there is one
				d.entry(&spec.Selector, nil, value)
			}
		case 3:
			spec.ClusterIP = d.text(value)
		case 4:
			spec.Type = d.text(value)
		case 5:
			spec.ExternalIPs = append(spec.ExternalIPs, d.text(value))
		case 10:
			spec.ExternalName = d.text(value)
		case 18:
			spec.ClusterIPs = append(spec.ClusterIPs, d.text(value))
		}
	}
}

// extend lengthens a list by one, and returns the item as an earlier object left it.
func extend[T any](list *[]T) *T {
	*list = slices.Grow(*list, 1)[:len(*list)+1]
	return &(*list)[len(*list)-1]
}

func (d *decoder) slice(s *kube.EndpointSlice, msg []byte) {
	d.metadata(&s.ObjectMeta, msg)
	s.Endpoints, s.Ports, s.AddressType = s.Endpoints[:0], s.Ports[:0], ""
	for number, value := range d.fields(msg) {
		switch number {
		case 2:
			d.endpoint(extend(&s.Endpoints), value)
		case 3:
			name, protocol, port, hasPort := d.port(value)
			p := kube.EndpointPort{Name: name, Protocol: protocol}
			if hasPort {
				p.Port = new(port)
			}
			s.Ports = append(s.Ports, p)
		case 4:
			s.AddressType = d.text(value)
		}
	}
}

// notReady is shared, since nothing writes to a decoded object. An endpoint that does not say counts as ready.
var notReady = new(false)

func (d *decoder) endpoint(e *kube.Endpoint, msg []byte) {
	clear(e.Addresses)
	*e = kube.Endpoint{Addresses: e.Addresses[:0], TargetRef: e.TargetRef}
	var target []byte
	for number, value := range d.fields(msg) {
		switch number {
		case 1:
			e.Addresses = append(e.Addresses, d.text(value))
		case 2:
			for number, value := range d.fields(value) {
				if number == 1+varint && !toBool(value) {
					e.Conditions.Ready = notReady
				}
			}
		case 3:
			e.Hostname = d.text(value)
		case 4:
			target = value
		case 7:
			if d.source.Topology {
				e.Zone = d.text(value)
			}
		}
	}
	d.target(&e.TargetRef, target)
}

// target reads the name of an endpoint's Pod.
func (d *decoder) target(ref **kube.ObjectReference, msg []byte) {
	if !d.source.PodHostnames {
		return
	}
	if *ref == nil {
		*ref = new(kube.ObjectReference)
	}
	(*ref).Name = d.textAt(3, msg)
}

func (d *decoder) endpoints(e *kube.Endpoints, msg []byte) {
	d.metadata(&e.ObjectMeta, msg)
	e.Subsets = nil
	for number, value := range d.fields(msg) {
		if number == 2 {
			e.Subsets = append(e.Subsets, d.subset(value))
		}
	}
}

func (d *decoder) subset(msg []byte) (s kube.EndpointSubset) {
	for number, value := range d.fields(msg) {
		switch number {
		case 1:
			d.address(extend(&s.Addresses), value)
		case 2:
			d.address(extend(&s.NotReadyAddresses), value)
		case 3:
			name, protocol, port, _ := d.port(value)
			s.Ports = append(s.Ports, kube.SubsetPort{Name: name, Protocol: protocol, Port: port})
		}
	}
	return s
}

func (d *decoder) address(a *kube.EndpointAddress, msg []byte) {
	for number, value := range d.fields(msg) {
		switch number {
		case 1:
			a.IP = d.text(value)
		case 2:
			d.target(&a.TargetRef, value)
		case 3:
			a.Hostname = d.text(value)
		}
	}
}

func (d *decoder) pod(p *kube.Pod, msg []byte) {
	d.metadata(&p.ObjectMeta, msg)
	p.Spec, p.Status = kube.PodSpec{}, kube.PodStatus{PodIPs: p.Status.PodIPs[:0]}
	for number, value := range d.fields(msg) {
		switch number {
		case 2:
			d.podSpec(&p.Spec, value)
		case 3:
			d.podStatus(&p.Status, value)
		}
	}
}

func (d *decoder) podSpec(spec *kube.PodSpec, msg []byte) {
	for number, value := range d.fields(msg) {
		switch {
		case number == 10 && d.source.Nodes:
			spec.NodeName = d.text(value)
		case number == 11+varint:
			spec.HostNetwork = toBool(value)
		}
	}
}

func (d *decoder) podStatus(status *kube.PodStatus, msg []byte) {
	for number, value := range d.fields(msg) {
		switch number {
		case 1:
			status.Phase = d.text(value)
		case 6:
			status.PodIP = d.text(value)
		case 12:
			status.PodIPs = append(status.PodIPs, kube.PodIP{IP: d.textAt(1, value)})
		}
	}
}

func (d *decoder) ingress(i *kube.Ingress, msg []byte) {
	d.metadata(&i.ObjectMeta, msg)
	i.Spec = kube.IngressSpec{Rules: i.Spec.Rules[:0]}
	_, spec := d.pair(msg)
	for number, value := range d.fields(spec) {
		switch number {
		case 3:
			i.Spec.Rules = append(i.Spec.Rules, kube.IngressRule{Host: d.textAt(1, value)})
		case 4:
			i.Spec.IngressClassName = d.text(value)
		}
	}
}

func (d *decoder) serviceCIDR(c *kube.ServiceCIDR, msg []byte) {
	d.metadata(&c.ObjectMeta, msg)
	c.Spec.CIDRs = nil
	_, spec := d.pair(msg)
	for number, value := range d.fields(spec) {
		if number == 1 {
			c.Spec.CIDRs = append(c.Spec.CIDRs, d.text(value))
		}
	}
}
