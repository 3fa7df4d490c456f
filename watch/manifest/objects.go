package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	kjson "sigs.k8s.io/json"

	"musterdns.io/muster/internal/kube"
	"musterdns.io/muster/watch/convert"
)

// located is an object with the place that it came from.
type located[O metav1.Object] struct {
	object O
	where  place
}

func (l located[O]) key() string {
	return l.object.GetNamespace() + "/" + l.object.GetName()
}

// objects is what manifests hold of the kinds that DNS reads.
type objects struct {
	services   []located[*kube.Service]
	slices     []located[*kube.EndpointSlice]
	endpoints  []located[*kube.Endpoints]
	namespaces []located[*kube.Namespace]
	pods       []located[*kube.Pod]
	ranges     []located[*kube.ServiceCIDR]
	workloads  []located[*workload]

	policies, clusterPolicies []located[*convert.CustomObject]

	hosts hostObjects

	// imports are skipped like any other kind unless readImports is set.
	imports     []located[*convert.CustomObject]
	readImports bool

	skipped []string // the first few other kinds
	aliased int      // bytes that aliases have stood for
}

func (all *objects) readFile(file manifestFile) error {
	text, err := file.read()
	if err != nil {
		return fmt.Errorf("manifests: %w", err)
	}
	if !utf8.Valid(text) {
		text = bytes.ToValidUTF8(text, []byte("\ufffd")) // as kubectl does
	}
	return all.read(file.path, text)
}

// header is what tells an object's type.
type header struct {
	metav1.TypeMeta
	Items json.RawMessage `json:"items"`
}

func readHeader(value json.RawMessage, at place, implied metav1.TypeMeta) (h header, err error) {
	if value[0] == '[' {
		return h, at.errorf("this is an array, not a Kubernetes object: put --- between objects, or make them the items of a List")
	}
	if value[0] != '{' {
		return h, at.errorf("this is plain text, not a Kubernetes object")
	}
	if err := kjson.UnmarshalCaseSensitivePreserveInts(value, &h); err != nil {
		return h, at.fieldError(err)
	}
	if h.TypeMeta == (metav1.TypeMeta{}) {
		h.TypeMeta = implied
	}
	switch {
	case h.Kind == "":
		return h, at.errorf("kind is missing")
	case h.APIVersion == "":
		return h, at.errorf("apiVersion is missing")
	}
	return h, nil
}

// itemType is the type of a list's items that name none.
func (h header) itemType() metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: h.APIVersion, Kind: strings.TrimSuffix(h.Kind, "List")}
}

// add takes an object or a list of them. An item of a typed list need not repeat its type, which is then implied.
func (all *objects) add(value json.RawMessage, at place, implied metav1.TypeMeta) error {
	if len(value) == 0 || string(value) == "null" {
		return nil
	}
	h, err := readHeader(value, at, implied)
	switch {
	case err != nil:
		return err
	case h.Items == nil && h.Kind != "List":
		return all.addObject(value, at, h.TypeMeta)
	case strings.Count(at.path, "[") == maxDepth:
		return at.errorf("its Lists nest deeper than the limit of %d", maxDepth)
	}
	var items []json.RawMessage
	if h.Items == nil || json.Unmarshal(h.Items, &items) != nil {
		return at.child("items").errorf("items must be a list of objects")
	}
	for i, item := range items {
		if err := all.add(item, at.child(fmt.Sprintf("items[%d]", i)), h.itemType()); err != nil {
			return err
		}
	}
	return nil
}

// otherCoreKinds are the kinds of v1 that DNS does not read.
var otherCoreKinds = []string{
	"Binding", "ComponentStatus", "ConfigMap", "Event", "LimitRange", "Node", "PersistentVolume", "PersistentVolumeClaim",
	"PodTemplate", "ResourceQuota", "Secret", "ServiceAccount",
}

func (all *objects) addObject(value json.RawMessage, at place, given metav1.TypeMeta) error {
	const namespaced, clusterWide = metav1.NamespaceDefault, ""
	label, subdomain := validation.NameIsDNSLabel, validation.NameIsDNSSubdomain
	group, _, grouped := strings.Cut(strings.ToLower(given.APIVersion), "/")
	for _, kind := range []struct {
		name    string
		version schema.GroupVersion
		decode  func(json.RawMessage, place) error
	}{
		{"Service", kube.CoreVersion, into(&all.services, namespaced, label)},
		{"Endpoints", kube.CoreVersion, into(&all.endpoints, namespaced, subdomain)},
		{"Pod", kube.CoreVersion, into(&all.pods, namespaced, subdomain)},
		{"Namespace", kube.CoreVersion, into(&all.namespaces, clusterWide, label)},
		{"EndpointSlice", kube.DiscoveryVersion, into(&all.slices, namespaced, subdomain)},
		{"ServiceCIDR", kube.NetworkingVersion, into(&all.ranges, clusterWide, subdomain)},
		{"DNSPolicy", kube.PolicyVersion, into(&all.policies, namespaced, subdomain)},
		{"ClusterDNSPolicy", kube.PolicyVersion, into(&all.clusterPolicies, clusterWide, subdomain)},
	} {
		// Other API groups have kinds of the same names, such as Knative's Service.
		if !strings.EqualFold(given.Kind, kind.name) || grouped && group != kind.version.Group {
			continue
		}
		if given.Kind != kind.name || given.APIVersion != kind.version.String() {
			return at.errorf("%.64q has no kind %q: write apiVersion: %s and kind: %s", given.APIVersion, given.Kind, kind.version, kind.name)
		}
		return kind.decode(value, at)
	}
	if all.readImports && given.Kind == "ServiceImport" && slices.Contains(convert.ImportVersions[:], given.GroupVersionKind().GroupVersion()) {
		return into(&all.imports, namespaced, subdomain)(value, at)
	}
	if all.hosts.add(value, at, given) {
		return nil
	}
	if isWorkload(given) {
		all.addWorkload(value, at, given)
		return nil
	}
	if group == kube.PolicyVersion.Group && given.Kind != "ClusterDNS" {
		return at.errorf("%s has no kind %.64q, only DNSPolicy, ClusterDNSPolicy and ClusterDNS", group, given.Kind)
	}
	if !grouped && !slices.Contains(otherCoreKinds, given.Kind) {
		return at.errorf("%.64q has no kind %.64q", given.APIVersion, given.Kind)
	}
	// Only a cluster knows which other kinds exist. They are logged, since one may be misspelt.
	const mostNamed = 32
	if kind := fmt.Sprintf("%.64s", given.Kind); len(all.skipped) < mostNamed && !slices.Contains(all.skipped, kind) {
		all.skipped = append(all.skipped, kind)
	}
	return nil
}

// into returns a function that decodes an object as strictly as the API server does for kubectl, and adds it to a list.
func into[O metav1.Object](list *[]located[O], defaultNamespace string, validName validation.ValidateNameFunc) func(json.RawMessage, place) error {
	return func(value json.RawMessage, at place) error {
		var object O
		strict, err := kjson.UnmarshalStrict(value, &object)
		switch {
		case err != nil:
			return at.fieldError(err)
		case len(strict) > 0:
			return at.fieldError(strict[0])
		case object.GetName() == "":
			return at.errorf("metadata.name is missing")
		}
		// As kubectl does, ignore a namespace on a kind that has none.
		if object.GetNamespace() == "" || defaultNamespace == "" {
			object.SetNamespace(defaultNamespace)
		}
		if invalid := validation.ValidateObjectMetaAccessor(object, defaultNamespace != "", validName, field.NewPath("metadata")); len(invalid) > 0 {
			return at.child(invalid[0].Field).errorf("%.500v", invalid[0])
		}
		prune(object)
		*list = append(*list, located[O]{object, at})
		return nil
	}
}

// prune drops the largest parts of an object that DNS does not read, since all objects are held until the last one has been read.
func prune(object metav1.Object) {
	object.SetManagedFields(nil)
	delete(object.GetAnnotations(), kube.LastAppliedConfigAnnotation)
	if pod, ok := object.(*kube.Pod); ok {
		pod.Spec = prunedPodSpec(&pod.Spec)
		pod.Status = kube.PodStatus{
			Phase: pod.Status.Phase, PodIP: pod.Status.PodIP, PodIPs: pod.Status.PodIPs,
			Conditions: slices.Clone(slices.DeleteFunc(pod.Status.Conditions, func(c kube.PodCondition) bool { return c.Type != kube.PodReady })),
		}
	}
}

// prunedPodSpec leaves one container, with the ports of all containers that keep running.
func prunedPodSpec(spec *kube.PodSpec) kube.PodSpec {
	var ports []kube.ContainerPort
	for i := range spec.Containers {
		ports = append(ports, spec.Containers[i].Ports...)
	}
	for i := range spec.InitContainers {
		if c := &spec.InitContainers[i]; c.RestartPolicy == kube.ContainerRestartPolicyAlways {
			ports = append(ports, c.Ports...)
		}
	}
	return kube.PodSpec{
		Hostname: spec.Hostname, Subdomain: spec.Subdomain, HostNetwork: spec.HostNetwork, NodeName: spec.NodeName,
		Containers: []kube.Container{{Ports: ports}},
	}
}

// fromCluster reports whether an API server has stored an object, so that it is part of a dump.
func fromCluster(object metav1.Object) bool {
	return object.GetUID() != "" || object.GetResourceVersion() != ""
}

func (p place) fieldError(err error) error {
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		given := strings.NewReplacer("array", "list", "object", "mapping").Replace(mistyped.Value)
		return p.child(mistyped.Field).errorf("%s cannot be a %.64s: it takes %s", mistyped.Field, given, describe(mistyped.Type))
	}
	if unknown, ok := errors.AsType[kjson.FieldError](err); ok {
		p = p.child(unknown.FieldPath())
	}
	return p.errorf("%.300v", err)
}

// describe names a type in YAML's words.
func describe(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Pointer:
		return describe(t.Elem())
	case reflect.Slice:
		return "a list"
	case reflect.Struct, reflect.Map:
		return "a mapping"
	case reflect.Bool:
		return "true or false"
	case reflect.String:
		return "a string"
	default: // the API has no fractions
		return fmt.Sprintf("a whole number of %d bits", 8*t.Size())
	}
}
