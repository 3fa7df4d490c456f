// Package podspec works out what the kubelet gives a container, from its pod's spec and ConfigMaps, and what the pod may watch. It never reads a Secret.
package podspec

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Container is what a container is started with, as far as that is known.
type Container struct {
	// Args lack the program's name.
	Args []string
	Env  map[string]string
	// Files has the content of each by its path in the container.
	Files map[string][]byte
	// Mounts has the path of each, and whether Files has all that it holds.
	Mounts map[string]bool
	// Missing names the ConfigMaps, and their keys as NAME/KEY, for which the kubelet would wait.
	Missing []string
}

// Reader returns a ConfigMap of the pod's namespace, or nil if there is none.
type Reader func(name string) (*corev1.ConfigMap, error)

type resolver struct {
	Container
	pod  *corev1.PodTemplateSpec
	read Reader
	// configMaps has nil for one that does not exist.
	configMaps map[string]map[string][]byte
	err        error
}

// Resolve reads each ConfigMap at most once.
func Resolve(pod *corev1.PodTemplateSpec, container *corev1.Container, read Reader) (*Container, error) {
	r := &resolver{pod: pod, read: read, configMaps: map[string]map[string][]byte{}}
	r.Env, r.Files, r.Mounts = map[string]string{}, map[string][]byte{}, map[string]bool{}
	r.setEnv(container)
	for _, arg := range slices.Concat(container.Command[min(1, len(container.Command)):], container.Args) {
		r.Args = append(r.Args, r.expand(arg))
	}
	outerFirst := func(a, b corev1.VolumeMount) int { return cmp.Compare(MountPath(a), MountPath(b)) }
	for _, mount := range slices.SortedFunc(slices.Values(container.VolumeMounts), outerFirst) {
		r.mount(mount)
	}
	return &r.Container, r.err
}

// MountPath returns a mount's, clean and absolute.
func MountPath(mount corev1.VolumeMount) string { return path.Join("/", mount.MountPath) }

// Below returns the rest of a path that is a folder's own, or lies in it. Both count from the root.
func Below(folder, name string) (rest string, ok bool) {
	rest, ok = strings.CutPrefix(path.Join("/", name)+"/", strings.TrimSuffix(path.Join("/", folder), "/")+"/")
	return strings.TrimSuffix(rest, "/"), ok
}

// Sources returns a volume's as those of a projected one, or nil if it is of a kind that is not read here.
func Sources(volumes []corev1.Volume, name string) []corev1.VolumeProjection {
	at := slices.IndexFunc(volumes, func(v corev1.Volume) bool { return v.Name == name })
	if at < 0 {
		return nil
	}
	switch v := volumes[at]; {
	case v.Projected != nil:
		return v.Projected.Sources
	case v.ConfigMap != nil:
		return []corev1.VolumeProjection{{ConfigMap: &corev1.ConfigMapProjection{
			LocalObjectReference: v.ConfigMap.LocalObjectReference, Items: v.ConfigMap.Items, Optional: v.ConfigMap.Optional,
		}}}
	case v.DownwardAPI != nil:
		return []corev1.VolumeProjection{{DownwardAPI: &corev1.DownwardAPIProjection{Items: v.DownwardAPI.Items}}}
	}
	return nil
}

func (r *resolver) configMap(name string, optional *bool) map[string][]byte {
	data, known := r.configMaps[name]
	if !known {
		configMap, err := r.read(name)
		if r.err = cmp.Or(r.err, err); configMap != nil {
			data = map[string][]byte{}
			maps.Copy(data, configMap.BinaryData)
			for key, text := range configMap.Data {
				data[key] = []byte(text)
			}
		}
		r.configMaps[name] = data
	}
	if data == nil {
		r.miss(name, optional)
	}
	return data
}

func (r *resolver) key(configMap, key string, optional *bool) ([]byte, bool) {
	data := r.configMap(configMap, optional)
	value, found := data[key]
	if !found && data != nil {
		r.miss(configMap+"/"+key, optional)
	}
	return value, found
}

func (r *resolver) miss(name string, optional *bool) {
	if (optional == nil || !*optional) && !slices.Contains(r.Missing, name) {
		r.Missing = append(r.Missing, name)
	}
}

// field knows the two that a DNS server's pods use.
func (r *resolver) field(selector *corev1.ObjectFieldSelector) (value string, known bool) {
	if selector == nil {
		return "", false
	}
	if key, isAnnotation := strings.CutPrefix(selector.FieldPath, "metadata.annotations['"); isAnnotation {
		return r.pod.Annotations[strings.TrimSuffix(key, "']")], true
	}
	return r.pod.Spec.NodeName, selector.FieldPath == "spec.nodeName"
}

func (r *resolver) expand(text string) string {
	if !strings.Contains(text, "$") {
		return text
	}
	references := []string{"$$", "$"}
	for name, value := range r.Env {
		references = append(references, "$("+name+")", value)
	}
	return strings.NewReplacer(references...).Replace(text)
}

func (r *resolver) setEnv(container *corev1.Container) {
	for _, from := range container.EnvFrom {
		if ref := from.ConfigMapRef; ref != nil {
			for key, value := range r.configMap(ref.Name, ref.Optional) {
				r.Env[from.Prefix+key] = string(value)
			}
		}
	}
	for _, variable := range container.Env {
		if from := variable.ValueFrom; from == nil {
			r.Env[variable.Name] = r.expand(variable.Value)
		} else if value, known := r.field(from.FieldRef); known {
			r.Env[variable.Name] = value
		} else if ref := from.ConfigMapKeyRef; ref != nil {
			if value, found := r.key(ref.Name, ref.Key, ref.Optional); found {
				r.Env[variable.Name] = string(value)
			}
		}
	}
}

func (r *resolver) mount(mount corev1.VolumeMount) {
	at := MountPath(mount)
	maps.DeleteFunc(r.Files, func(name string, _ []byte) bool {
		_, hidden := Below(at, name)
		return hidden
	})
	sources := Sources(r.pod.Spec.Volumes, mount.Name)
	if r.Mounts[at] = sources != nil && mount.SubPathExpr == ""; !r.Mounts[at] {
		return
	}
	add := func(name string, content []byte) {
		if rest, ok := Below(mount.SubPath, name); ok {
			r.Files[path.Join(at, rest)] = content
		}
	}
	for _, source := range sources {
		switch ref := source.ConfigMap; {
		case source.DownwardAPI != nil:
			for _, item := range source.DownwardAPI.Items {
				if value, known := r.field(item.FieldRef); known {
					add(item.Path, []byte(value))
				} else {
					r.Mounts[at] = false
				}
			}
		case ref == nil || ref.Name == "kube-root-ca.crt": // That one comes with the service account's token.
			r.Mounts[at] = false
		case len(ref.Items) == 0:
			for key, content := range r.configMap(ref.Name, ref.Optional) {
				add(key, content)
			}
		default:
			for _, item := range ref.Items {
				if content, found := r.key(ref.Name, item.Key, ref.Optional); found {
					add(item.Path, content)
				}
			}
		}
	}
}
