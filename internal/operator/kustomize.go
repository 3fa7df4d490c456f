package operator

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"musterdns.io/muster/deploy"
)

// kustomization is the part of that format that the embedded manifests use; any other key is an
// error. Kustomize's own library would add about a hundred packages to every build. A test compares
// the two for each combination of components.
type kustomization struct {
	APIVersion string   `json:"apiVersion"`
	Kind       string   `json:"kind"`
	Resources  []string `json:"resources"`
	Components []string `json:"components"`
	Patches    []struct {
		Target struct {
			Kind string `json:"kind"`
			Name string `json:"name"`
		} `json:"target"`
		Patch string `json:"patch"`
	} `json:"patches"`
}

// manifest is some objects, in the order of their files.
type manifest []*unstructured.Unstructured

// render returns deploy/base with some of deploy/components.
func render(components ...string) (manifest, error) {
	m, err := manifest(nil).kustomize("base")
	for _, name := range components {
		if err == nil {
			m, err = m.kustomize("components/" + name)
		}
	}
	return m, err
}

func (m manifest) kustomize(dir string) (manifest, error) {
	var k kustomization
	text, err := fs.ReadFile(deploy.Files, dir+"/kustomization.yaml")
	if err == nil {
		err = yaml.UnmarshalStrict(text, &k)
	}
	if err != nil {
		return nil, fmt.Errorf("deploy/%s: %w", dir, err)
	}
	for _, name := range append(k.Resources, k.Components...) {
		if name = path.Join(dir, name); strings.HasSuffix(name, ".yaml") {
			m, err = m.read(name)
		} else {
			m, err = m.kustomize(name)
		}
		if err != nil {
			return nil, err
		}
	}
	for _, p := range k.Patches {
		if err := patch(m.find(p.Target.Kind, p.Target.Name), p.Patch); err != nil {
			return nil, fmt.Errorf("deploy/%s: patching %s %s: %w", dir, p.Target.Kind, p.Target.Name, err)
		}
	}
	return m, nil
}

func (m manifest) read(file string) (manifest, error) {
	text, err := fs.ReadFile(deploy.Files, file)
	if err != nil {
		return nil, err
	}
	documents := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(text)))
	for {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return m, nil
		}
		object := new(unstructured.Unstructured)
		if err == nil {
			err = yaml.Unmarshal(document, object)
		}
		if err != nil {
			return nil, fmt.Errorf("deploy/%s: %w", file, err)
		}
		if object.Object != nil {
			m = append(m, object)
		}
	}
}

// patch applies the operations of RFC 6902, written as YAML.
func patch(object *unstructured.Unstructured, operations string) error {
	if object == nil {
		return errors.New("there is no such object")
	}
	text, err := yaml.YAMLToJSON([]byte(operations))
	if err != nil {
		return err
	}
	decoded, err := jsonpatch.DecodePatch(text)
	if err != nil {
		return err
	}
	if text, err = object.MarshalJSON(); err != nil {
		return err
	}
	if text, err = decoded.Apply(text); err != nil {
		return err
	}
	return object.UnmarshalJSON(text)
}

// find returns nil if there is no such object.
func (m manifest) find(kind, name string) *unstructured.Unstructured {
	for _, object := range m {
		if object.GetKind() == kind && object.GetName() == name {
			return object
		}
	}
	return nil
}
