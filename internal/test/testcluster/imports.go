package testcluster

import (
	"context"

	"sigs.k8s.io/mcs-api/config/crd"
)

// InstallMultiCluster installs the CRDs of the Multi-Cluster Services API, and returns once they are served.
func (c *Cluster) InstallMultiCluster(ctx context.Context) error {
	for _, definition := range [][]byte{crd.ServiceImportCRD, crd.ServiceExportCRD} {
		if err := c.Apply(ctx, definition); err != nil {
			return err
		}
	}
	// Deleting an object waits for its kind.
	return c.Delete(ctx, []byte(`
{apiVersion: multicluster.x-k8s.io/v1beta1, kind: ServiceImport, metadata: {name: none}}
---
{apiVersion: multicluster.x-k8s.io/v1beta1, kind: ServiceExport, metadata: {name: none}}`))
}
