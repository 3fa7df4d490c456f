package watch

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"musterdns.io/muster/api/v1alpha1"
	"musterdns.io/muster/internal/userfile"
)

// located is an object with the file and line that it came from.
type located[O apiObject] struct {
	object O
	where  string
}

func (l located[O]) key() string {
	return strings.ToLower(l.object.GetNamespace() + "/" + l.object.GetName())
}

// objects is what manifests hold of the kinds that DNS reads.
type objects struct {
	services   []located[*corev1.Service]
	slices     []located[*discoveryv1.EndpointSlice]
	endpoints  []located[*v1Endpoints]
	namespaces []located[*corev1.Namespace]
	pods       []located[*corev1.Pod]
	ranges     []located[*networkingv1.ServiceCIDR]

	policies, clusterPolicies []located[*policyObject]

	skipped []string // the first few other kinds
	aliased int      // bytes that aliases have stood for
}

func (all *objects) readFile(path string) error {
	text, err := userfile.ReadText(path, maxManifestBytes) // it may have grown since it was found
	if err != nil {
		return fmt.Errorf("manifests: %w", err)
	}
	return all.read(path, bytes.ToValidUTF8(text, []byte("\ufffd")))
}

// read adds the objects of one file.
func (all *objects) read(path string, text []byte) error {
	decoder := yaml.NewDecoder(bytes.NewReader(separateJSON(text)))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("%s: %s", path, strings.TrimPrefix(err.Error(), "yaml: "))
		}
		for _, node := range document.Content {
			if err := all.measure(node, 0, false); err != nil {
				return fmt.Errorf("%s:%d: %w", path, node.Line, err)
			}
			if err := all.add(path, resolved(node), ""); err != nil {
				return err
			}
		}
	}
}

// separateJSON turns a run of JSON values, as jq prints them, into YAML documents on the same lines.
func separateJSON(text []byte) []byte {
	var documents []byte
	decoder := json.NewDecoder(bytes.NewReader(text))
	for from := int64(0); ; from = decoder.InputOffset() {
		var value json.RawMessage
		if err := decoder.Decode(&value); errors.Is(err, io.EOF) {
			return documents
		} else if err != nil {
			return text
		}
		lines := bytes.Count(text[from:decoder.InputOffset()-int64(len(value))], []byte("\n"))
		if from > 0 {
			lines = max(lines, 1)
		}
		documents = append(append(append(documents, bytes.Repeat([]byte("\n"), lines)...), "--- "...), jsonEscape.ReplaceAllFunc(value, yamlEscape)...)
	}
}

var jsonEscape = regexp.MustCompile(`\\(u[dD][89a-fA-F]..|.)`)

// yamlEscape replaces the two escapes of JSON's that the YAML parser lacks. No name holds a surrogate.
func yamlEscape(escape []byte) []byte {
	switch {
	case escape[1] == '/':
		return escape[1:]
	case len(escape) > 2:
		return []byte(`\ufffd`)
	}
	return escape
}

// add takes an object or a list of them. An item of a typed list need not repeat its kind.
func (all *objects) add(path string, node *yaml.Node, kind string) error {
	where := fmt.Sprintf("%s:%d", path, node.Line)
	if node.Kind == yaml.ScalarNode && node.Tag != "!!null" {
		return fmt.Errorf("%s: this is plain text, not a Kubernetes object", where)
	}
	if own := field(node, "kind").Value; own != "" {
		kind = strings.ToLower(own)
	}
	items := node
	if itemKind, isList := strings.CutSuffix(kind, "list"); isList {
		items, kind = field(node, "items"), itemKind
	}
	if items.Kind == yaml.SequenceNode {
		for _, item := range items.Content {
			if err := all.add(path, resolved(item), kind); err != nil {
				return err
			}
		}
	}
	if items != node || node.Kind != yaml.MappingNode {
		return nil
	}

	// Other API groups have kinds of the same names, such as Knative's Service.
	version := strings.ToLower(field(node, "apiVersion").Value)
	is := func(name, group string) bool {
		own, _, grouped := strings.Cut(version, "/")
		return kind == name && (!grouped || own == group)
	}
	switch {
	case is("service", ""):
		return decode(&all.services, node, where, metav1.NamespaceDefault)
	case is("endpoints", ""):
		return decode(&all.endpoints, node, where, metav1.NamespaceDefault)
	case is("pod", ""):
		return decode(&all.pods, node, where, metav1.NamespaceDefault)
	case is("namespace", ""):
		return decode(&all.namespaces, node, where, "")
	case is("endpointslice", discoveryv1.GroupName):
		return decode(&all.slices, node, where, metav1.NamespaceDefault)
	case is("servicecidr", networkingv1.GroupName):
		return decode(&all.ranges, node, where, "")
	case is("dnspolicy", v1alpha1.GroupName):
		return decode(&all.policies, node, where, metav1.NamespaceDefault)
	case is("clusterdnspolicy", v1alpha1.GroupName):
		return decode(&all.clusterPolicies, node, where, "")
	}
	return all.skip(cmp.Or(field(node, "kind").Value, kind), version, where)
}

// skip notes an object that DNS does not read, since its kind may be misspelt.
func (all *objects) skip(kind, version, where string) error {
	const mostNamed = 32
	if strings.HasPrefix(version, v1alpha1.GroupName+"/") && !strings.EqualFold(kind, "ClusterDNS") {
		return fmt.Errorf("%s: %s has no kind %.64q, only DNSPolicy, ClusterDNSPolicy and ClusterDNS", where, v1alpha1.GroupName, kind)
	}
	if kind = fmt.Sprintf("%.64s", kind); kind != "" && len(all.skipped) < mostNamed && !slices.Contains(all.skipped, kind) {
		all.skipped = append(all.skipped, kind)
	}
	return nil
}

// decode goes by way of JSON, which is the only text form that Kubernetes' types know.
func decode[O apiObject](into *[]located[O], node *yaml.Node, where, defaultNamespace string) error {
	var tree map[string]any
	var object O
	var text []byte
	err := checkKeys(node)
	if err == nil {
		err = node.Decode(&tree)
	}
	if err == nil {
		text, err = json.Marshal(tree)
	}
	if err == nil {
		err = json.Unmarshal(text, &object)
	}
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%s: %s cannot be a %s: it takes %s", where, mistyped.Field, mistyped.Value, mistyped.Type)
	} else if err != nil {
		return fmt.Errorf("%s: %s", where, strings.Join(strings.Fields(err.Error()), " "))
	}
	if object.GetName() == "" {
		return fmt.Errorf("%s: metadata.name is missing", where)
	}
	// As kubectl does, ignore a namespace on a kind that has none.
	if object.GetNamespace() == "" || defaultNamespace == "" {
		object.SetNamespace(defaultNamespace)
	}
	*into = append(*into, located[O]{object, where})
	return nil
}
