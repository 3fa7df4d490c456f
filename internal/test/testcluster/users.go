package testcluster

import (
	"context"
	"crypto/rand"
	"crypto/x509/pkix"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// KubeconfigFor returns the path of a kubeconfig for a user who holds only the given rules, across
// the cluster, besides the discovery that everyone may do. It returns once they are in force.
// Calling it again for the same user replaces the rules, also for clients that are already running;
// as in any cluster, a watch that is open stays open.
func (c *Cluster) KubeconfigFor(ctx context.Context, user string, rules ...rbacv1.PolicyRule) (string, error) {
	path, err := c.writeKubeconfig("user-"+url.PathEscape(user)+".kubeconfig", user)
	if err == nil {
		err = c.grant(ctx, user, path, rules)
	}
	if err != nil {
		return "", fmt.Errorf("making the user %q: %w", user, err)
	}
	return path, nil
}

func (c *Cluster) grant(ctx context.Context, user, kubeconfig string, rules []rbacv1.PolicyRule) error {
	// The authorizer reads roles from a cache. When it allows this path, which exists nowhere, it
	// has this version of the role: what was taken away is gone too.
	marker := "/testcluster/" + rand.Text()
	meta := metav1.ObjectMeta{Name: "testcluster:" + user}
	role, roleErr := json.Marshal(rbacv1.ClusterRole{
		TypeMeta:   metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "ClusterRole"},
		ObjectMeta: meta,
		Rules:      append(slices.Clone(rules), rbacv1.PolicyRule{Verbs: []string{"get"}, NonResourceURLs: []string{marker}}),
	})
	binding, bindingErr := json.Marshal(rbacv1.ClusterRoleBinding{
		TypeMeta:   metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "ClusterRoleBinding"},
		ObjectMeta: meta,
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: meta.Name},
		Subjects:   []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: user}},
	})
	if err := errors.Join(roleErr, bindingErr); err != nil {
		return err
	}
	if err := c.Apply(ctx, slices.Concat(role, binding)); err != nil {
		return err
	}

	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	config.QPS = -1
	client, err := rest.UnversionedRESTClientFor(dynamic.ConfigFor(config))
	if err != nil {
		return err
	}
	return wait.PollUntilContextTimeout(ctx, pollInterval, 2*time.Minute, true, func(ctx context.Context) (bool, error) {
		err := client.Get().AbsPath(marker).Do(ctx).Error()
		if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
			return apierrors.IsNotFound(err), nil
		}
		return false, err
	})
}

func (c *Cluster) writeKubeconfig(file, user string, groups ...string) (string, error) {
	cert, key, err := c.authority.issue(pkix.Name{CommonName: user, Organization: groups})
	if err != nil {
		return "", err
	}
	// A client may be reading the file that this one replaces.
	path := filepath.Join(c.dir, file)
	draft := path + "." + rand.Text()
	err = clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"test": {Server: loopbackURL(c.apiPort), CertificateAuthorityData: c.authority.caPEM}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{user: {ClientCertificateData: cert, ClientKeyData: key}},
		Contexts:       map[string]*clientcmdapi.Context{"test": {Cluster: "test", AuthInfo: user}},
		CurrentContext: "test",
	}, draft)
	if err != nil {
		return "", err
	}
	return path, os.Rename(draft, path)
}
