package operator

import (
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"musterdns.io/muster/internal/config"
)

// refusal is a fault in what people wrote, which trying again will not fix.
type refusal struct{ error }

func refusef(format string, args ...any) error { return refusal{fmt.Errorf(format, args...)} }

func isRefusal(err error) bool { return errors.As(err, new(refusal)) }

var hostsDirective = regexp.MustCompile(`(?im)^[^#\n]*\bhosts\b`)

// importConfig reads the configuration of a CoreDNS or kube-dns pod, as a Corefile and its variables.
// It refuses what it cannot carry over, so that no name is lost in silence.
func importConfig(ctx context.Context, c client.Reader, pod *corev1.PodSpec) (corefile string, env map[string]string, err error) {
	for _, container := range pod.Containers {
		servesHosts := true // as kube-dns's dnsmasq does
		switch flags := flagsOf(container); {
		case flags["conf"] != nil:
			corefile, err = importCoreDNS(ctx, c, pod, container)
			servesHosts = hostsDirective.MatchString(corefile)
		case flags["dns-port"] != nil || flags["config-dir"] != nil || flags["domain"] != nil:
			corefile, err = importKubeDNS(ctx, c, pod, container)
		default:
			continue
		}
		if pod.DNSConfig != nil && len(pod.DNSConfig.Nameservers) > 0 && strings.Contains(corefile, config.NodeResolvConf) {
			err = refusef("its %s has the nameservers of its dnsConfig, and Muster's has the node's", config.NodeResolvConf)
		}
		if err == nil && servesHosts && len(pod.HostAliases) > 0 {
			err = refusef("it serves the names of its hostAliases, which Muster's pods lack")
		}
		// The variables outlast a refusal: with spec.corefile they still hold, MUSTER_TENANCY among them.
		env, envErr := importEnv(container, corefile)
		if err := errors.Join(err, envErr); err != nil {
			return "", env, err
		}
		return corefile, env, nil
	}
	return "", nil, refusef("none of its containers has the arguments of CoreDNS or kube-dns")
}

// flagsOf returns the values of each flag, given as -name=value or -name value with one dash or two.
func flagsOf(container corev1.Container) map[string][]string {
	flags := map[string][]string{}
	args := slices.Concat(container.Command, container.Args)
	for i, arg := range args {
		name, value, joined := strings.Cut(strings.TrimLeft(arg, "-"), "=")
		if !strings.HasPrefix(arg, "-") || name == "" {
			continue
		}
		if !joined && i+1 < len(args) && !strings.HasPrefix(args[i+1], "-") {
			value = args[i+1]
		}
		flags[name] = append(flags[name], value)
	}
	return flags
}

func last(values []string) string {
	if len(values) == 0 {
		return ""
	}
	return values[len(values)-1]
}

func importCoreDNS(ctx context.Context, c client.Reader, pod *corev1.PodSpec, container corev1.Container) (string, error) {
	if err := onlyFlags(container, "conf", "dns.port", "p", "quiet", "pidfile"); err != nil {
		return "", err
	}
	file := path.Clean(last(flagsOf(container)["conf"]))
	if !path.IsAbs(file) {
		file = path.Join("/", container.WorkingDir, file)
	}
	files, err := mountedFiles(ctx, c, pod, container)
	if err != nil {
		return "", err
	}
	corefile, found := files[file]
	if !found {
		return "", refusef("its Corefile, %s, is not a key of a mounted ConfigMap", file)
	}
	return corefile, nil
}

// onlyFlags refuses any other flag, which could be one of Muster's own after a change of image.
func onlyFlags(container corev1.Container, known ...string) error {
	var others []string
	for name := range flagsOf(container) {
		if !slices.Contains(known, name) {
			others = append(others, "--"+name)
		}
	}
	if slices.Sort(others); len(others) > 0 {
		return refusef("its container %s has %s, for which a Corefile has no place", container.Name, strings.Join(others, ", "))
	}
	return nil
}

// importEnv returns the variables that the Corefile names, and Muster's own settings.
func importEnv(container corev1.Container, corefile string) (map[string]string, error) {
	if len(container.EnvFrom) > 0 {
		return nil, refusef("its container %s has envFrom, whose variables are not known", container.Name)
	}
	env := map[string]string{}
	for _, v := range container.Env {
		if !strings.HasPrefix(v.Name, settingPrefix) && !strings.Contains(corefile, "{$"+v.Name+"}") && !strings.Contains(corefile, "{%"+v.Name+"%}") {
			continue
		}
		if v.ValueFrom != nil {
			return nil, refusef("its variable %s has no plain value", v.Name)
		}
		env[v.Name] = v.Value
	}
	return env, nil
}

// mountedFiles returns what a container sees of its pod's ConfigMaps, by path.
func mountedFiles(ctx context.Context, c client.Reader, pod *corev1.PodSpec, container corev1.Container) (map[string]string, error) {
	files := map[string]string{}
	for _, mount := range container.VolumeMounts {
		at := slices.IndexFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })
		if at < 0 || pod.Volumes[at].ConfigMap == nil {
			continue
		}
		source := pod.Volumes[at].ConfigMap
		configMap, err := get[corev1.ConfigMap](ctx, c, source.Name)
		if err != nil {
			return nil, err
		} else if configMap == nil {
			continue
		}
		items := source.Items
		if len(items) == 0 {
			for key := range configMap.Data {
				items = append(items, corev1.KeyToPath{Key: key, Path: key})
			}
		}
		for _, item := range items {
			text, found := configMap.Data[item.Key]
			if below, err := filepath.Rel(path.Join("/", mount.SubPath), path.Join("/", item.Path)); found && err == nil && filepath.IsLocal(below) {
				files[path.Join(mount.MountPath, below)] = text
			}
		}
	}
	return files, nil
}
