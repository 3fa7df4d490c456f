package cluster

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Config is what a DNS container is started with, as far as its spec and ConfigMaps say. Secrets are never read.
type Config struct {
	Args []string
	Env  map[string]string
	// Files has the content of each by its path in the container.
	Files map[string][]byte
}

// ConfigOf reads a server's.
func (c *Cluster) ConfigOf(ctx context.Context, s Server) (*Config, error) {
	config := &Config{Env: map[string]string{}, Files: map[string][]byte{}}
	var failure error
	// A ConfigMap that is missing is empty. If it is not optional, the pod has not started.
	read := func(name string) map[string][]byte {
		var configMap corev1.ConfigMap
		if err := c.get(ctx, "configmaps", s.Namespace, name, &configMap); err != nil && !apierrors.IsNotFound(err) {
			failure = err
		}
		data := map[string][]byte{}
		maps.Copy(data, configMap.BinaryData)
		for key, text := range configMap.Data {
			data[key] = []byte(text)
		}
		return data
	}
	config.setEnv(s.Container, read)
	for _, mount := range s.Container.VolumeMounts {
		if at := slices.IndexFunc(s.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name }); at >= 0 {
			config.mount(&mount, &s.Spec.Volumes[at], read)
		}
	}
	return config, failure
}

func (c *Config) setEnv(container *corev1.Container, read func(configMap string) map[string][]byte) {
	for _, from := range container.EnvFrom {
		if from.ConfigMapRef != nil {
			for key, value := range read(from.ConfigMapRef.Name) {
				c.Env[from.Prefix+key] = string(value)
			}
		}
	}
	for _, variable := range container.Env {
		if from := variable.ValueFrom; from == nil {
			c.Env[variable.Name] = variable.Value
		} else if ref := from.ConfigMapKeyRef; ref != nil {
			c.Env[variable.Name] = string(read(ref.Name)[ref.Key])
		}
	}
	var references []string
	for name, value := range c.Env {
		references = append(references, "$("+name+")", value)
	}
	expander := strings.NewReplacer(references...)
	for _, arg := range slices.Concat(container.Command[min(1, len(container.Command)):], container.Args) {
		c.Args = append(c.Args, expander.Replace(arg))
	}
}

func (c *Config) mount(mount *corev1.VolumeMount, volume *corev1.Volume, read func(configMap string) map[string][]byte) {
	add := func(configMap string, items []corev1.KeyToPath) {
		data := read(configMap)
		if len(items) == 0 {
			for key := range data {
				items = append(items, corev1.KeyToPath{Key: key, Path: key})
			}
		}
		for _, item := range items {
			below, inSubPath := strings.CutPrefix(path.Join("/", item.Path)+"/", strings.TrimSuffix(path.Join("/", mount.SubPath), "/")+"/")
			if content, ok := data[item.Key]; ok && inSubPath {
				c.Files[path.Join(mount.MountPath, below)] = content
			}
		}
	}
	if source := volume.ConfigMap; source != nil {
		add(source.Name, source.Items)
	}
	for i := 0; volume.Projected != nil && i < len(volume.Projected.Sources); i++ {
		// The service account's token comes with one that holds the API server's CA.
		if source := volume.Projected.Sources[i].ConfigMap; source != nil && source.Name != "kube-root-ca.crt" {
			add(source.Name, source.Items)
		}
	}
}

// DNSPort returns the TCP port that the container says it serves DNS on, or else 53.
func (s Server) DNSPort() uint16 {
	for _, port := range s.Container.Ports {
		if port.Protocol == corev1.ProtocolTCP && (port.Name == "dns-tcp" || port.Name == "tcp-53") {
			return uint16(port.ContainerPort)
		}
	}
	return 53
}
