package conformance

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apiresource "k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"musterdns.io/muster/internal/sleep"
)

// podService describes a headless Service over Pods. An empty hostname gives a Pod without one.
func (s *suite) podService(name string, hostnames ...string) *fixture {
	f := s.headless(name, httpPort).selecting(name)
	f.service.Spec.IPFamilyPolicy = new(corev1.IPFamilyPolicyPreferDualStack)
	for i, hostname := range hostnames {
		pod := sleepingPod(s.opts.Image)
		pod.ObjectMeta = metav1.ObjectMeta{Name: fmt.Sprintf("%s-%d", name, i), Labels: f.service.Spec.Selector}
		if hostname != "" {
			pod.Spec.Hostname, pod.Spec.Subdomain = hostname, name
		}
		f.pods = append(f.pods, pod)
	}
	return f
}

// sleepingPod meets the restricted Pod Security Standard, which the suite's namespaces enforce.
func sleepingPod(image string) *corev1.Pod {
	size := corev1.ResourceList{corev1.ResourceCPU: apiresource.MustParse("10m"), corev1.ResourceMemory: apiresource.MustParse("16Mi")}
	return &corev1.Pod{Spec: corev1.PodSpec{
		Containers: []corev1.Container{{
			Name:            "sleep",
			Image:           image,
			ImagePullPolicy: corev1.PullIfNotPresent,
			Command:         []string{"sleep", "3600"},
			Resources:       corev1.ResourceRequirements{Requests: size},
			SecurityContext: &corev1.SecurityContext{
				AllowPrivilegeEscalation: new(false),
				ReadOnlyRootFilesystem:   new(true),
				Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			},
		}},
		SecurityContext: &corev1.PodSecurityContext{
			RunAsNonRoot:   new(true),
			RunAsUser:      new(int64(65534)),
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
		RestartPolicy:                 corev1.RestartPolicyNever,
		AutomountServiceAccountToken:  new(false),
		EnableServiceLinks:            new(false),
		TerminationGracePeriodSeconds: new(int64(1)), // As process 1, sleep ignores SIGTERM.
		NodeSelector:                  map[string]string{corev1.LabelOSStable: "linux"},
		// A small cluster's only node is often a control-plane node.
		Tolerations: []corev1.Toleration{{Key: "node-role.kubernetes.io/control-plane", Operator: corev1.TolerationOpExists}},
	}}
}

func (f *fixture) createPods(ctx context.Context, a *api) (err error) {
	for _, pod := range f.pods {
		// A new namespace refuses Pods until a controller has given it its ServiceAccount.
		poll(ctx, likelyController, func() bool {
			err = create(ctx, a, pods.path(f.service.Namespace, ""), pod)
			return !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), "service account")
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// awaitPods returns once the slice controller lists every Pod as ready, and makes them the endpoints.
// Only then does the server's own time begin.
func (f *fixture) awaitPods(ctx context.Context, a *api, timeout time.Duration) error {
	f.running.Do(func() {
		if len(f.pods) == 0 {
			return
		}
		if !poll(ctx, timeout, func() bool { f.runErr = f.readPods(ctx, a); return f.runErr == nil }) {
			f.runErr = fmt.Errorf("after %s, %w; see --image and --timeout", timeout, f.runErr)
			return
		}
		sleep.For(ctx, 200*time.Millisecond) // Asking too soon would leave NXDOMAIN in a cache.
	})
	return f.runErr
}

func (f *fixture) readPods(ctx context.Context, a *api) error {
	stored, err := f.storedSlices(ctx, a)
	if err != nil {
		return err
	}
	listed := map[string]bool{}
	for _, slice := range stored.Items {
		for _, e := range slice.Endpoints {
			listed[e.Addresses[0]] = e.Conditions.Ready == nil || *e.Conditions.Ready
		}
	}
	f.endpoints = nil
	for _, created := range f.pods {
		pod, err := get[corev1.Pod](ctx, a, pods.path(f.service.Namespace, created.Name), "")
		if err != nil {
			return err
		}
		if pod.Status.Phase != corev1.PodRunning || len(pod.Status.PodIPs) == 0 {
			return fmt.Errorf("the Pod %s does not run: %s", pod.Name, podTrouble(pod))
		}
		for _, ip := range pod.Status.PodIPs {
			addr, err := netip.ParseAddr(ip.IP)
			if err != nil {
				return fmt.Errorf("the Pod %s: %w", pod.Name, err)
			}
			if !f.hasFamily(familyOf(addr)) {
				continue
			}
			if !listed[ip.IP] {
				return fmt.Errorf("no EndpointSlice lists the Pod %s as ready", pod.Name)
			}
			f.endpoints = append(f.endpoints, endpoint{addr: addr, hostname: pod.Spec.Hostname})
		}
	}
	return nil
}

func (f *fixture) hasFamily(wanted family) bool {
	for _, has := range f.service.Spec.IPFamilies {
		if family(has) == wanted {
			return true
		}
	}
	return false
}

func podTrouble(pod *corev1.Pod) string {
	for _, container := range pod.Status.ContainerStatuses {
		if waiting := container.State.Waiting; waiting != nil {
			return strings.TrimSpace(waiting.Reason + " " + waiting.Message)
		}
		if ended := container.State.Terminated; ended != nil {
			return strings.TrimSpace(ended.Reason + " " + ended.Message)
		}
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Status != corev1.ConditionTrue && condition.Message != "" {
			return condition.Message
		}
	}
	return "it is " + string(pod.Status.Phase)
}
