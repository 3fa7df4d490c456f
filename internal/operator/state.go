package operator

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"musterdns.io/muster/api/v1alpha1"
)

// The keys of the ConfigMap that holds a storedState. They and the JSON in them are stored data.
const (
	stateName   = "muster-operator"
	stateKey    = "state.json"
	importedKey = "Corefile"
)

// storedState is what the objects themselves cannot tell. It is not in the status, so that it outlasts the ClusterDNS.
type storedState struct {
	// Accepted is the last spec that passed the checks, and stays in force while a later one is refused.
	Accepted *v1alpha1.ClusterDNSSpec `json:"accepted,omitempty"`
	// ClusterIPs bring a deleted Service back at its addresses.
	ClusterIPs []string     `json:"clusterIPs,omitempty"`
	Previous   *predecessor `json:"previous,omitempty"`
}

// loadState returns nil if nothing is stored.
func loadState(ctx context.Context, c client.Reader) (*storedState, error) {
	stored, err := get[corev1.ConfigMap](ctx, c, stateName)
	if stored == nil {
		return nil, err
	}
	m := new(storedState)
	if err := json.Unmarshal([]byte(stored.Data[stateKey]), m); err != nil {
		return nil, fmt.Errorf("%s in the ConfigMap %s/%s is damaged: restore it, or delete the ConfigMap: %w", stateKey, namespace, stateName, err)
	}
	if m.Previous != nil {
		m.Previous.corefile = stored.Data[importedKey]
	}
	return m, nil
}

func (m *storedState) store(ctx context.Context, c client.Client) error {
	state, err := json.MarshalIndent(m, "", "  ")
	if err != nil {
		return err
	}
	data := map[string]string{stateKey: string(state)}
	if m.Previous != nil && m.Previous.corefile != "" {
		data[importedKey] = m.Previous.corefile
	}
	object := coreObject("ConfigMap", stateName)
	if err := unstructured.SetNestedStringMap(object.Object, data, "data"); err != nil {
		return err
	}
	return apply(ctx, c, object)
}

// coreObject starts an object that is in no manifest, since its content is made for each cluster.
func coreObject(kind, name string) *unstructured.Unstructured {
	object := new(unstructured.Unstructured)
	object.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(kind))
	object.SetNamespace(namespace)
	object.SetName(name)
	object.SetLabels(map[string]string{nameLabel: serverName})
	return object
}
